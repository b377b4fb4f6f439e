"""Runs the real programs for tests, benchmarks and `make kafka`. It is not part of the product."""
