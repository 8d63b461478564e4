"""Domain XML of the usual size, about 8 KB, laid out as libvirt writes a q35 guest."""

from collections.abc import Iterator
from uuid import NAMESPACE_OID, uuid5

from msgspec.structs import replace

from reberth.events.facts import DefinitionStored
from reberth.events.spec import ResourceSpec
from reberth.events.stored_xml import pack
from reberth.services.domains.identity import stored_form

_ADDRESS = "<address type='pci' domain='0x0000' bus='0x{:02x}' slot='0x{:02x}' function='0x{}'/>"
_PORT = """
    <controller type='pci' index='{index}' model='pcie-root-port'>
      <model name='pcie-root-port'/>
      <target chassis='{index}' port='0x{port:x}'/>
      {address}
    </controller>"""
_PORTS = "".join(
    _PORT.format(index=n + 1, port=16 + n, address=_ADDRESS.format(0, 2 + n // 8, n % 8))
    for n in range(22)
)
_DISK = """
    <disk type='file' device='disk'>
      <driver name='qemu' type='qcow2' cache='none' io='native' discard='unmap'/>
      <source file='/srv/vms/{name}/{serial}.qcow2'/>
      <target dev='vd{letter}' bus='virtio'/>
      <serial>{serial}</serial>
      {address}
    </disk>"""
_INTERFACE = """
    <interface type='bridge'>
      <mac address='52:54:00:{mac}'/>
      <source bridge='br{number}'/>
      <model type='virtio'/>
      {address}
    </interface>"""
_DOMAIN = """<domain type='kvm'>
  <name>{name}</name>
  <uuid>{uuid}</uuid>
  <memory unit='MiB'>{memory}</memory>
  <vcpu placement='static'>{cpus}</vcpu>
  <os>
    <type arch='x86_64' machine='pc-q35-7.2'>hvm</type>
    <boot dev='hd'/>
  </os>
  <cpu mode='host-model' check='partial'/>
  <clock offset='utc'/>
  <devices>
    <emulator>/usr/bin/qemu-system-x86_64</emulator>{devices}
  </devices>
</domain>
"""


def xml(name: str, memory: int, cpus: int) -> str:
    uuid = uuid5(NAMESPACE_OID, name)
    devices = [_PORTS]
    for n, letter in enumerate("abcd"):
        serial, address = uuid5(uuid, letter), _ADDRESS.format(4 + n, 0, 0)
        devices.append(_DISK.format(name=name, serial=serial, letter=letter, address=address))
    for n in range(2):
        mac, address = uuid.bytes[3 * n : 3 * n + 3].hex(":"), _ADDRESS.format(1 + n, 0, 0)
        devices.append(_INTERFACE.format(mac=mac, number=n, address=address))
    return _DOMAIN.format(name=name, uuid=uuid, memory=memory, cpus=cpus, devices="".join(devices))


def written(resources: dict[str, ResourceSpec]) -> dict[str, ResourceSpec]:
    """As a command brings them."""
    return {
        name: replace(each, xml=xml(name, each.memory, each.cpus), stored_xml=None)
        for name, each in resources.items()
    }


def stored(name: str, resource: ResourceSpec) -> ResourceSpec:
    """As the state has it, and so the planner."""
    return replace(resource, stored_xml=stored_form(xml(name, resource.memory, resource.cpus)))


def events(resources: dict[str, ResourceSpec]) -> Iterator[DefinitionStored]:
    for name, each in resources.items():
        packed = pack(xml(name, each.memory, each.cpus))
        yield DefinitionStored(resource=name, digest=each.stored_xml.digest, packed=packed)
