"""Errors that an operator is meant to read. Each carries its exit code."""


class ReberthError(Exception):
    exit_code = 1

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class BadInput(ReberthError):
    exit_code = 2


class Refused(ReberthError):
    exit_code = 3


class TimedOut(ReberthError):
    exit_code = 4
