"""The registry of named methods. This is the only module that joins selectors to the Gene Ontology."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError, check_integer
from genesel._utils.frames import get_gene_names, get_original_name, unique_ids
from genesel.knowledge.matching import guess_platform
from genesel.outcomes.base import OutcomeKind
from genesel.selection.baselines import (
    AllGenesRanker,
    LassoRanker,
    MRMRRanker,
    RandomGenesRanker,
    SteppedRFERanker,
)
from genesel.selection.overlap import MDMRRanker, RFGSRanker, TNoMRanker, WEPORanker
from genesel.selection.stable import StableRanker
from genesel.selection.stages import NO_ANNOTATION, StagesRanker, SVSTRanker
from genesel.selection.statistics import (
    ScoreRanker,
    UnivariateRanker,
    compute_fisher_score,
    compute_snr,
    compute_welch_t,
)
from genesel.selection.training import Ranker, Ranking, Similarity, TrainingData
from genesel.study import Study

if TYPE_CHECKING:
    from sklearn.feature_selection import SelectorMixin

    from genesel.knowledge.similarity import FeatureSimilarity
    from genesel.selection.base import Selector


DEFAULT_GENE_COUNT = 15
MAX_RFE_BASELINE_SAMPLES = 300  # its cost grows with the cube of the sample count


@dataclass(frozen=True)
class GOSource:
    """Builds the features' GO similarity from the genes of a feature table, or else from their names."""

    genes: Mapping[str, str] | None = field(default=None, repr=False)
    options: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def of(cls, features: pd.DataFrame | None, options: Mapping[str, object] | None) -> GOSource:
        if features is None:
            return cls(None, dict(options or {}))
        species = {"species": features["species"].iloc[0]} if "species" in features else {}
        return cls(dict(get_gene_names(features).items()), species | dict(options or {}))

    def __call__(self, names: np.ndarray) -> FeatureSimilarity:
        from genesel.knowledge.genes import resolve
        from genesel.knowledge.similarity import FeatureSimilarity

        create: Callable[..., FeatureSimilarity] = FeatureSimilarity  # it validates the options
        if self.genes is not None:
            return create([self.genes.get(name, "") for name in names], **self.options)
        originals = [get_original_name(name) for name in names]
        return create(get_gene_names(resolve(originals, platform=guess_platform(originals))), **self.options)


_CHEN: dict[str, Callable[..., Ranker]] = {
    "snr": partial(ScoreRanker, statistic=compute_snr),
    "t-test": partial(ScoreRanker, statistic=compute_welch_t),
    "lsd": partial(ScoreRanker, statistic=compute_fisher_score),
    "tnom": TNoMRanker,
    "mdmr": MDMRRanker,
    "wepo": WEPORanker,
    "rfgs": RFGSRanker,
    "svst": SVSTRanker,
}
_MOHAMMADI: dict[str, Callable[..., Ranker]] = {  # M1 to M10
    "all-genes": AllGenesRanker,
    "fisher": partial(StagesRanker, first="fisher"),
    "fisher-r": partial(StagesRanker, first="fisher", prune="correlation"),
    "fisher-rg": partial(StagesRanker, first="fisher", prune="go"),
    "svm-rfe": partial(StagesRanker, first="svm-rfe"),
    "svm-rfe-r": partial(StagesRanker, first="svm-rfe", prune="correlation"),
    "svm-rfe-rg": partial(StagesRanker, first="svm-rfe", prune="go"),
    "fisher-svm-rfe": partial(StagesRanker, first="fisher", eliminate=True),
    "fisher-r-svm-rfe": partial(StagesRanker, first="fisher", prune="correlation", eliminate=True),
    "fisher-rg-svm-rfe": partial(StagesRanker, first="fisher", prune="go", eliminate=True),
}
# Each ranker declares the outcomes that it supports in `outcome_kinds`.
METHODS: dict[str, Callable[..., Ranker]] = {
    **_CHEN,
    **_MOHAMMADI,
    "stable": StableRanker,
    "univariate": UnivariateRanker,
    "mrmr": MRMRRanker,
    "lasso": LassoRanker,
    "svm-rfe-stepped": SteppedRFERanker,
    "random": RandomGenesRanker,
}
CHEN, MOHAMMADI = tuple(_CHEN), tuple(_MOHAMMADI)


def get_method_names(outcome_kind: OutcomeKind) -> list[str]:
    """The named methods that support this kind of outcome.

    >>> get_method_names("survival")
    ['all-genes', 'stable', 'univariate', 'lasso', 'random']
    """
    return [name for name, create in METHODS.items() if outcome_kind in create().outcome_kinds]


