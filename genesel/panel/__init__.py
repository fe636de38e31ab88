"""A fitted gene panel: fit it, save it, load it, apply it to new samples, and validate it."""
