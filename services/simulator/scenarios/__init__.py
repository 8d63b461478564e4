"""Scenario files: their steps, and how they are read and played."""
