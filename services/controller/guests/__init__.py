"""Each guest's one definition, and the start gate."""
