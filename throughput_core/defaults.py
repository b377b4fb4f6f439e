"""Defaults that the command line shows, and so must know without importing any library."""

DEFAULT_CEILING_MBPS = 20_000.0
DEFAULT_MAX_UES = 2_000_000
