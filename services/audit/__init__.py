"""Reading the log after the fact: filters, replay, causes, incidents and verification."""
