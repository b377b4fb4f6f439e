"""The product beside its peers, on the public logs. `make bench` runs them all."""
