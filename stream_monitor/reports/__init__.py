"""Tables, plots and pages, from plain results."""
