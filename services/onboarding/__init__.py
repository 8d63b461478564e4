"""From hosts that already run guests to a protected pool: `adopt` and `doctor`."""
