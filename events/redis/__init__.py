"""Everything that knows how a pool is laid out in Redis."""
