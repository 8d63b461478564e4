"""Proxmox VE: its HA files and its list of cluster resources."""
