"""The fold from the log to the state of the pool, and the views of that state."""
