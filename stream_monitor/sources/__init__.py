"""Where samples come from. Each source drives the daemon until it ends."""
