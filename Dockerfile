ARG BASE=docker.io/library/debian:bookworm-slim

FROM $BASE AS build
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates python3-venv
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY events events
COPY services services
COPY workers workers
RUN python3 -m venv /opt/reberth \
 && /opt/reberth/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM $BASE
# Workers call the fence agents, and ask a silent host's libvirt for a second opinion.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      ca-certificates python3 redis-server fence-agents ipmitool libvirt-clients \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --system --create-home --home-dir /var/lib/reberth reberth
COPY --from=build /opt/reberth /opt/reberth
COPY deploy/compose /opt/reberth/compose
ENV PATH=/opt/reberth/bin:/usr/sbin:/usr/bin:/sbin:/bin REBERTH_DATA=/var/lib/reberth
USER reberth
WORKDIR /var/lib/reberth
EXPOSE 8470
CMD ["reberth", "--help"]
