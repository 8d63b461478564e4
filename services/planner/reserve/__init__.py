"""The failover reserve: how many hosts may fail, and the guard that keeps it so."""
