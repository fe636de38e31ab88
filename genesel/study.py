"""A Study: an expression matrix with its outcome, subjects, batches, covariates, features and recipe."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genesel._utils.columns import MAX_CATEGORIES, parse_column
from genesel._utils.errors import InputError, format_items, get_public_text, make_sample_note
from genesel._utils.frames import convert_matrix, get_gene_names, join_by_sample
from genesel.design import Confounder, quality
from genesel.design.confounders import compute_strata, find_confounders, infer_sex, measure_association
from genesel.design.duplicates import Pairs, find_close_pairs, merge_groups
from genesel.design.factors import combine_codes, has_overlap, is_nested, join_labels
from genesel.design.inference import DesignInference
from genesel.knowledge.matching import guess_platform
from genesel.outcomes import Outcome
from genesel.outcomes.labels import encode_labels
from genesel.outcomes.survival import convert_structured_array
from genesel.preprocessing.covariates import parse_covariate
from genesel.preprocessing.recipe import Recipe
from genesel.preprocessing.transforms import infer_transform

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Grouping = ArrayLike | Literal["none"] | None

MAX_TARGETED_FEATURES = 100
RELATIVE_NOTE = (
    "Changes are relative to the assay's most stable features: if most features change in one direction, "
    "that change is normalised away. Pass `housekeeping=` to name reference genes."
)


class Study:
    """Expression values and what is known about their samples and features.

    Parameters
    ----------
    X : DataFrame or array, samples x features
        The raw values. Missing values are NaN.
    y : sequence, Survival or Continuous
        Class labels, or another outcome. A pandas Series, here and below, is joined by sample id.
    groups, batches : sequence or "none", optional
        Each sample's subject and batch; `batches` may be a DataFrame of several columns. By default
        both are inferred from `samples`, the sample ids and the values; "none" switches that off.
    covariates : DataFrame, optional
        Clinical variables, numeric or categorical. Genes are then ranked by what they add to them.
    cohorts : sequence, optional
        Each sample's cohort. Validation then leaves one cohort out.
    features : DataFrame, optional
        One row for each feature, by id or in order. By default the feature names are looked up offline.
    samples : DataFrame, optional
        Other annotations of the samples, indexed by sample id. Each becomes numbers, dates or categories.
    classes : sequence of str, optional
        The class names; of two, the negative and the positive one.
    recipe : Recipe, optional
        By default the values are used as given.
    name : str
    notes : sequence of str
        What a reader of the results should know about the input.
    copy : bool
        False saves memory, if nothing changes `X` afterwards.

    Attributes
    ----------
    X : DataFrame
        The values after the recipe's per-sample steps.
    raw : DataFrame
    outcome : Outcome
    inferred : dict
        For "groups" and "batches", if they were inferred: from what.
    layer : str or None
        The measure that was read, if the file has several.
    sources : dict
        The studies that `combine` joined, by cohort name. `source_rows` has each sample's row in its own.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike | Outcome,
        groups: Grouping = None,
        *,
        batches: Grouping = None,
        covariates: pd.DataFrame | pd.Series | None = None,
        cohorts: ArrayLike | None = None,
        features: pd.DataFrame | None = None,
        samples: pd.DataFrame | None = None,
        classes: Sequence[str] | None = None,
        recipe: Recipe | None = None,
        name: str = "study",
        notes: Sequence[str] = (),
        copy: bool = True,
    ) -> None:
        self.name, self.notes, self.inferred = name, list(notes), dict[str, str]()
        self._set_values(*convert_matrix(X, copy=copy), recipe)
        join = partial(join_by_sample, X=X, index=self.X.index)
        self.outcome = _join_outcome(convert_structured_array(y), classes, join)
        self.groups = _join_labels(groups, "groups", join)
        self.batches = _join_labels(batches, "batches", join)
        self.cohorts = _join_labels(cohorts, "cohorts", join)
        self.covariates = _join_columns(covariates, "covariates", join, parse_covariate)
        self.samples = _join_columns(samples, "sample annotations", join, parse_column)
        self.layer: str | None = None
        self.sources, self.source_rows = dict[str, Study](), np.arange(len(self.X))
        if features is not None:
            if features.index.name == "feature":  # another study's table
                if len(unmatched := self.X.columns.difference(features.index)):
                    raise InputError(f"The feature table lacks the features {format_items(unmatched)}.")
                features = features.loc[self.X.columns]
            self.features = features.set_axis(self.X.columns)
        if self.batches is not None and is_nested(_encode(self.batches), self.outcome.codes):
            raise InputError(
                "Class and batch are completely confounded: no batch holds both classes, "
                "so no analysis can tell a difference between classes from one between batches."
            )
        self._switched_off = {"groups": _is_switched_off(groups), "batches": _is_switched_off(batches)}
        if groups is None or batches is None:
            self._infer_design(infers_groups=groups is None, infers_batches=batches is None)

    def _set_values(self, frame: pd.DataFrame, feature_names: list[str], recipe: Recipe | None) -> None:
        raw, self.feature_names = frame.to_numpy(), feature_names
        if empty := [
            frame.index[row] for row in np.flatnonzero(np.isnan(raw[:, 0])) if np.isnan(raw[row]).all()
        ]:
            raise InputError(f"The samples {format_items(empty)} have no values.")
        if not isinstance(recipe, Recipe | None):
            raise InputError("recipe takes a Recipe, such as Recipe('counts') or Recipe.suited_to(X).")
        self.recipe = recipe or Recipe()
        self.raw = pd.DataFrame(self.recipe.replace_dropouts(raw), *frame.axes, copy=False)
        self.X = pd.DataFrame(self.recipe.apply(raw), *frame.axes, copy=False)
        baseline = self.recipe.baseline
        is_relative = (
            baseline and not baseline.is_housekeeping and baseline.feature_count < MAX_TARGETED_FEATURES
        )
        if is_relative and RELATIVE_NOTE not in self.notes:
            self.notes.append(RELATIVE_NOTE)

    def _infer_design(self, *, infers_groups: bool, infers_batches: bool) -> None:
        inference = DesignInference(self.X.to_numpy(), self.outcome, self._get_annotations())
        if infers_groups and (subjects := inference.infer_subjects()):
            self.groups, self.inferred["groups"] = pd.Series(subjects.labels, self.X.index), subjects.reason
        groups = None if self.groups is None else _encode(self.groups)
        batches = inference.infer_batches(groups) if infers_batches else None
        if batches and (
            self.cohorts is None or not is_nested(_encode(self.cohorts), _encode(batches.labels))
        ):
            self.batches, self.inferred["batches"] = pd.Series(batches.labels, self.X.index), batches.reason

    def _get_annotations(self) -> pd.DataFrame:
        """The sample annotations that are not covariates."""
        return self.samples.loc[:, ~self.samples.columns.isin(self.covariates.columns)]

    def __getitem__(self, selection: ArrayLike | slice) -> Study:
        """The samples that a Boolean mask, a Boolean Series, integer indices or sample ids select."""
        rows = _select_rows(selection, self.X.index)

        def take(attribute: str) -> Grouping:
            if (values := getattr(self, attribute)) is None or (
                attribute == "batches" and attribute in self.inferred
            ):
                return "none" if self._switched_off.get(attribute) else None
            return values.to_numpy()[rows]

        subset = Study(
            self.raw.iloc[rows].set_axis(self.feature_names, axis="columns"),
            self.outcome.take(rows).drop_absent_classes(),
            take("groups"),
            batches=take("batches"),
            covariates=self.covariates.iloc[rows],
            cohorts=take("cohorts"),
            features=vars(self).get("features"),
            samples=self.samples.iloc[rows],
            recipe=self.recipe,
            name=self.name,
            notes=self.notes,
            copy=False,
        )
        subset.sources, subset.source_rows, subset.layer = self.sources, self.source_rows[rows], self.layer
        subset.inferred |= {key: reason for key, reason in self.inferred.items() if key == "groups"}
        return subset

    def list_sources(self) -> list[tuple[str, Study, np.ndarray, np.ndarray]]:
        """For each cohort that `combine` joined: its name and study, its rows there, and its rows here."""
        members = (
            self.cohorts.groupby(self.cohorts).indices if self.sources and self.cohorts is not None else {}
        )
        return [(name, self.sources[name], self.source_rows[rows], rows) for name, rows in members.items()]

    __iter__ = None  # `__getitem__` alone would make a study iterable

    @property
    def y(self) -> pd.Series | pd.DataFrame:
        """Each sample's class index (1 is positive), its value, or its time and event."""
        return self.outcome.to_y().set_axis(self.X.index)

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names by index; empty for an outcome without classes."""
        return self.outcome.classes

    @cached_property
    def features(self) -> pd.DataFrame:
        """One row for each feature: its original name, its gene and how that was matched."""
        from genesel.knowledge.genes import resolve

        return resolve(self.feature_names, platform=guess_platform(self.feature_names)).set_axis(
            self.X.columns
        )

    @cached_property
    def _close_pairs(self) -> Pairs:
        return find_close_pairs(self.X.to_numpy(), self.outcome.strata)

    @cached_property
    def duplicates(self) -> list[tuple[object, object]]:
        """Pairs of samples that are copies. Near copies in a larger or paired subject are replicates."""
        raw, index = self.raw.to_numpy(), self.X.index
        groups = np.arange(len(index)) if self.groups is None else _encode(self.groups)
        codes, sizes = self.outcome.codes, np.bincount(groups)
        return [
            (index[a], index[b])
            for a, b in self._close_pairs
            if groups[a] != groups[b]
            or (sizes[groups[a]] == 2 and codes[a] == codes[b])
            or np.array_equal(raw[a], raw[b], equal_nan=True)
        ]

    def get_group_codes(self, *, grouped: bool = True) -> np.ndarray:
        """A code for each sample. Samples that share one are never split: subjects, and duplicates."""
        has_groups = grouped and self.groups is not None
        codes = pd.factorize(self.groups)[0] if has_groups else np.arange(len(self.X))
        return merge_groups(codes, self._close_pairs)

    @cached_property
    def confounders(self) -> list[Confounder]:
        """Each annotation, inferred sex, depth and detection rate, tested against the outcome."""
        annotations, values = self._get_annotations(), self.X.to_numpy()
        symbols = get_gene_names(self.features)
        if (sex := infer_sex(values, symbols.tolist())) is not None:
            columns = (_encode(column.astype(str)) for _, column in self.samples.items())
            if not any(codes.max() == 1 and is_nested(codes, _encode(sex)) for codes in columns):
                annotations = annotations.assign(**{"sex (inferred from XIST and Y genes)": sex})
        technical: dict[str, ArrayLike] = {
            **quality.measure_samples(self.raw.to_numpy(), values, self.recipe)
        }
        if self.batches is not None and "batches" not in self.inferred:
            technical[name := str(self.batches.name or "batch")] = self.batches.astype(str)
            annotations = annotations.drop(columns=name, errors="ignore")
        return find_confounders(annotations, technical, self.outcome, self.get_group_codes())

    def control_for(self, confounder: Confounder) -> Study | None:
        """The study in which `confounder` cannot give a signal; None if too few samples can be compared.

        An annotation stratifies the samples, like a batch. Depth and detection rate are made equal.
        A consequence of the outcome is not controlled for, so the study is returned as it is.
        """
        if confounder.role == "consequence":
            return self
        groups = self.get_group_codes()
        if confounder.name in (quality.DEPTH, quality.LEVEL, quality.DETECTION_RATE):
            raw, recipe = quality.equalize_samples(
                confounder.name,
                self.raw.to_numpy(),
                self.recipe,
                np.argsort(self.X.index.astype(str)),
                lambda rates: measure_association(pd.Series(rates), self.outcome, groups)[0],
            )
            raw_frame, X = (pd.DataFrame(v, *self.X.axes, copy=False) for v in (raw, recipe.apply(raw)))
            return self.replace(raw=raw_frame, X=X, recipe=recipe)
        strata = compute_strata(confounder.values, groups.max() + 1)
        batches = np.zeros_like(strata) if self.batches is None else _encode(self.batches)
        if not has_overlap(crossed := combine_codes(batches, strata), self.outcome):
            return None
        return (
            self if crossed.max() == batches.max() else self.replace(batches=pd.Series(crossed, self.X.index))
        )

    def replace(self, **attributes: object) -> Self:
        """A shallow copy with other attributes, which are not validated."""
        study = object.__new__(type(self))
        vars(study).update(vars(self), **attributes)
        return study

    def describe(self, *, public: bool = False) -> dict[str, str]:
        """What the study holds, in words. With `public`, samples and subjects are counted and not named."""
        facts = {
            "Samples": f"{len(self.X)}",
            "Features": f"{self.X.shape[1]:,}",
            self.outcome.title: self.outcome.describe(),
            "Subjects": "one for each sample",
            "Transform": str(self.recipe),
        }
        if not self.recipe.changes_values and (kind := infer_transform(self.raw.to_numpy())) != "none":
            kind = {"ct": "Ct values", "proteins": "protein intensities"}.get(kind, f"unlogged {kind}")
            facts["Transform"] += f", although they look like {kind}"
        for title, attribute in (("Subjects", "groups"), ("Batches", "batches")):
            if (labels := getattr(self, attribute)) is not None:
                facts[title] = str(labels.nunique())
            if reason := self.inferred.get(attribute):
                examples = "" if public else f" ({format_items(labels.unique(), 3)})"
                facts[title] += f", inferred from {reason}{examples}"
        if self.cohorts is not None:
            sizes = self.cohorts.value_counts().sort_index().items()
            facts["Cohorts"] = format_items(f"{cohort} ({size})" for cohort, size in sizes)
        if self.covariates.shape[1]:
            facts["Covariates"] = format_items(self.covariates.columns, 20)
        if missing_count := int(np.isnan(self.X.to_numpy()).sum()):
            share = missing_count / self.X.size
            facts["Missing"] = f"{missing_count:,} values ({share:.1%}), imputed inside each fold"
        if self.duplicates:
            facts["Duplicates"] = make_sample_note(
                "pairs that are kept together", map(self._describe_pair, self.duplicates)
            )
        facts |= {f"Note {number}": note for number, note in enumerate(self.notes, 1)}
        return {title: get_public_text(text) for title, text in facts.items()} if public else facts

    def _describe_pair(self, pair: tuple[object, object]) -> str:
        is_consistent = not np.ptp(self.outcome.codes[self.X.index.get_indexer(pair)])
        return "{} = {}".format(*pair) + ("" if is_consistent else " with OTHER LABELS")

    @property
    def characteristics(self) -> pd.DataFrame:
        """The covariates, cohorts and batches by outcome group: count (share), or median (quartiles)."""
        groups = self.outcome.get_display_groups()
        masks = {"All": np.ones(len(groups), dtype=bool)} | {
            name: groups == name for name in groups.categories
        }
        table = self.covariates.assign(cohort=self.cohorts, batch=self.batches).dropna(axis=1, how="all")
        columns = {
            group: {"Samples": str(mask.sum())}
            | {k: v for name in table for k, v in _summarize(table[name], mask)}
            for group, mask in masks.items()
        }
        return pd.DataFrame(columns).rename_axis("Characteristic")

    @property
    def quality(self) -> pd.DataFrame:
        """Each sample's depth or level, detection rate, `distance` and `is_outlier`.

        The distance is from the sample's near neighbours, over the typical one, and ignores the outcome.
        A measure that is equal in all samples is left out.
        """
        values = self.X.to_numpy()
        distances, is_outlier = quality.measure_distances(quality.center_variable_features(values))
        measures = quality.measure_samples(self.raw.to_numpy(), values, self.recipe)
        return pd.DataFrame(measures, self.X.index).assign(distance=distances, is_outlier=is_outlier)

    def plot(self, color: str | None = None) -> Figure:
        """Draw the samples on their first two principal components, and name the outliers.

        `color` is a column of `samples`, `covariates` or `quality`, "batch", "subject", "cohort" or a gene.
        By default the samples are coloured by their outcome, and again by any batches.
        """
        from genesel.reporting.figures.exploration import plot_principal_components

        return plot_principal_components(self, color)

    def plot_gene(self, name: str, by: str | None = None) -> Figure:
        """Draw a gene in every sample against the outcome, or against `by`, which is like `color` of `plot`.

        `name` is a symbol, an alias or an id. Of several features of a gene, the most expressed is drawn.
        Lines join the samples of a subject.
        """
        from genesel.reporting.figures.exploration import plot_gene

        return plot_gene(self, name, by)

    def __repr__(self) -> str:
        return "\n".join([f"Study {self.name}", *(f"  {k}: {v}" for k, v in self.describe().items())])

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return pd.Series(self.describe(), name=self.name).to_frame().to_html()


def _is_switched_off(grouping: Grouping) -> bool:
    return isinstance(grouping, str) and grouping == "none"


def _encode(labels: pd.Series | np.ndarray) -> np.ndarray:
    return pd.factorize(labels, use_na_sentinel=False)[0]


def _select_rows(selection: ArrayLike | slice, index: pd.Index) -> np.ndarray:
    """The row indices that `selection` names."""
    if isinstance(selection, pd.Series) and pd.api.types.is_bool_dtype(selection):
        selection = join_by_sample(selection, pd.DataFrame(index=index), index, "mask values").astype(bool)
    rows = pd.Series(np.arange(len(index)), index)
    try:
        is_ids = not isinstance(selection, slice) and np.asarray(selection).dtype.kind in "OUT"
        return np.atleast_1d(rows.loc[selection] if is_ids else rows.to_numpy()[selection])
    except (IndexError, KeyError) as error:
        raise InputError(
            f"Select samples by a mask of length {len(index)}, by indices or by sample ids: {error}"
        ) from error


def _join_outcome(y: object, classes: Sequence[str] | None, join: Callable[..., pd.Series]) -> Outcome:
    if not isinstance(y, Outcome):
        return encode_labels(join(y, description="labels"), classes)
    positions = np.arange(len(y)) if y.sample_ids is None else pd.Series(range(len(y)), y.sample_ids)
    return y.take(join(positions, description="outcomes").to_numpy())


def _join_labels(values: Grouping, description: str, join: Callable[..., pd.Series]) -> pd.Series | None:
    if values is None or _is_switched_off(values):
        return None
    if isinstance(values, pd.DataFrame) and values.shape[1] > 1:
        columns = [join(column, description=description) for _, column in values.items()]
        return pd.Series(join_labels(columns), columns[0].index)
    return join(values, description=description)


def _join_columns(
    frame: pd.DataFrame | pd.Series | None,
    description: str,
    join: partial,
    parse: Callable[[pd.Series], pd.Series],
) -> pd.DataFrame:
    items = pd.DataFrame(frame).items()
    columns = {name: parse(join(cells, description=description, allow_missing=True)) for name, cells in items}
    return pd.DataFrame(columns, join.keywords["index"])


def _summarize(values: pd.Series, mask: np.ndarray) -> Iterator[tuple[str, str]]:
    """The rows of `Study.characteristics` for one column and one group."""
    if values.dtype == float and values.nunique() > MAX_CATEGORIES:
        quartiles = values[mask].quantile([0.5, 0.25, 0.75])
        yield (
            str(values.name),
            "{} ({} to {})".format(*(format(q, ",.0f" if abs(q) >= 100 else ".3g") for q in quartiles)),
        )
    elif values.nunique() <= MAX_CATEGORIES:
        for level in sorted(values.dropna().unique(), key=str):
            matches = values[mask] == level
            yield f"{values.name}: {str(level).removesuffix('.0')}", f"{matches.sum()} ({matches.mean():.0%})"
    if values.isna().any():
        yield f"{values.name}: missing", str(values[mask].isna().sum())
