"""The jobs. They do no I/O of their own, so the simulator runs the very same ones."""
