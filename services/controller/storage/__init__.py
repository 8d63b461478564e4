"""The storage heartbeat: who writes and reads which slot, and what the readings show."""
