"""The daemon: sources, scoring, online learners, drift, windows and metrics; and the command line."""
