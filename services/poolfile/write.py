"""Write a PoolSpec as a pool file that reads back the same. Defaults are left out.

tomlkit is not used because it takes many times as long over a large pool.
"""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import structs

from reberth.events.spec import DEFAULTS, PoolSpec
from reberth.services.poolfile import keys
from reberth.services.poolfile.problems import BARE_KEY
from reberth.services.poolfile.shapes import dashed

WIDTH = 100
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def document(spec: PoolSpec, every_setting: bool = False) -> dict[str, Any]:
    """Plain data with snake_case keys, ready to print as JSON.

    Only a file with `every_setting` brings them all back when it is applied to a changed pool.
    """
    written = keys.POOL.write(structs.asdict(spec) | {"pool": spec.settings})
    if every_setting:
        kinds, settings = keys.SETTINGS.kinds, spec.settings
        written["pool"] |= {key: kinds[key].write(getattr(settings, key)) for key in DEFAULTS}
    for name, resource in spec.resources.items():
        if resource.xml:  # Left out, even a 0 would be read from the XML.
            written["resources"][name].setdefault("memory", 0)
            written["resources"][name].setdefault("cpus", 0)
    return {key: written.get(key, {}) for key in keys.POOL.kinds}


def toml(spec: PoolSpec, every_setting: bool = False) -> str:
    sections = document(spec, every_setting)
    settings = sections.pop("pool")
    tables = [_table("pool", settings)] if settings else []
    for section, members in sections.items():
        for name, member in members.items():
            tables += _tables(section, name, member)
    return "\n".join(tables)


def inline(value: Any) -> str:
    """One value as TOML, on one line."""
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(inline, value))}]"
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(key)} = {inline(member)}" for key, member in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    return str(value).lower()


def _tables(section: str, name: str, member: dict[str, Any]) -> Iterator[str]:
    header = f"{section}.{_key(name)}"
    ops = member.pop("ops", {}) if section == "resources" else {}
    yield _table(header, member, times=("start", "end") if section == "leases" else ())
    for op, settings in ops.items():
        yield _table(f"{header}.ops.{op}", settings)


def _table(header: str, members: dict[str, Any], times: tuple[str, ...] = ()) -> str:
    lines = [f"[{header}]\n"]
    for key, value in members.items():
        written = value if key in times else _laid_out(value, WIDTH - len(key) - 3)
        lines.append(f"{_key(dashed(key))} = {written}\n")
    return "".join(lines)


def _laid_out(value: Any, room: int) -> str:
    if isinstance(value, str) and "\n" in value and _fits_literal_block(value):
        return f"'''\n{value}'''"
    written = inline(value)
    if len(written) > room and isinstance(value, list):
        return "[\n" + "".join(f"  {inline(member)},\n" for member in value) + "]"
    return written


def _fits_literal_block(text: str) -> bool:
    return "'''" not in text and re.sub("[\n\t]", "", text).isprintable()


def _key(key: str) -> str:
    return key if BARE_KEY.fullmatch(key) else _quoted(key)


def _quoted(text: str) -> str:
    if text.isprintable() and '"' not in text and "\\" not in text:
        return f'"{text}"'
    escaped = (_ESCAPES.get(c) or (c if c.isprintable() else f"\\U{ord(c):08x}") for c in text)
    return f'"{"".join(escaped)}"'
