"""Optional live migrations. Start reading at `rebalance`."""
