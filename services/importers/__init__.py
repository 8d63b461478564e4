"""Turns the configuration of another cluster manager into a pool."""
