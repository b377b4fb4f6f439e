"""The paper's method: boosting, its search, and the whole training."""
