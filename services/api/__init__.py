"""`reberth serve`: the HTTP API, the console and the metrics."""
