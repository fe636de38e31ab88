"""Fingerprints find copies, and nothing else."""

import numpy as np
import pytest

from genesel.design.duplicates import Fingerprints


def count_matches(known, new):
    ids = np.arange(known.shape[1])
    windows = Fingerprints.from_values(known, np.arange(len(known)), ids, ids)
    matches = [[bool(match) for match in window.search(new[:, window.features])] for window in windows]
    return np.any(matches, axis=0).sum()


@pytest.mark.parametrize("feature_count", [12, 30, 60, 2000])
@pytest.mark.parametrize("kind", ["logs", "subtypes", "sparse counts"])
def test_other_samples_are_not_taken_for_copies(kind, feature_count):
    rng = np.random.default_rng(feature_count)
    values = rng.normal(8, 1, feature_count) + rng.normal(0, 0.5, (600, feature_count))
    if kind == "subtypes":
        values += rng.normal(0, 1, (2, feature_count))[np.arange(600) % 2]
    if kind == "sparse counts":
        values = rng.poisson(np.exp(values - 8 + rng.normal(0, 2, (600, 1)))).astype(float)
    assert count_matches(values[:300], values[300:].round(1)) == 0


@pytest.mark.parametrize("feature_count", [60, 2000])
def test_rounded_copies_with_missing_values_are_found(feature_count):
    rng = np.random.default_rng(0)
    values = rng.normal(8, 1, feature_count) + rng.normal(0, 0.5, (100, feature_count))
    values[rng.random(values.shape) < 0.02] = np.nan
    assert count_matches(values, np.exp(values).round()) == 100
    assert count_matches(values, values.round(1)) >= 98
