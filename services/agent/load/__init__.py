"""Measures the load of the host and its guests: `procfs` samples it, and `window` sums it up."""
