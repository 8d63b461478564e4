"""Runs the engine: leadership, the order of effects, and the daemon around them."""
