"""Simulated hosts, devices and Redis, around the production logic."""
