"""What this host lacks of the things that the pool's domains need."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import assert_never
from xml.etree.ElementTree import Element, tostring

from reberth.events.orders import Need, digest_of_listing
from reberth.events.support import programs
from reberth.events.support.text import listing
from reberth.services.agent.drivers.base import Unreachable
from reberth.services.agent.drivers.libvirt.virsh import STDIN, Virsh, complaint
from reberth.services.domains.description import parse

_AT_ONCE = 100  # Commands for one virsh.
_LONGEST_LISTING = 100_000
_SECRET = re.compile(r"^\s*([0-9a-f-]{36}) *(.*?) *$", re.M)
_VOLUME = re.compile(r"^ (\S+) {2,}\S+ *$", re.M)
_NO_VALUE = re.compile(r"secret '([0-9a-f-]{36})' does not have a value")
_USB = Path("/sys/bus/usb/devices")


def answers(virsh: Virsh, needs: Mapping[str, Need]) -> dict[str, tuple[str, ...]]:
    host = _Host(virsh, list(needs.values()))
    return {key: tuple(host.answer(need)) for key, need in needs.items()}


class _Host:
    """A pool has thousands of needs, so libvirt is asked about many at once, and never twice."""

    def __init__(self, virsh: Virsh, needs: list[Need]) -> None:
        self._virsh = virsh
        self._needs = needs
        self._ask = cache(self._run)

    def _run(self, *command: str, stdin: str = "") -> programs.Ran:
        ran = self._virsh.run(list(command), stdin=stdin, timeout=20)
        if ran.code is None:
            raise Unreachable(ran.problem)
        if not ran.ok:
            self._virsh.listing()  # A lack counts only if libvirt is well.
        return ran

    def answer(self, need: Need) -> Iterator[str]:
        name = need.names[0]
        match need.kind:
            case "disk" | "file":
                if not os.path.exists(name):
                    yield f"{need.kind} {name}"
            case "device":
                if not os.path.exists(need.names[1]):
                    yield name
            case "bridge" | "interface":
                if not os.path.exists(f"/sys/class/net/{name}"):
                    yield f"{need.kind} {name}"
            case "network":
                if name not in self._active_networks:
                    yield f"network {name}"
            case "volume":
                if need not in self._volumes:
                    yield f"volume {need.names[1]} of storage pool {name}"
            case "secret":
                if name not in self._secrets:
                    yield f"libvirt secret {name}"
                elif self._secrets[name] in self._empty_secrets:
                    yield f"the value of libvirt secret {name}"
            case "usb":
                if need.names not in self._usb_products:
                    yield f"USB device {':'.join(need.names)}"
            case "machine":
                if not (ran := self._ask("domcapabilities", *_flags(need.names))).ok:
                    yield f"machine {' '.join(filter(None, need.names))} ({complaint(ran)})"
            case "cpu":
                yield from self._cpu(_flags(need.names), parse(need.names[3]))
            case "host-cpu":
                if (own := self._cpu_mode(_flags(need.names), "host-model")) is not None:
                    yield own.findtext("model", "")
                    required = own.iterfind("feature[@policy='require']")
                    yield from sorted(f"+{each.get('name')}" for each in required)
                    disabled = own.iterfind("feature[@policy='disable']")
                    yield from sorted(f"-{each.get('name')}" for each in disabled)
            case "listing":
                yield from self._listing(*need.names)
            case "digest":
                yield digest_of_listing(self._listing(*need.names))
            case _:
                assert_never(need.kind)

    def _listing(self, kind: str, place: str) -> list[str]:
        """It may leave out what is there, but never shows what is not."""
        names: Iterable[str]
        if kind == "disk":
            names = filter(os.path.exists, glob.iglob(place))
        elif kind == "volume":
            ran = self._ask("vol-list", f"--pool={place}")
            names = _VOLUME.findall(ran.out) if ran.ok else ()
        else:
            empty = self._without_value(set(self._secrets.values()))
            names = (name for name, uuid in self._secrets.items() if uuid not in empty)
        return list(islice(filter(str.isprintable, names), _LONGEST_LISTING))

    @cached_property
    def _active_networks(self) -> list[str]:
        return self._virsh.ask([["net-list", "--name"]])[0].splitlines()

    @cached_property
    def _volumes(self) -> set[Need]:
        wanted, found = [need for need in self._needs if need.kind == "volume"], set[Need]()
        for start in range(0, len(wanted), _AT_ONCE):
            some = wanted[start : start + _AT_ONCE]
            asks = [["vol-path", f"--pool={n.names[0]}", f"--vol={n.names[1]}"] for n in some]
            paths = self._virsh.ask(asks, all_or_nothing=False)
            found.update(need for need, path in zip(some, paths, strict=True) if path)
            if not all(paths):
                self._virsh.listing()
        return found

    @cached_property
    def _secrets(self) -> dict[str, str]:
        """The UUID of each, by UUID and by usage."""
        rows = _SECRET.findall(self._virsh.ask([["secret-list"]])[0])
        return {name: uuid for uuid, usage in rows for name in (uuid, usage)}

    @cached_property
    def _empty_secrets(self) -> set[str]:
        names = {need.names[0] for need in self._needs if need.kind == "secret"}
        return self._without_value({self._secrets[n] for n in names if n in self._secrets})

    def _without_value(self, secrets: set[str]) -> set[str]:
        """Only the errors are read. libvirt does not say whether a private secret has a value."""
        uuids, empty = sorted(secrets), set[str]()
        for start in range(0, len(uuids), _AT_ONCE):
            asks = [["secret-get-value", uuid] for uuid in uuids[start : start + _AT_ONCE]]
            ran = self._virsh.run(*asks)
            if ran.code is None:
                raise Unreachable(ran.problem)
            if not ran.ok:
                self._virsh.listing()
            empty.update(_NO_VALUE.findall(ran.err))
        return empty

    @cached_property
    def _usb_products(self) -> set[tuple[str, ...]]:
        found: set[tuple[str, ...]] = set()
        for vendor in _USB.glob("*/idVendor"):
            with suppress(OSError):  # It was unplugged.
                product = vendor.with_name("idProduct")
                found.add((vendor.read_text().strip(), product.read_text().strip()))
        return found

    def _cpu_mode(self, flags: list[str], mode: str) -> Element | None:
        ran = self._ask("domcapabilities", *flags)
        modes = parse(ran.out).iterfind("cpu/mode[@supported='yes']") if ran.ok else iter(())
        return next((each for each in modes if each.get("name") == mode), None)

    def _cpu(self, flags: list[str], cpu: Element) -> Iterator[str]:
        if not self._ask("domcapabilities", *flags).ok:
            return  # It lacks the machine, and says so.
        mode, what = cpu.attrib["mode"], f"CPU model {cpu.findtext('model')}"
        if mode != "custom":
            if self._cpu_mode(flags, mode) is None:
                yield f"CPU mode {mode}"
                return
            required = cpu.findall("feature[@policy='require']")
            own = self._cpu_mode(flags, "host-model")
            if not required or own is None:
                return
            names = [feature.get("name", "") for feature in required]
            what, cpu = f"a CPU with {listing(names)}", Element("cpu", mode="custom")
            cpu.extend(own.findall("model"))
            cpu.extend(each for each in own.findall("feature") if each.get("name") not in names)
            cpu.extend(required)
        compare = ("hypervisor-cpu-compare", "--error", f"--file={STDIN}", *flags)
        if not self._ask(*compare, stdin=tostring(cpu, "unicode")).ok:
            yield what


def _flags(names: tuple[str, ...]) -> list[str]:
    given = zip(("virttype", "arch", "machine"), names, strict=False)
    return [f"--{key}={value}" for key, value in given if value]
