"""The offline work: splits, boosting and tuning, and the studies that compare logs and models."""
