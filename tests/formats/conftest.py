from tests.cli.conftest import cli, named

__all__ = ["cli", "named"]
