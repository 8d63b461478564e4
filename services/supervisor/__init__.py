"""Runs a whole pool's daemons on one machine."""
