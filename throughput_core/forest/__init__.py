"""The compiled trees, and the model that is made of them."""
