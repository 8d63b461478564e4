"""Hung guests, uplinks and storage, as far as one host can tell."""
