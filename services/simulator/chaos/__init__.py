"""Seeded faults: one seed makes a pool, a storm, and every delay within it."""