def get_baselines(outcome_kind: OutcomeKind, sample_count: int) -> dict[str, MethodLike]:
    """The baseline methods of `analyze` by label. Each takes milliseconds a fit, and compiles quickly."""
    names = [
        "univariate",
        "mrmr",
        "lasso",
        *(["svm-rfe-stepped"] if sample_count <= MAX_RFE_BASELINE_SAMPLES else []),
    ]
    return {name: name for name in names if name in get_method_names(outcome_kind)}


@dataclass(frozen=True, repr=False)
class Variant:
    """A named method with its options. Calling it gives the scikit-learn selector."""

    name: str
    options: Mapping[str, object]

    def create_ranker(self) -> Ranker:
        return METHODS[self.name](**self.options)

    def __call__(self) -> Selector:
        from genesel.selection.base import ESTIMATORS
        from genesel.selection.scores import Score

        ranker = self.create_ranker()
        return ESTIMATORS.get(type(ranker), Score)(**vars(ranker))

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        return f"{self.name}({options})" if options else self.name


def variant(name: str, **options: object) -> Variant:
    """A named method with other settings, which `evaluate` takes instead of a name.

    >>> variant("fisher-r", threshold=0.6)()
    Stages(prune='correlation', threshold=0.6)
    """
    if name not in METHODS:
        raise InputError(f"Unknown method {name!r}. Choose from: {', '.join(METHODS)}.")
    known = sorted(parameter.name for parameter in fields(METHODS[name]()))
    if unknown := sorted(set(options) - set(known)):
        raise InputError(f"{name} has no option {', '.join(unknown)}. It has: {', '.join(known)}.")
    return Variant(name, options)


def selector(
    name: str = "stable",
    n_genes: int = 15,
    *,
    features: pd.DataFrame | None = None,
    go: Mapping[str, object] | None = None,
    **options: object,
) -> Selector:
    """A named method as a scikit-learn selector.

    Parameters
    ----------
    name : str
        One of `METHODS`.
    n_genes : int
    features : DataFrame, optional
        A study's feature table, for the methods that use GO. By default the column names are looked up.
    go : dict, optional
        Options of `go_similarity`.
    **options
        The parameters of the method's ranker.

    Examples
    --------
    >>> selector("svst", n_genes=10)
    SVST(n_genes=10)
    """
    estimator = variant(name, n_genes=n_genes, **options)()
    if isinstance(estimator, StagesRanker) and estimator.prune == "go" and estimator.similarity is None:
        estimator.similarity = GOSource.of(features, go)
    return estimator


type MethodLike = str | Variant | partial[Ranker] | Ranker | SelectorMixin
type MethodsLike = MethodLike | Sequence[MethodLike] | Mapping[str, MethodLike]
type GeneCounts = int | Sequence[int] | Literal["auto"] | None  # None is the default panel


class Method(NamedTuple):
    """A method as the pipeline runs it."""

    label: str
    rank: Callable[[TrainingData, int], Ranking]  # takes the data and the largest gene count; picklable
    counts: tuple[int, ...] | Literal["auto"]
    has_own_count: bool = False  # the selector fixes its gene count, and ignores `n_genes`
    notes: tuple[str, ...] = ()
    prunes: bool = False  # of its genes, only those that the training data support are used
    is_builtin: bool = True  # it runs no code of the user's

    @property
    def asked(self) -> tuple[int | str, ...]:
        """What each of its results is listed under."""
        return ("own",) if self.has_own_count else ("auto",) if self.counts == "auto" else self.counts


def resolve_methods(
    study: Study, methods: MethodsLike, n_genes: GeneCounts, go: Mapping[str, object] | None = None
) -> list[Method]:
    """Validate the arguments of `evaluate`, and give each method its GO similarity."""
    counts = _parse_counts(DEFAULT_GENE_COUNT if n_genes is None else n_genes)
    resolved = []
    ids = study.X.columns.to_numpy(dtype=object)
    get_study_similarity = cache(lambda: GOSource.of(study.features, go)(ids))
    for label, method in _label_methods(methods).items():
        ranker = _create_ranker(method)
        ranker.check_outcome(study.outcome, label)
        rank: Callable[[TrainingData, int], Ranking] = ranker.rank
        notes: tuple[str, ...] = ()
        if isinstance(ranker, StagesRanker) and ranker.prune == "go":
            notes = (
                _describe_coverage(get_study_similarity()) if ranker.similarity in (None, GOSource()) else ()
            )
            similarity = get_study_similarity() if notes else ranker.build_similarity(ids)
            rank = partial(_rank_with_similarity, ranker, similarity)
        has_own_count = not isinstance(method, str | Variant | partial) or isinstance(ranker, AllGenesRanker)
        prunes = n_genes is None and isinstance(ranker, StableRanker) and not has_own_count
        resolved.append(
            Method(
                label,
                rank,
                (ranker.n_genes,) if has_own_count else counts,
                has_own_count,
                notes,
                prunes,
                isinstance(method, str | Variant),
            )
        )
    return resolved


