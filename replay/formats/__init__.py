"""A file for each container. Each turns bytes into raw columns."""
