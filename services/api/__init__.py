"""`reberth serve`: the HTTP API, the dashboard and the metrics."""
