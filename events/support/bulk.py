"""Refuse a document with too many values before it is parsed: each takes 100 bytes or so."""

import re
from itertools import islice

from reberth.events.errors import BadInput

MOST_VALUES = 4_000_000  # A pool at every limit has fewer.

_MARKS = ",[{="
# Text and comments are matched only to be passed over. One that never closes runs to its end.
_TOKEN = re.compile(
    r"""(?:[^,\[{="'#]++|"{3}(?:[^"\\]++|\\[\s\S]|"(?!""))*+(?:"{3})?|'{3}(?:[^']++|'(?!''))*+(?:'{3})?"""
    r"""|"(?:[^"\\\n]++|\\.)*+"?|'[^'\n]*+'?|\#.*+)*+(?:[,\[{=]|\Z)"""
)


def require_few_values(text: str, source: str) -> None:
    """For JSON and TOML, where each value follows one of a few marks."""
    if sum(map(text.count, _MARKS)) <= MOST_VALUES:
        return
    if next(islice(_TOKEN.finditer(text), MOST_VALUES + 1, None), None):
        raise BadInput("too-large", f"{source} has more than {MOST_VALUES:,} values")
