"""Whether to cut a host's power, and what proves that it is off."""
