"""Forecasts of each series' next seconds, graded and learned from once their span has passed."""
