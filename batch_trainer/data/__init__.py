"""Samples as rows to learn from, and their splits."""
