"""Encoding covariates, and removing them from expression values."""

import numpy as np
import pandas as pd
import pytest

from genesel import InputError
from genesel._utils.arrays import center_blocks, compute_basis, remove_components
from genesel.preprocessing.covariates import encode_covariates, infer_covariates, parse_covariate
from genesel.preprocessing.filters import find_variable_features

AGE = np.random.default_rng(0).integers(30, 90, 40)


def encode(**columns):
    frame = pd.DataFrame(columns)
    return encode_covariates(infer_covariates(frame.apply(parse_covariate)), frame)


def test_text_numbers_levels_and_missing_values_are_encoded():
    encoded = encode(age=[None, *map(str, AGE[1:])], stage=["II", "i ", "III", "", "ii"] * 8)
    expected = [[np.nan, 1, 0], [AGE[1], 0, 0], [AGE[2], 0, 1], [AGE[3], np.nan, np.nan], [AGE[4], 1, 0]]
    np.testing.assert_array_equal(encoded[:5], expected)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"age": AGE, "months": 12 * AGE + 6}, "'months' is collinear with 'age'"),
        ({"sex": ["f", "m"] * 20, "is_male": [0, 1] * 20}, "'is_male' is collinear"),
        ({"sex": ["f"] * 40}, "'sex' is constant"),
        ({"patient": [f"p{index}" for index in range(40)]}, "39 parameters, too many"),
        ({"age": [*AGE[:-1], "4O"]}, r"must hold numbers.*'4O' \(sample 39"),
    ],
)
def test_unusable_covariates_are_named(columns, message):
    with pytest.raises(InputError, match=message):
        encode(**columns)


@pytest.mark.parametrize("seed", range(5))
def test_adjusted_values_are_least_squares_residuals(seed):
    rng = np.random.default_rng(seed)
    values, rows = rng.normal(8, 1, (50, 3000)), rng.permutation(50)[:40]
    blocks, covariates = rng.integers(0, 4, 40), rng.normal(size=(40, 2)) * [1, 1e6]
    covariates = np.column_stack([covariates, blocks == 1])  # the last is collinear with the blocks
    centered = center_blocks(values, rows, blocks)
    adjusted = remove_components(centered, rows, compute_basis(covariates, blocks))
    design = np.column_stack([np.eye(4)[blocks], covariates[:, :2]])
    expected = values[rows] - design @ np.linalg.lstsq(design, values[rows])[0]
    np.testing.assert_allclose(adjusted[rows], expected, atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_variable_features_are_those_with_two_observed_values(seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((60, 400)) < 0.3, np.nan, rng.random((60, 400)) < 0.02)
    rows, candidates = rng.permutation(60)[:45], rng.random(400) < 0.9
    expected = candidates & (pd.DataFrame(values[rows]).nunique() > 1)
    assert find_variable_features(values, rows, candidates).tolist() == expected.tolist()
