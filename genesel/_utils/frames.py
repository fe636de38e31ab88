"""Convert and align the tables of a study: unique feature ids, and joins by sample id."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genesel._utils.errors import InputError, format_items


def unique_ids(names: Iterable[str]) -> list[str]:
    """Tell repeated names apart: the second TP53 becomes TP53#2.

    >>> unique_ids(["TP53", "MYC", "TP53"])
    ['TP53', 'MYC', 'TP53#2']
    """
    names = list(names)
    taken = set(names)
    if len(taken) == len(names):
        return names
    seen: Counter[str] = Counter()
    ids = []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name}#{seen[name]}" in taken:
            seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return ids


def get_original_name(feature_id: str) -> str:
    """Undo `unique_ids`."""
    return re.sub(r"#\d+$", "", feature_id)


def join_by_sample(
    values: ArrayLike, X: object, index: pd.Index, description: str, *, allow_missing: bool = False
) -> pd.Series:
    """One value for each sample: joined by id where both sides have ids, else taken in order."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series) and isinstance(X, pd.DataFrame) and not values.index.equals(index):
        if values.index.has_duplicates:
            repeated = values.index[values.index.duplicated()]
            raise InputError(f"The {description} repeat the sample ids {format_items(repeated)}.")
        if len(unmatched := index.difference(values.index, sort=False)):
            raise InputError(
                f"The {description} lack the samples {format_items(unmatched)}; their own ids are "
                f"{format_items(values.index, 3)}. To match by position, pass an array."
            )
        values = values.loc[index]
    if np.ndim(values) != 1 or np.size(values) != len(index):
        raise InputError(
            f"The matrix has {len(index)} samples (rows), but the {description} have shape "
            f"{np.shape(values)}."
        )
    joined = pd.Series(values).set_axis(index)
    if not allow_missing and joined.isna().any():
        raise InputError(
            f"The {description} are missing for the samples {format_items(index[joined.isna()])}."
        )
    return joined


def convert_matrix(X: ArrayLike, *, copy: bool = False) -> tuple[pd.DataFrame, list[str]]:
    """The matrix as one C-ordered block of floats with unique ids, and its original feature names."""
    try:
        values = X.to_numpy(float) if isinstance(X, pd.DataFrame) else X
        values = np.array(values, dtype=float, order="C", copy=copy or None)
    except (TypeError, ValueError) as error:
        raise InputError(f"The matrix must hold only numbers: {error}") from error
    if values.ndim != 2 or not values.size:
        raise InputError(f"The matrix must be samples x features, but its shape is {values.shape}.")
    if isinstance(X, pd.DataFrame):
        index, names = X.index, [str(name) for name in X.columns]
    else:
        width = len(str(values.shape[1] - 1))
        index = pd.RangeIndex(len(values))
        names = [f"x{column:0{width}}" for column in range(values.shape[1])]
    if index.has_duplicates:
        raise InputError(
            f"Sample ids must be unique. Repeated: {format_items(index[index.duplicated()].unique())}."
        )
    if not np.isfinite(values.sum()) and (infinite := np.isinf(values).any(axis=0)).any():
        raise InputError(
            f"Infinite values (the log of 0?) in the features {format_items(np.array(names)[infinite])}."
        )
    return pd.DataFrame(values, index, pd.Index(unique_ids(names), name="feature"), copy=False), names


def get_gene_names(features: pd.DataFrame) -> pd.Series:
    """Each feature's symbol, or its original name if it has no gene."""
    return features["symbol"].mask(features["symbol"] == "", features["name"])


def format_gene_labels(features: pd.DataFrame) -> list[str]:
    """Symbols; the feature id where there is none, and both where a gene has several features."""
    symbols = features.get("symbol", pd.Series("", features.index))
    repeated = symbols.duplicated(keep=False)
    return [
        f"{symbol} ({feature})" if symbol and is_repeated else symbol or str(feature)
        for feature, symbol, is_repeated in zip(features.index, symbols, repeated, strict=True)
    ]
