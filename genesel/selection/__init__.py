"""Feature rankers. Only `base` and `scores` import scikit-learn."""
