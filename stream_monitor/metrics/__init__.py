"""What `/metrics` says: a file for each subject. It is built afresh at each scrape, so nothing lingers."""
