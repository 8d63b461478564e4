"""The classes of Typer's private copy of Click that we need. No other module imports it."""

from typer._click import Command, Context, HelpFormatter, Parameter

__all__ = ["Command", "Context", "HelpFormatter", "Parameter"]
