"""Self-contained HTML reports: one template, one set of plots, and a page for each command."""
