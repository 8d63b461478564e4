"""Stand-ins for hosts: a real agent, its real processes, and a power switch."""

import subprocess
import uuid
from pathlib import Path

from reberth.events.spec import Device
from reberth.services.agent.drivers.process import kill_all
from reberth.services.supervisor.children import reberth, tied

# It speaks the protocol of the standard fence agents. `Machine.obey` is the hardware.
FENCE_AGENT = """\
#!/bin/sh
while IFS='=' read -r key value; do
    case $key in action) action=$value ;; plug) plug=$value ;; esac
done
case $action in
    status) [ -e "$plug/powered" ] || exit 2 ;;
    on | off)
        : > "$plug/$action"
        while [ -e "$plug/$action" ]; do sleep 0.05; done ;;
    *) exit 1 ;;
esac
"""


class Machine:
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self._folder = folder
        self._agent: subprocess.Popen[bytes] | None = None
        folder.mkdir()

    @property
    def powered(self) -> bool:
        return self._agent is not None

    def device(self, agent: Path) -> Device:
        return Device(str(agent), {"plug": str(self._folder)})

    def power_on(self) -> None:
        if self.powered:
            return
        boot_id = self._folder / "boot-id"
        boot_id.write_text(f"{uuid.uuid4()}\n")
        (self._folder / "powered").touch()
        flags = {"host": self.name, "drivers": "process", "boot-id-file": boot_id}
        flags |= {"state-dir": self._folder / "state"}
        with (self._folder.parent / f"{self.name}.log").open("ab") as log:
            self._agent = subprocess.Popen(
                tied(reberth("agent", *(f"--{flag}={value}" for flag, value in flags.items()))),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def power_off(self) -> None:
        if self._agent:
            self._agent.kill()
            self._agent.wait()
            self._agent = None
        kill_all(self._folder / "state")
        (self._folder / "powered").unlink(missing_ok=True)

    def obey(self) -> None:
        """Do what the fence agent is waiting for, if anything."""
        for action, switch in (("off", self.power_off), ("on", self.power_on)):
            if (self._folder / action).exists():
                switch()
                (self._folder / action).unlink()
