"""Marks the log messages that a feed could cause without end."""

THROTTLED = {"is_throttled": True}  # As `extra`.
