"""Turn a file or a request body into text: UTF-8, or UTF-16 with a byte order mark."""

import webencodings


class NotText(ValueError):
    """The bytes are not text. The message never quotes them, since they may be a secret."""

    def __init__(self, text_before: str) -> None:
        self.line = text_before.count("\n") + 1
        super().__init__(f"line {self.line}: not valid text; save it as UTF-8")


def decode(data: bytes) -> str:
    text: str
    try:
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        raise NotText(error.object[: error.start].decode(error.encoding)) from None
    if "\0" in text:  # No format of ours allows it, and a secret would be passed on garbled.
        raise NotText(text.partition("\0")[0])
    return text
