"""Recognise copies of a sample: within a study by their distance, and elsewhere by salted hashes."""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from genesel._utils.arrays import compute_means
from genesel.design.factors import subsample_features

MIN_FEATURES = 3  # with fewer, different samples often have equal values
# A duplicate's squared distance as a share of that to the fifth nearest sample, and the features it takes.
ROUNDED_RATIO, ROUNDED_MIN_FEATURES = 0.001, 10
REMEASURED_RATIO, REMEASURED_MIN_FEATURES = 0.05, 100
NEIGHBOUR_RANK = 5
MAX_EXHAUSTIVE_SAMPLES = 1000
TREE_COUNT, LEAF_SIZE = 6, 100

type Pairs = list[tuple[int, int]]
WINDOW_COUNT, WINDOW_SIZE = 3, 40  # a sample has one hash for each window of features
MIN_DISTANCE = 12  # in bits, for 95% of the pairs of samples; below it, two samples could share a hash
MAX_TIES = 12
ID_HASH_DIGITS = 4


def find_close_pairs(values: np.ndarray, strata: np.ndarray) -> Pairs:
    """Pairs of rows that lie far closer to each other than to their other neighbours."""
    subset = subsample_features(values)
    if subset.shape[1] < MIN_FEATURES:
        return []
    if subset.shape[1] >= REMEASURED_MIN_FEATURES:
        pairs = _search_pairs(subset - compute_means(subset, axis=1)[:, None], values, REMEASURED_RATIO)
        codes = merge_groups(np.arange(len(values)), pairs)
        members = [codes[strata == stratum] for stratum in np.unique(strata)]
        if all(len(group) < 3 or np.ptp(group) for group in members):  # or a small class is merely distinct
            return pairs
    return _search_pairs(subset, values, ROUNDED_RATIO * (subset.shape[1] >= ROUNDED_MIN_FEATURES))


def merge_groups(codes: np.ndarray, pairs: Pairs) -> np.ndarray:
    """Give one code, numbered from 0, to all samples that share a code or are linked by a pair."""
    roots = np.arange(codes.max() + 1)
    first, second = codes[np.array(pairs, dtype=int).reshape(-1, 2).T]
    while (roots[first] != roots[second]).any():
        np.minimum.at(roots, first, roots[second])
        np.minimum.at(roots, second, roots[first])
        roots = roots[roots]
    return np.unique(roots[codes], return_inverse=True)[1]


