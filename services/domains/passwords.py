"""Keeps passwords out of the pool's copy of a definition, without leaving a console open."""

import re
from collections.abc import Callable

HIDDEN = "********"

_CONSOLE = re.compile(r"""(<graphics\b[^>]*?\spasswd\s*=\s*)("[^"]*"|'[^']*')""")
_COOKIES = re.compile(r"\s*<cookies\b.*?</cookies>", re.S)  # Of a disk that is read over HTTP.


def hidden(xml: str) -> str:
    """That there is a password stays visible."""
    if "passwd" not in xml and "<cookies" not in xml:  # Far quicker than the patterns.
        return xml
    return _COOKIES.sub("", _CONSOLE.sub(rf"\1'{HIDDEN}'", xml))


def restored(xml: str, donor: str, invent: Callable[[], str]) -> str:
    """Each hidden password becomes the one in `donor`, or else one from `invent`."""
    known = (found[2] for found in _CONSOLE.finditer(donor))

    def fill(found: re.Match[str]) -> str:
        password = next(known, None) or f"'{invent()}'"
        return found[1] + (password if found[2][1:-1] == HIDDEN else found[2])

    return _CONSOLE.sub(fill, xml)
