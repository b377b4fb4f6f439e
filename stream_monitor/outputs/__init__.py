"""Where scores, recordings and rejected messages go."""