def _generate_leaves(subset: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of rows to compare: all of them, or of many rows the leaves of random projection trees."""
    if len(subset) <= MAX_EXHAUSTIVE_SAMPLES:
        yield np.arange(len(subset))
        return
    depth = int(np.ceil(np.log2(len(subset) / LEAF_SIZE)))
    for directions in np.random.default_rng(0).standard_normal(
        (TREE_COUNT, depth, subset.shape[1]), np.float32
    ):
        leaves = [np.arange(len(subset))]
        for projection in directions @ subset.T:
            leaves = [half for rows in leaves for half in np.array_split(rows[projection[rows].argsort()], 2)]
        yield from leaves


def _search_pairs(subset: np.ndarray, values: np.ndarray, ratio: float) -> Pairs:
    """Distances are means over the standardised features that both samples have."""
    subset = (subset / (np.sqrt(compute_means(subset**2, axis=0)) + 1e-300)).astype(np.float32)
    is_missing, feature_count = np.isnan(subset), subset.shape[1]
    subset[is_missing], has_missing = 0, is_missing.any()
    norms, limits = np.einsum("ij,ij->i", subset, subset), np.full(len(subset), np.inf)
    candidates: list[tuple[int, int, float]] = []
    for rows in _generate_leaves(subset):
        leaf = subset[rows]
        if has_missing:
            observed = (~is_missing[rows]).astype(np.float32)
            shared, squares = observed @ observed.T, leaf**2 @ observed.T
            distances = (squares + squares.T - 2 * leaf @ leaf.T) * feature_count / np.maximum(shared, 1)
            distances[shared < max(MIN_FEATURES, feature_count // 8)] = 2 * feature_count
        else:
            distances = norms[rows] + norms[rows, None] - 2 * (leaf @ leaf.T)
        near, median = np.sort(distances, axis=1)[:, [min(NEIGHBOUR_RANK, len(rows) - 1), len(rows) // 2]].T
        # The median sets the scale where the neighbours are duplicates too.
        limits[rows] = np.minimum(limits[rows], ratio * np.maximum(near, median / 10) + 2e-6 * norms[rows])
        np.fill_diagonal(distances, np.inf)
        first, second = np.nonzero(distances <= limits[rows, None])
        candidates += zip(rows[first].tolist(), rows[second].tolist(), distances[first, second], strict=True)
    pairs = {(min(a, b), max(a, b)) for a, b, distance in candidates if distance <= limits[a]}
    # Rows with only a few distinct values, such as nearly empty ones, can agree by chance.
    is_varied = {row: len(np.unique(values[row])) >= min(5, values.shape[1]) for row in set().union(*pairs)}
    return sorted((a, b) for a, b in pairs if is_varied[a] and is_varied[b])


@dataclass(frozen=True)
class Fingerprints:
    """The hashes of one window of features, with the features' ids and genes. No sample's values are kept.

    A fingerprint hashes the order of those features' values within one sample. Scaling, logs and saving keep
    that order. Rounding can only turn it into ties, so a search tries both orders of each tie.
    """

    features: list[str]
    genes: list[str]
    salt: str
    hashes: list[str]

    @classmethod
    def from_values(cls, raw: np.ndarray, rows: np.ndarray, ids: np.ndarray, genes: np.ndarray) -> list[Self]:
        """One result for each window that tells the samples in `rows` apart."""
        drawn = np.random.default_rng(0).permutation(len(rows))[:100]  # a stride could miss a whole class
        subset = raw[rows[drawn]]
        candidates = np.flatnonzero((~np.isnan(subset)).mean(axis=0) >= 0.8)
        candidates = candidates[np.argsort(-compute_means(subset)[candidates], kind="stable")]
        # Features of similar abundance change their order most. The highest ones may be saturated.
        candidates = candidates[len(candidates) // 50 :][: WINDOW_COUNT * WINDOW_SIZE]
        results = []
        for window in np.array_split(candidates, max(1, round(len(candidates) / WINDOW_SIZE))):
            values = raw[:, window][rows]
            bits = np.greater(*_pair_columns(values))
            examples = bits[drawn]
            distances = (examples[:, None] != examples).sum(axis=2)[np.triu_indices(len(examples), 1)]
            if len(distances) and np.quantile(distances, 0.05) >= MIN_DISTANCE:
                salt = hashlib.sha256(np.sort(values, axis=None).tobytes()).hexdigest()[:16]
                hashes = sorted(set(_hash_rows(bits, salt)))
                results.append(cls(ids[window].tolist(), genes[window].tolist(), salt, hashes))
        return results

    def search(self, values: np.ndarray) -> list[str | None]:
        """For each row of samples x `features`: the hash that it matches, "" if none, None if undecidable."""
        first, second = _pair_columns(values)
        is_absent = np.logical_or(*_pair_columns(np.isnan(values).all(axis=0, keepdims=True)))
        known, results = set(self.hashes), list[str | None]()
        for bits, is_tied in zip(first > second, (first == second) | is_absent, strict=True):
            ties = np.flatnonzero(is_tied)
            if 2 * len(ties) > len(bits):  # too few bits remain to identify a sample
                results.append(None)
                continue
            is_decidable = len(ties) <= MAX_TIES
            ties = ties[: MAX_TIES * is_decidable]  # else only an exact copy is found
            variants = np.tile(bits, (2 ** len(ties), 1))
            variants[:, ties] = np.arange(len(variants))[:, None] >> np.arange(len(ties)) & 1
            matches = known.intersection(_hash_rows(variants, self.salt))
            results.append(min(matches, default="" if is_decidable else None))
        return results


def _pair_columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column against its next two."""
    return np.hstack([values[:, :-1], values[:, :-2]]), np.hstack([values[:, 1:], values[:, 2:]])


def _hash_rows(bits: np.ndarray, salt: str) -> list[str]:
    prefix = salt.encode()
    return [hashlib.sha256(prefix + row.tobytes()).hexdigest()[:16] for row in np.packbits(bits, axis=1)]


def hash_sample_ids(ids: pd.Index) -> list[str]:
    """Hashes so short that many ids share each. Ids that only number the rows have none."""
    texts = list(map(str, ids))
    if all(text.isdecimal() and int(text) < 2 * len(texts) for text in texts):
        return []
    return [hashlib.sha256(text.encode()).hexdigest()[:ID_HASH_DIGITS] for text in texts]


def count_shared_ids(known: Collection[str], ids: pd.Index) -> int:
    """How many of `ids` have a `known` hash; 0 if chance can explain them."""
    from scipy.special import pdtrc

    count = sum(digest in known for digest in hash_sample_ids(ids))
    return count if count and pdtrc(count - 1, len(ids) * len(known) / 16**ID_HASH_DIGITS) < 1e-3 else 0
