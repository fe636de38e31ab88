"""Class labels to an outcome, and the rule that picks the positive class."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError, format_items
from genesel.outcomes.base import get_heading
from genesel.outcomes.classification import (
    MIN_CLASS_SIZE,
    Binary,
    Multiclass,
    check_class_sizes,
    make_classes,
)

MAX_NUMERIC_CLASS_COUNT = 10
_CONTROL = re.compile(
    r"\b(normals?|controls?|ctrl?|ctl|healthy|benign|adjacent|non\w*|not?|n|without|never|"
    r"un(treat|affect|infect|stimulat|involv|expos)ed|(para|peri)[ -]?(tumou?r|cancer)\w*|parental|"
    r"scrambled?|neg(ative)?|wt|wild\w*|vehicle|dmso|sham|placebo|mock|alive|living|false|baseline)\b"
    r"|(?<!/)-$|free$"
)
# These mean a control only beside a name that does not: HD is also Huntington's disease.
_POSSIBLE_CONTROL = re.compile(r"^(con|cn|nc|hc|hd|hv|pre|before|nat|nr|donor)$|^(low|early)( risk| stage)?$")
_WORD_BOUNDARY = re.compile(r"_|(?<=[a-z])(?=[A-Z\d])")  # as in siCtrl or Control1
_DISEASE = re.compile(
    r"tumou?r|cancer|carcinoma|malignant|disease|relapse|metasta|"
    r"\b(cases?|patients?|aml|dead|died|death|deceased|treated)\b"
)


def order_classes[Label](labels: Iterable[Label]) -> list[Label]:
    """Sort labels so that the likeliest positive class is last: the largest number, or the disease.

    >>> order_classes(["COVID", "HD"]), order_classes(["control", "case"]), order_classes(["10", "9"])
    (['HD', 'COVID'], ['control', 'case'], ['9', '10'])
    """
    labels = list(labels)
    try:
        return sorted(labels, key=lambda label: float(str(label)))
    except ValueError:
        return sorted(labels, key=_compute_positive_rank)


def _compute_positive_rank(label: object) -> tuple[bool, bool, bool, str]:
    words = " ".join(_WORD_BOUNDARY.sub(" ", str(label)).casefold().split())
    return (
        not _CONTROL.search(words),
        not _POSSIBLE_CONTROL.search(words),
        bool(_DISEASE.search(words)),
        words,
    )


def encode_labels(labels: pd.Series, classes: Sequence[str] | None = None) -> Binary | Multiclass:
    """The outcome of class labels. `classes`, or an ordered categorical, sets their order; of two, the
    last is positive. `classes` may also name numeric labels, in ascending order."""
    codes, found = pd.factorize(np.asarray(labels), sort=True)
    if (codes < 0).any():
        raise InputError(f"The samples {format_items(labels.index[codes < 0])} have no label. Remove them.")
    is_numeric = bool(pd.to_numeric(pd.Series(found, dtype=object), errors="coerce").notna().all())
    if is_numeric and not classes and is_measurement(np.bincount(codes)):
        raise InputError(
            f"The labels are numbers with {len(found)} distinct values: {format_items(found)}. "
            "For a continuous outcome, pass `continuous=` instead of `label=` (gs.Continuous in a Study). "
            "For classes, name them."
        )
    check_class_sizes(dict(zip(found, np.bincount(codes), strict=True)))
    categories = list(labels.dtype.categories) if getattr(labels.dtype, "ordered", False) else []
    order = _match_order(found, classes or categories)
    if classes and (len(classes) != len(found) or (order is None and not is_numeric)):
        raise InputError(
            f"The classes {format_items(classes)} are not the labels, which are {format_items(found)}."
        )
    if order is None:
        order = pd.Index(found).get_indexer(order_classes(found) if len(found) == 2 or is_numeric else found)
    outcome = make_classes(np.argsort(order)[codes], list(map(str, classes or found[order])))
    outcome.name = get_heading(labels, outcome.name)
    return outcome


def _match_order(found: np.ndarray, order: Sequence[object]) -> list[int] | None:
    """The indices of `found` in the sequence of `order`, if that names each of them."""
    for normalize in (str, lambda name: str(name).casefold().removesuffix(".0")):
        names, labels = list(map(normalize, order)), list(map(normalize, found))
        if len(set(labels)) == len(labels) and set(labels) <= set(names):
            return np.argsort([names.index(label) for label in labels]).tolist()
    return None


def is_measurement(sizes: np.ndarray) -> bool:
    """Whether numeric labels with these counts are too many, or too rare, to be classes."""
    return bool(len(sizes) > MAX_NUMERIC_CLASS_COUNT or np.sum(sizes < MIN_CLASS_SIZE) > 2)
