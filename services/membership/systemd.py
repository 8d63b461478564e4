"""Runs a member under the units that the package installs."""

import os
import pwd
from contextlib import suppress
from pathlib import Path

from reberth.events.errors import BadInput, ReberthError, Refused
from reberth.events.support import programs
from reberth.services.membership import libvirt_tls
from reberth.services.membership.files import Layout, MemberFiles

ACCOUNT = "reberth"
NODE, AGENT = "reberth-node.service", "reberth-agent.service"
_BY_HAND = (AGENT, "reberth-up.service", "reberth-controller.service", "reberth-worker.service")
_UNITS = Path("/etc/systemd/system")
_PATIENCE = 900.0


def require_ready(files: Layout) -> None:
    """Whatever would stop the installation half way."""
    otherwise = "or give --no-install and run `reberth node` yourself"
    if os.geteuid() != 0:
        raise BadInput("needs-root", f"installing services takes root; use sudo, {otherwise}")
    if not Path("/run/systemd/system").is_dir():
        raise BadInput("no-systemd", "systemd does not run here; give --no-install")
    if not (_has_account() and _succeeds("cat", NODE, AGENT)):
        missing = f"Reberth's units or its user, {ACCOUNT}, are missing"
        raise BadInput("not-installed", f"{missing}; install the package, {otherwise}")
    if _drop_in(NODE).exists():
        if _drop_in(NODE).read_text() != _settings(files)[NODE]:
            message = f"this machine is a member already, with another --data; see {_drop_in(NODE)}"
            raise Refused("already-member", message)
    elif busy := [unit for unit in _BY_HAND if _succeeds("is-active", unit)]:
        remedy = f"to leave that pool, run `systemctl disable --now {' '.join(busy)}` first"
        raise Refused("other-pool", f"Reberth already runs here for another pool; {remedy}")


def start_node(files: MemberFiles) -> None:
    own = files.identity.member
    files.data.chmod(0o711)  # The daemons' account may enter. Each file guards itself.
    agent = files.server("agent", files.roster()).environment
    agent |= {"REBERTH_AGENT_HOST": own.name, "REBERTH_AGENT_STATE_DIR": str(files.agent)}
    lines = (f"{name}={_quoted(value)}\n" for name, value in agent.items())
    files.write(files.agent_environment, "".join(lines).encode())
    for unit, text in _settings(files).items():
        _drop_in(unit).parent.mkdir(exist_ok=True)
        files.write(_drop_in(unit), text.encode(), public=True)
    if own.libvirt_tls:
        libvirt_tls.install(files)
        _listen_for_tls()
    _systemctl("enable", "--now", NODE)


def start_agent() -> None:
    _systemctl("enable", "--now", AGENT)
    os.sync()  # `systemctl enable` does not, and a power cut may come at once.


def uninstall(files: MemberFiles) -> None:
    _systemctl("disable", "--now", AGENT, NODE)
    if files.identity.member.libvirt_tls:
        # libvirt would not start again with that socket and no certificate.
        _succeeds("disable", "--now", _libvirt_units()[0])
        libvirt_tls.remove(files)
    for unit in (NODE, AGENT):
        _drop_in(unit).unlink(missing_ok=True)
        with suppress(OSError):
            _drop_in(unit).parent.rmdir()
    _systemctl("daemon-reload")


def _settings(files: Layout) -> dict[str, str]:
    header = "# Written by `reberth init` or `join`, and removed by `reberth leave`.\n[Service]\n"
    data, environment = (str(p).replace("%", "%%") for p in (files.data, files.agent_environment))
    node = f"Environment={_quoted(f'REBERTH_DATA={data}')}\nReadWritePaths={_quoted(data)}\n"
    return {NODE: header + node, AGENT: f"{header}EnvironmentFile={environment}\n"}


def _listen_for_tls() -> None:
    """A daemon takes a new socket only as it starts. Guests outlive that."""
    socket, daemon = _libvirt_units()
    _systemctl("enable", socket)
    for _ in range(3):  # Any client may start the daemon again before the socket is there.
        if _succeeds("start", socket):
            break
        _systemctl("stop", "--job-mode=ignore-dependencies", daemon)
    _systemctl("start", socket, daemon)


def _libvirt_units() -> tuple[str, str]:
    daemon = libvirt_tls.daemon_in_use()
    return f"{daemon}-tls.socket", f"{daemon}.service"


def _drop_in(unit: str) -> Path:
    return _UNITS / f"{unit}.d" / "member.conf"


def _has_account() -> bool:
    with suppress(KeyError):
        return bool(pwd.getpwnam(ACCOUNT))
    return False


def _quoted(value: str) -> str:
    return '"{}"'.format(value.replace("\\", "\\\\").replace('"', '\\"'))


def _succeeds(*arguments: str) -> bool:
    return programs.run(["systemctl", *arguments], timeout=_PATIENCE).ok


def _systemctl(*arguments: str) -> None:
    if not (ran := programs.run(["systemctl", *arguments], timeout=_PATIENCE)).ok:
        failed = f"`systemctl {' '.join(arguments)}` failed: {ran.complaint}"
        raise ReberthError("systemd", f"{failed}. Mend that, and run this command again")
