"""Reading large configurations: a CIB with its probe history, Proxmox rules and a pool file."""

import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from benchmarks import Row, _domains, _pools
from benchmarks._commands import cost
from reberth.services.poolfile import load, write

# As Pacemaker records that it looked for a resource on a node and did not find it.
_PROBE = (
    '<lrm_resource id="{name}" class="ocf" provider="heartbeat" type="Dummy"><lrm_rsc_op'
    ' id="{name}_last_0" operation_key="{name}_monitor_0" operation="monitor"'
    ' crm-debug-origin="do_update_resource" crm_feature_set="3.16.2" transition-key="1:1:7:{uuid}"'
    ' transition-magic="0:7;1:1:7:{uuid}" exit-reason="" on_node="{host}" call-id="1" rc-code="7"'
    ' op-status="0" interval="0" last-rc-change="1700000000" exec-time="10" queue-time="0"'
    ' op-digest="f2317cad3d54cec5d7d7aa7d0bf35cf8"/></lrm_resource>\n'
)
_UUID = "00000000-0000-0000-0000-000000000001"


def measure():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "input"
        path.write_text(_probed_cib(_pools.pool(32, 1000)))
        seconds, megabytes = cost("import", "pacemaker", path)
        work = f"Import a CIB of {path.stat().st_size / 1e6:.0f} MB"
        met = seconds <= 3 and megabytes <= 300
        yield Row(work, f"{seconds:.2f} s, {megabytes:.0f} MB", "3 s, 300 MB", met)

        path.write_text("\n".join(map(_proxmox_rule, range(5000))))
        seconds, _ = cost("import", "proxmox", path, "--hosts", "a,b,c")
        yield Row("Import 5,000 Proxmox rules", f"{seconds:.2f} s", "3 s", seconds <= 3)

        spec = _pools.pool(1000, 50_000)
        yield _loading("Load a pool file of 50,000 resources", spec, path)
        for name, each in _domains.written(spec.resources).items():
            path.with_name(name).write_text(each.xml)
            spec.resources[name] = replace(each, xml=name)
        yield _loading("The same with a file of XML for each", spec, path)


def _loading(work, spec, path):
    path.write_text(write.toml(spec))
    began = time.monotonic()
    load.load(path)
    seconds = time.monotonic() - began
    return Row(work, f"{seconds:.2f} s", "3 s", seconds <= 3)


def _probed_cib(spec):
    first, *rests = _pools.cib(spec, _pools.last_host(spec)).split("</lrm_resources>")
    parts = [first]
    for host, rest in zip(spec.hosts, rests, strict=True):
        absent = (name for name, resource in spec.resources.items() if resource.host != host)
        parts += [_PROBE.format(name=name, host=host, uuid=_UUID) for name in absent]
        parts += ["</lrm_resources>", rest]
    return "".join(parts)


def _proxmox_rule(number):
    guests = f"vm:{2 * number},vm:{2 * number + 1}"
    return f"resource-affinity: r{number}\n\tresources {guests}\n\taffinity negative\n"
