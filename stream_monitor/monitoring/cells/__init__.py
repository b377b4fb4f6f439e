"""Each cell's figures, and whether it or the whole network is at fault."""
