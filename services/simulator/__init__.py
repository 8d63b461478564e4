"""Run the production controller, jobs and agents on virtual time, with simulated hosts."""
