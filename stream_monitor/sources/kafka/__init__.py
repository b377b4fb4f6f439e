"""A topic as the source: its loop, its partitions and its messages."""
