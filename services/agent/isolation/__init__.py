"""Makes sure that guests write nothing more, without help from libvirt or from their storage."""
