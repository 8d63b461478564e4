"""The leader: it hears agents and operators, decides, and writes the log."""
