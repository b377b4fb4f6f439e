"""From raw columns to valid samples, whatever the container."""
