"""Domains, through `virsh` with deadlines."""
