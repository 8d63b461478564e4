"""From a plan to orders, and from their results back to the plan."""
