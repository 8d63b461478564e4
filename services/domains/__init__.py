"""Pure functions over libvirt's domain XML, shared by the controller, the agent and pool files."""
