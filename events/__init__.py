"""The vocabulary of a pool, and the Redis structures that carry it."""
