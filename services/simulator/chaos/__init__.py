"""Run random faults from a seed, which fixes the pool, the faults and every delay."""
