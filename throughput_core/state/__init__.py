"""What is kept: tables by key, named arrays, and the files that hold them."""
