"""The `reberth` command."""
