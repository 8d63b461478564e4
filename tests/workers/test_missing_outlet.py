"""The real `fence_apc_snmp` says "off" for an outlet that does not exist."""

from reberth.events.spec import Device, FenceLevel
from reberth.workers import fence_agents
from reberth.workers.jobs.requests import CallDevice, Reading
from tests import needs
from tests.workers.test_devices import script
from tests.workers.test_fencing import Desk

# Stands in for net-snmp's tools, and answers as they do for an APC PDU with outlet 1 alone.
SNMP = """for oid; do :; done
case $oid in
    .1.3.6.1.2.1.1.2.0) echo "$oid .1.3.6.1.4.1.318.1.3.4.5" ;;
    *.1) echo "$oid 1" ;;
    *) echo "$oid No Such Instance currently exists at this OID" ;;
esac"""


def test_an_outlet_that_does_not_exist_is_no_proof(tmp_path):
    agent, snmp = needs.program("fence_apc_snmp"), str(script(tmp_path, SNMP))
    params = {f"snmp{tool}_path": snmp for tool in ("get", "set", "walk")}
    params |= {"ip": "127.0.0.1", "community": "private"}
    there, missing = (Device(agent, params | {"plug": plug}) for plug in ("1", "44"))
    assert fence_agents.call(CallDevice(there, "status", 60)) == Reading("on")
    assert fence_agents.call(CallDevice(missing, "off", 60)) == Reading("off")

    desk = Desk(fence=(FenceLevel((missing,)),))
    desk.call = lambda _, action: fence_agents.call(CallDevice(missing, action, 60))
    [note] = desk.run("fence").notes
    assert not note.off
