"""What the agents report, and what their silence means."""
