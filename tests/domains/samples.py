from uuid import NAMESPACE_OID, uuid5

from reberth.events.spec import ResourceSpec

_XML = """<domain type='kvm'>
  <name>{name}</name>
  <uuid>{uuid}</uuid>
  <description>{notes}</description>
  <memory unit='MiB'>64</memory>
  <devices>
    <disk><source file='/srv/{disk}.qcow2'/><target dev='vda'/></disk>
  </devices>
</domain>
"""


def guest(name, disk=None, notes="", **keys):
    xml = _XML.format(name=name, uuid=uuid5(NAMESPACE_OID, name), disk=disk or name, notes=notes)
    return ResourceSpec(xml=xml, memory=64, cpus=1, **keys)
