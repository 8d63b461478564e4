"""A pool that carries its own control plane: who belongs to it, and what each member runs."""
