"""The rq workers: they send orders, call fence devices and deliver alerts."""
