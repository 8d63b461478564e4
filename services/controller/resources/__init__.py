"""What each resource needs next: a stop, a restart, a search, or the end of a migration."""
