"""Folds and permutations that respect strata, subjects and batches."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol, runtime_checkable

import numpy as np

from genesel._utils.arrays import Split, make_stratified_folds, split_by_code
from genesel._utils.errors import InputError, check_integer
from genesel.outcomes import Outcome
from genesel.pipeline.preprocessor import Preprocessor


@runtime_checkable
class Splitter(Protocol):
    """A scikit-learn cross-validation splitter."""

    def split(self, *arguments: np.ndarray) -> Iterable[Split]: ...


class SplitPlan:
    """Makes the splits of a study: stratified folds, one for each cohort, or those of a splitter.

    Attributes
    ----------
    fold_count : int or None
        The number of folds in a repeat. None if the splits are fixed, so that they are not repeated.
    """

    def __init__(self, preprocessor: Preprocessor, folds: int | Splitter) -> None:
        self._preprocessor, groups = preprocessor, preprocessor.structure.groups
        self._splitter = folds if isinstance(folds, Splitter) and not isinstance(folds, str) else None
        self.fold_count: int | None = None
        preprocessor.target.outcome.check_groups(groups)
        self._cohorts = preprocessor.cohorts if np.any(preprocessor.cohorts) else None
        if self._splitter is None and self._cohorts is None:
            check_integer("folds", folds, 2)
            self.fold_count = int(folds)  # type: ignore[arg-type]
            if self.fold_count > groups.max() + 1:
                raise InputError(f"{folds} folds need as many subjects, but there are {groups.max() + 1}.")

    def make_splits(
        self, outcome: Outcome, repeats: int, rng: np.random.Generator
    ) -> list[tuple[Split, int]]:
        """Each split with the seed of its fold."""
        source, groups = self._preprocessor, self._preprocessor.structure.groups
        if self._splitter is not None:
            splits = _apply_splitter(self._splitter, source.X, outcome, groups)
        elif self._cohorts is not None:  # a subject that two cohorts share is not trained on
            splits = [
                (train[~np.isin(groups[train], groups[test])], test)
                for train, test in split_by_code(self._cohorts)
            ]
        else:
            strata, count = outcome.strata, self.fold_count or 0
            splits = [
                split for _ in range(repeats) for split in make_stratified_folds(strata, groups, count, rng)
            ]
        return list(zip(splits, rng.integers(2**32, size=len(splits)).tolist(), strict=True))


def _apply_splitter(splitter: Splitter, X: np.ndarray, outcome: Outcome, groups: np.ndarray) -> list[Split]:
    takes_groups = "Group" in type(splitter).__name__ or not type(splitter).__module__.startswith("sklearn")
    arguments = (X, outcome.strata, groups) if takes_groups else (X, outcome.strata)
    splits = [(np.asarray(train), np.asarray(test)) for train, test in splitter.split(*arguments)]
    for train, test in splits:
        if np.isin(groups[test], groups[train]).any():
            raise InputError(
                "The splitter puts one subject, or duplicates of one sample, on both sides of a split. "
                "Pass a number of folds or a splitter that takes groups, or grouped=False."
            )
        if not np.ptp(outcome.codes[train]):
            raise InputError("The splitter leaves a training fold with only one class or value.")
    if not np.ptp(outcome.codes[np.concatenate([test for _, test in splits])]):
        raise InputError("The splitter's test samples must include both classes, or different values.")
    return splits


class Permuter:
    """Draws, for each sample, the index of the sample whose outcome it gets.

    Subjects with one outcome exchange it as a whole. A subject with several has them permuted among its own
    samples, and exchanges them with subjects of the same layout. No outcome leaves its batch.
    """

    def __init__(self, preprocessor: Preprocessor) -> None:
        (groups, strata), codes = preprocessor.structure, preprocessor.target.outcome.codes
        batches = [0] * len(codes) if strata is None else strata.tolist()
        members = defaultdict(list)
        for index in preprocessor.order.tolist():
            members[groups[index]].append(index)
        # A block receives one outcome, from a block of the same pool.
        self._blocks = np.empty(len(codes), dtype=int)
        sources, block_pools, pools = list[int](), list[int](), dict[object, int]()
        layouts = defaultdict(list)
        for group, indices in members.items():
            is_mixed = len({codes[index] for index in indices}) > 1
            for block in [[index] for index in indices] if is_mixed else [indices]:
                pool = (group if is_mixed else None, frozenset(batches[index] for index in block))
                self._blocks[block] = len(sources)
                sources.append(block[0])
                block_pools.append(pools.setdefault(pool, len(pools)))
            if is_mixed:
                indices.sort(key=batches.__getitem__)
                layouts[tuple(batches[index] for index in indices)].append(indices)
        self._sources, self._pools = np.array(sources), np.array(block_pools)
        self._pool_order = np.argsort(self._pools, kind="stable")
        self._layouts = [np.array(subjects) for subjects in layouts.values()]

    def draw_indices(self, rng: np.random.Generator) -> np.ndarray:
        sources = np.empty_like(self._sources)
        sources[self._pool_order] = self._sources[np.lexsort((rng.random(len(sources)), self._pools))]
        indices = sources[self._blocks]
        for subjects in self._layouts:
            indices[subjects] = indices[rng.permutation(subjects)]
        return indices
