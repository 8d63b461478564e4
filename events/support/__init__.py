"""Text, units, files and processes: small things that every part needs."""