def _label_methods(methods: MethodsLike) -> dict[str, MethodLike]:
    if isinstance(methods, Mapping):
        labels, listed = list(map(str, methods)), list(methods.values())
    else:
        listed = (
            list(methods) if isinstance(methods, Sequence) and not isinstance(methods, str) else [methods]
        )
        labels = [str(method() if isinstance(method, partial) else method) for method in listed]
    if not listed:
        raise InputError("No method was given.")
    return dict(zip(unique_ids(labels), listed, strict=True))


def _create_ranker(method: MethodLike) -> Ranker:
    method = variant(method) if isinstance(method, str) else method
    if isinstance(method, Variant):
        return method.create_ranker()
    instance = method() if isinstance(method, partial) else method
    if isinstance(instance, Ranker):
        return instance
    if not hasattr(instance, "get_support"):
        raise InputError(f"A method is a name or a scikit-learn selector, not {method!r}.")
    return _SupportRanker(estimator=instance, n_genes=1)


def _parse_counts(n_genes: int | Sequence[int] | Literal["auto"]) -> tuple[int, ...] | Literal["auto"]:
    if isinstance(n_genes, str) and n_genes == "auto":
        return "auto"
    counts = cast(Sequence[int], n_genes if np.ndim(n_genes) == 1 and np.size(n_genes) else [n_genes])
    for count in counts:
        check_integer("n_genes (unless it is 'auto')", count, 1)
    return tuple(dict.fromkeys(int(count) for count in counts))


def _describe_coverage(similarity: FeatureSimilarity) -> tuple[str, ...]:
    annotated = similarity.annotated
    coverage = f"{similarity.release}: {annotated.sum():,} of {len(annotated):,} features are annotated."
    return (coverage,) if annotated.any() else (coverage, NO_ANNOTATION)


def _rank_with_similarity(
    ranker: Ranker, similarity: Similarity | None, data: TrainingData, depth: int
) -> Ranking:
    view = copy.copy(data)  # shares the cache of intermediate results
    view.similarity = similarity
    return ranker.rank(view, depth)


@dataclass(kw_only=True, eq=False, repr=False)
class _SupportRanker(Ranker):
    """The support of a scikit-learn selector, which is fitted to class codes or to the null residuals."""

    estimator: SelectorMixin

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        from sklearn.base import clone

        usable = np.flatnonzero(data.usable)
        X = data.take_values(usable)
        y = data.y if data.outcome.classes else data.residuals[0]
        head, scores = usable[clone(self.estimator).fit(X, y).get_support()], np.zeros(len(data.usable))
        return Ranking(data, scores, (scores,), head=head, size=len(head))


def fix_features(label: str, features: np.ndarray) -> Method:
    """A method that always selects the features at these indices. With none, only the covariates predict."""
    return Method(label, partial(_rank_fixed, features), (len(features),), has_own_count=True)


def restrict_method(method: Method, candidates: np.ndarray, required: np.ndarray) -> Method:
    """A method that starts with the `required` indices and selects the rest within the `candidates` mask."""
    candidates = candidates.copy()
    candidates[required] = False
    return method._replace(rank=partial(_rank_restricted, method, candidates, required))


def _rank_fixed(features: np.ndarray, data: TrainingData, depth: int) -> Ranking:
    scores = np.zeros(data.matrix.shape[1])
    return Ranking(data, scores, (scores,), head=features, size=len(features))


def _rank_restricted(
    method: Method, candidates: np.ndarray, required: np.ndarray, data: TrainingData, depth: int
) -> Ranking:
    view = copy.copy(data)  # shares the moments
    view.usable = view.allowed = data.usable & candidates
    if not view.usable.any():
        return _rank_fixed(required, data, depth)
    ranking = method.rank(view, max(1, depth - len(required)))
    limit = ranking.count(int(view.usable.sum()))
    head = np.concatenate([required, ranking.top(min(limit, max(100, 4 * depth)))])
    size = None if ranking.size is None else len(required) + limit
    view.usable[required] = True
    return replace(
        ranking,
        head=head,
        limit=len(required) + limit,
        size=size,
        required=np.append(required, ranking.required),
    )
