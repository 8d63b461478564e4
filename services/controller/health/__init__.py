"""Trouble on a host that still answers: lost storage, a dead uplink, a hung guest."""
