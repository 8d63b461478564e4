"""The watchdog against a stand-in. tests/machines has the kernel's real drivers."""

import errno
import fcntl
import struct

import pytest

from reberth.services.agent.tasks import Armed
from reberth.services.agent.watchdog import Watchdog

MAGIC_CLOSE, SETS_TIMEOUT = 0x100, 0x80


class StandIn:
    """A plain file that answers a watchdog's questions. It rounds a timeout up to an even one."""

    def __init__(self, folder):
        self.file, self._sysfs = folder / "watchdog", folder / "sys"
        self.file.touch()
        self.options, self.name, self.timeout, self.settable = MAGIC_CLOSE, "iTCO_wdt", 45, True
        self.asked = []
        self.watchdog = Watchdog(str(self.file), self._sysfs)

    def ioctl(self, _device, request, buffer):
        if len(buffer) == 40:
            return struct.pack("I4x32s", self.options, self.name.encode())
        if request & 0xFF == 6:
            self.asked += struct.unpack("i", buffer)
            if not self.settable:
                raise OSError(errno.EOPNOTSUPP, "Operation not supported")
            self.timeout = self.asked[-1] + self.asked[-1] % 2
        return struct.pack("i", self.timeout)

    def show(self, folder, **files):
        (self._sysfs / folder).mkdir(parents=True)
        for name, text in files.items():
            (self._sysfs / folder / name).write_text(f"{text}\n")

    def be_ipmi(self, **parameters):
        self.options, self.name = 0, "IPMI"
        usual = {"action": "reset", "nowayout": "N", "pretimeout": 0}
        self.show("module/ipmi_watchdog/parameters", **usual | parameters)


@pytest.fixture
def device(tmp_path, monkeypatch):
    made = StandIn(tmp_path)
    monkeypatch.setattr(fcntl, "ioctl", made.ioctl)
    yield made
    made.watchdog.close(disarm=False)


@pytest.mark.parametrize(("disarm", "written"), [(False, b".."), (True, b"..V")])
def test_only_disarming_writes_the_magic_letter(device, disarm, written):
    device.watchdog.feed(8)
    device.watchdog.feed(8)
    device.watchdog.close(disarm)
    assert device.file.read_bytes() == written


def test_the_timeout_is_set_on_arming_and_on_a_change_and_the_real_one_is_reported(device):
    assert [device.watchdog.feed(asked).timeout for asked in (8, 8, 10.5)] == [8, 8, 12]
    device.watchdog.close(disarm=True)
    assert device.watchdog.feed(10.5).timeout == 12
    assert device.asked == [8, 11, 11]


def test_a_device_that_cannot_be_set_keeps_its_timeout(device):
    device.settable = False
    assert device.watchdog.feed(8).timeout == 45


@pytest.mark.parametrize(
    ("files", "nowayout"),
    [
        ({"identity": "iTCO_wdt", "nowayout": 0}, False),
        ({"identity": "iTCO_wdt", "nowayout": 1}, True),
        ({"identity": "another device", "nowayout": 0}, True),
        ({}, True),
    ],
)
def test_it_counts_as_one_that_can_be_disarmed_only_if_the_kernel_says_so(device, files, nowayout):
    device.show("dev/char/0:0", **files)
    assert device.watchdog.feed(8) == Armed(8, nowayout)


@pytest.mark.parametrize(
    ("parameters", "armed"),
    [({}, Armed(8)), ({"nowayout": "Y"}, Armed(8, True)), ({"pretimeout": 10}, Armed(45))],
)
def test_the_ipmi_watchdog_is_accepted_though_it_lists_no_options(device, parameters, armed):
    device.be_ipmi(**parameters)
    assert device.watchdog.feed(8) == armed


def test_an_ipmi_watchdog_that_resets_nothing_is_refused_and_left_disarmed(device):
    device.be_ipmi(action="none")
    assert "action=none" in device.watchdog.feed(8)
    assert device.file.read_bytes() == b"V"


def test_a_watchdog_that_a_crash_would_disarm_is_not_relied_on(device):
    device.options = SETS_TIMEOUT
    assert "magic close" in device.watchdog.feed(8)
    assert device.file.read_bytes() == b"V"


def test_a_plain_file_is_no_watchdog(tmp_path):
    (tmp_path / "plain").touch()
    assert "cannot use" in Watchdog(str(tmp_path / "plain")).feed(8)
    assert not (tmp_path / "plain").read_bytes()
