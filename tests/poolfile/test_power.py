"""Which fence devices can prove nothing."""

import pytest

from reberth.events.spec import Device, FenceLevel, HostSpec
from reberth.services.poolfile import power


def hosts(*devices):
    return {f"h{n}": HostSpec(fence=(FenceLevel((each,)),)) for n, each in enumerate(devices, 1)}


def device(line):
    agent, *params = line.split()
    return Device(agent, dict(param.split("=") for param in params))


@pytest.mark.parametrize("folder", ["", "/usr/sbin/"])
@pytest.mark.parametrize(
    "agent", ["scsi", "mpath", "sbd", "kdump", "brocade", "sanbox2", "ifmib", "heuristics_ping"]
)
def test_an_agent_that_cuts_no_power_is_refused(folder, agent):
    [problem] = power.problems(hosts(Device(f"{folder}fence_{agent}")), {})
    assert (problem.place, problem.code) == ("hosts.h1.fence[1]", "cuts-no-power")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("fence_dummy", "/usr/sbin/fence_dummy"),
        ("fence_apc ip=pdu plug=4", "fence_apc_snmp port=04 ipaddr=PDU"),
        ("fence_apc ip=pdu plug=3,4", "fence_apc ip=pdu plug=4 login-timeout=9 ssh=1"),
        ("fence_ipmilan ip=b username=a", "fence_idrac ip=b ipport=623 passwd=env:X lanplus=1"),
        ("fence_ipmilan ip=b plug=h1", "fence_ipmilan ip=b plug=h2"),
    ],
)
def test_one_device_for_two_hosts_is_refused(one, other):
    problems = power.problems(hosts(device(one), device(other)), {})
    assert [each.code for each in problems] == ["shared-fence-device"] * 2


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("fence_apc ip=pdu plug=4", "fence_apc ip=pdu plug=40"),
        ("fence_apc ip=pdu plug=4 switch=1", "fence_apc ip=pdu plug=4 switch=2"),
        ("fence_ipmilan ip=b ipport=6231", "fence_ipmilan ip=b ipport=6232"),
        ("fence_ipmilan ip=b target=0x82", "fence_ipmilan ip=b target=0x84"),
        ("fence_redfish ip=b systems_uri=/1", "fence_redfish ip=b systems_uri=/2"),
        ("fence_dummy status_file=/a", "fence_dummy status_file=/b"),
        ("/opt/h1/fence", "/opt/h2/fence"),
        ("/opt/fence state_path=/a", "/opt/fence state_path=/b"),
    ],
)
def test_different_outlets_are_accepted(one, other):
    assert power.problems(hosts(device(one), device(other)), {}) == []


def test_only_a_new_declaration_is_refused():
    bmc = device("fence_ipmilan ip=b")
    [problem] = power.problems(hosts(bmc, bmc, bmc), since=hosts(bmc, bmc))
    assert problem.place == "hosts.h3.fence[1]"
