"""The daemon on each host: it carries out orders and reports how things are."""
