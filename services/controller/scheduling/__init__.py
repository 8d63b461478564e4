"""Where resources go: recovery, drains, repairs, leases and the reserve."""
