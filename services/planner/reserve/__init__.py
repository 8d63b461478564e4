"""Count the host failures that a pool survives, and refuse changes that use up that room."""
