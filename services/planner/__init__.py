"""Where resources may run and should run. Pure: the same input gives the same answer."""
