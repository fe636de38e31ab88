"""Preprocess, select, fit and predict: the one procedure behind folds, permutations, rankings and panels."""
