"""A whole pool on one machine, for `reberth demo`."""
