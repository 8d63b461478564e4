"""Alerts about standing conditions, and the delivery of all alerts."""
