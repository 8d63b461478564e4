"""The production controller, jobs and agents on virtual time, among simulated hosts."""
