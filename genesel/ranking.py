"""One method's genes on all samples as a table, within a user's gene lists."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from genesel._utils.arrays import BLOCK_SIZE, compute_means
from genesel._utils.errors import InputError, format_items
from genesel._utils.frames import get_gene_names
from genesel._utils.resources import PathLike
from genesel._utils.text import format_count
from genesel.methods import GeneCounts, Method, MethodLike, fix_features, restrict_method
from genesel.pipeline.fitting import FittedPipeline, Pipeline
from genesel.selection.stages import Pruning
from genesel.selection.training import NO_FEATURES
from genesel.study import Study

type GeneList = Iterable[str] | PathLike  # names or ids, a single one, or a file of them

SIGNATURE = "signature"
RESTRICTIONS = {
    "candidates": "After normalisation, selection was restricted to a list of candidate genes.",
    "include": "Prespecified genes were always included.",
    "exclude": "Prespecified genes were excluded.",
}


class GeneConstraints:
    """The features that `genes`, `candidates`, `include` and `exclude` stand for.

    Attributes
    ----------
    signature : array or None
        The feature indices of `genes`, with `include` and without `exclude`.
    notes : list of str
        The names that were not found.
    """

    def __init__(
        self,
        study: Study,
        genes: GeneList | None = None,
        candidates: GeneList | None = None,
        include: GeneList | None = None,
        exclude: GeneList | None = None,
    ) -> None:
        self._study, self.notes = study, list[str]()
        if genes is not None and candidates is not None:
            raise InputError("`genes=` fixes the panel, so it cannot be combined with `candidates=`.")
        self._arguments = {"candidates": candidates, "include": include, "exclude": exclude}
        excluded = self._find_features(exclude, "exclude")
        self._required = self._find_features(include, "include")
        if len(conflicts := np.intersect1d(self._required, excluded)):
            names = format_items(study.X.columns[conflicts])
            raise InputError(f"Both `include=` and `exclude=` name the features {names}.")
        self._candidates = np.full(study.X.shape[1], candidates is None)
        self._candidates[self._find_features(candidates, "candidates")] = True
        self._candidates[excluded] = False
        self.signature: np.ndarray | None = None
        if genes is not None:
            listed = pd.unique(np.concatenate([self._required, self._find_features(genes, "genes")]))
            self.signature = listed[~np.isin(listed, excluded)]
        if not len(self.signature if self.signature is not None else np.flatnonzero(self._candidates)):
            raise InputError(" ".join([*self.notes, "The gene lists leave no feature to select."]))

    def restrict(self, method: Method) -> Method:
        """`method` within the candidates, starting with the included genes."""
        method = method._replace(notes=(*method.notes, *self.notes))
        if self._candidates.all() and not len(self._required):
            return method
        if method.counts != "auto" and not method.has_own_count and len(self._required) > min(method.counts):
            raise InputError(
                f"`include=` has {len(self._required)} genes, more than `n_genes={min(method.counts)}`."
            )
        return restrict_method(method, self._candidates, self._required)

    def apply(self, pipeline: Pipeline) -> Pipeline:
        """The pipeline with the signature as its method, or else with its methods restricted."""
        pipeline.preprocessor.reference_ranks[~self._candidates] = 0
        if self.signature is None:
            return replace(pipeline, methods=list(map(self.restrict, pipeline.methods)))
        return replace(
            pipeline, methods=[fix_features(SIGNATURE, self.signature)._replace(notes=(*self.notes,))]
        )

    def describe(self) -> str:
        """The restrictions, for a methods paragraph."""
        return " ".join(RESTRICTIONS[name] for name, genes in self._arguments.items() if genes is not None)

    def _find_features(self, genes: GeneList | None, argument: str) -> np.ndarray:
        if genes is None:
            return NO_FEATURES
        is_name = isinstance(genes, str) and argument in ("include", "exclude") and not os.path.isfile(genes)  # noqa: PTH113
        found, absent = find_features(
            self._study, [str(genes)] if is_name else genes, one_per_gene=argument in ("genes", "include")
        )
        if absent:
            self.notes.append(
                f"Genes of `{argument}=` not in the study ({len(absent)}): {format_items(absent, 50)}."
            )
        return found


def find_features(study: Study, genes: GeneList, *, one_per_gene: bool) -> tuple[np.ndarray, list[str]]:
    """The indices of the listed features, and the absent names.

    A feature id stands for itself, and a gene for all its features or for the most expressed one.
    """
    from genesel.biology.lists import get_feature_table

    table = get_feature_table(genes)
    by_name, by_id, by_symbol = (
        pd.Series(range(study.X.shape[1])).groupby(np.asarray(keys)).indices
        for keys in (study.feature_names, study.X.columns, study.features["symbol"].str.casefold())
    )
    found, absent = [NO_FEATURES], []
    for name, gene in zip(table["name"], get_gene_names(table), strict=True):
        indices = by_name.get(name, by_id.get(name, by_symbol.get(gene.casefold() or None)))
        if indices is None:
            absent.append(name)
        elif one_per_gene:
            found.append(indices[[compute_means(study.X.to_numpy()[:, indices]).argmax()]])
        else:
            found.append(indices)
    return pd.unique(np.concatenate(found)), absent


class Selection:
    """A pipeline of one method, fitted on all samples of a study, as tables.

    Attributes
    ----------
    fitted : FittedPipeline
    notes : list of str
        The preprocessing, the GO release, and whether the list is shorter than requested.
    """

    def __init__(self, study: Study, pipeline: Pipeline, seed: int = 0) -> None:
        if not pipeline.is_single:
            raise InputError("Pass one method, and one gene count or 'auto'.")
        self.study = study
        self.fitted: FittedPipeline = pipeline.fit(seed=seed)[0]
        self.notes = [f"Preprocessing: {pipeline.preprocessor.recipe}.", *pipeline.notes]
        method, count = pipeline.methods[0], len(self.fitted.features)
        if method.prunes and method.counts != (count,):
            self.notes.append(
                f"The data support {count} of the best {method.counts[0]} genes. `n_genes=` sets a number."
            )
        elif not method.has_own_count and method.counts not in ("auto", (count,)):
            self.notes.append(
                f"{method.label} gives {format_count(count, 'gene')} here, not {method.counts[0]}."
            )

    def table(self, row_count: int | None = None) -> pd.DataFrame:
        """The selected features, and after them the next best up to `row_count`.

        For classes, `difference` is that of the means on the analysed scale, of the positive class or of the
        one named in `class` against the rest, and `effect_size` is that over the pooled SD (Cohen's d). For
        other outcomes `effect_size` is the correlation with the value or the risk. All are adjusted for
        batches, pairs and covariates.
        """
        features, ranking = self.fitted.features, self.fitted.ranking
        if row_count is not None:
            top = ranking.top(min(row_count + len(features), len(ranking.scores)))
            features = np.concatenate([features, top[~np.isin(top, features)]])[:row_count]
        table, step = self.study.features.iloc[features], max(1, BLOCK_SIZE // len(self.study.X))
        parts = [self._compute_effects(part) for part in np.split(features, range(step, len(features), step))]
        return table.assign(
            rank=np.arange(1, len(features) + 1),
            score=ranking.scores[features],
            **{name: np.concatenate([part[name] for part in parts]) for name in parts[0]},
        )

    def replacements(self) -> pd.DataFrame:
        """For each feature that pruning removed, the one that replaced it."""
        if not isinstance(pruning := self.fitted.ranking.details.get("pruning"), Pruning):
            raise InputError(f"{self.fitted.label} does not prune.")
        return pruning.tabulate(self.study.X.columns.to_numpy())

    def _compute_effects(self, features: np.ndarray) -> dict[str, np.ndarray]:
        data, classes = self.fitted.ranking.data, self.study.classes
        values, residuals = data.take_values(features), data.residuals.T
        values -= values[0]  # exact for a constant feature
        values -= values.mean(axis=0)
        lengths, squares = np.linalg.norm(residuals, axis=0), np.einsum("ij,ij->j", values, values)
        with np.errstate(divide="ignore", invalid="ignore"):
            projections = np.nan_to_num(values.T @ residuals / lengths)
            components = np.abs(projections).argmax(axis=1)
            projection = projections[np.arange(len(features)), components]
            effects = {"direction": np.sign(projection).astype(int)}
            if not classes:
                return effects | {"effect_size": np.nan_to_num(projection / np.sqrt(squares))}
            difference = projection / lengths[components]
            degrees = max(1, data.degrees_of_freedom - 1)
            effect_size = difference / np.sqrt(np.maximum(squares - projection**2, 0) / degrees)
        effects |= {"difference": difference, "effect_size": np.where(difference == 0, 0.0, effect_size)}
        return effects | ({"class": np.array(classes)[components]} if len(classes) > 2 else {})


def select_genes(
    study: Study,
    method: MethodLike = "stable",
    n_genes: GeneCounts = 15,
    *,
    seed: int = 0,
    as_panel: bool = False,
    go: Mapping[str, object] | None = None,
    candidates: GeneList | None = None,
    include: GeneList | None = None,
    exclude: GeneList | None = None,
) -> Selection:
    """Run one method on all samples. The parameters are those of `evaluate` and `analyze`."""
    pipeline = Pipeline.build(study, method, n_genes, go=go, as_panel=as_panel)
    constraints = GeneConstraints(study, candidates=candidates, include=include, exclude=exclude)
    return Selection(study, constraints.apply(pipeline), seed)


def ranked_genes(
    study: Study, method: MethodLike = "stable", n_genes: GeneCounts = 15, seed: int = 0
) -> pd.DataFrame:
    """The feature table's rows for a method's best features, with their ranks and effects."""
    return select_genes(study, method, n_genes, seed=seed).table()
