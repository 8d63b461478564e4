FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY events events
COPY services services
COPY workers workers
RUN python -m venv /opt/reberth \
 && /opt/reberth/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-bookworm
# Workers call the fence agents, and ask a silent host's libvirt for a second opinion.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends fence-agents ipmitool libvirt-clients \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --system --create-home --home-dir /var/lib/reberth reberth
COPY --from=build /opt/reberth /opt/reberth
COPY deploy/compose/healthy.py /opt/reberth/
ENV PATH=/opt/reberth/bin:$PATH REBERTH_DATA=/var/lib/reberth
USER reberth
WORKDIR /var/lib/reberth
EXPOSE 8470
CMD ["reberth", "--help"]
