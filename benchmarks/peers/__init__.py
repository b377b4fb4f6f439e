"""What a skilled user could assemble from stock libraries. Each runs as its own process where the product does."""
