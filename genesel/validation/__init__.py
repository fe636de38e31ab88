"""Cross-validation, permutation tests, replicability and random signatures."""
