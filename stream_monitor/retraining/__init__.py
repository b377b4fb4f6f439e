"""Keeps the model fit: candidates are trained aside, proved in shadow, and promoted."""
