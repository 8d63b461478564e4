from pathlib import Path

import msgspec

V1 = Path(__file__).with_name("v1")
EVERY_EVENT = V1 / "every-event"
MID_FLIGHT = V1 / "mid-flight"


def lost(stored, read):
    """The paths of the stored JSON that `read` no longer has. It may have more keys."""
    return list(_differences(stored, msgspec.json.decode(msgspec.json.encode(read)), ""))


def _differences(old, new, path):
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key in new:
                yield from _differences(old[key], new[key], f"{path}/{key}")
            else:
                yield f"{path}/{key}"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, f"{path}/{index}")
    elif old != new:
        yield path
