"""The offline study: description, splits, boosting, tuning, model comparison and reports."""
