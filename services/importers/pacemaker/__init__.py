"""Pacemaker: a CIB, as `cibadmin --query` prints it."""
