"""Descriptions, comparisons and plans, as plain results."""
