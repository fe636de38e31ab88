"""Join several studies by gene, and compare their cohorts."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import permutations
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genesel._utils.errors import InputError, format_items, get_public_text, make_sample_note
from genesel._utils.frames import unique_ids
from genesel.design.duplicates import merge_groups
from genesel.design.fingerprints import Fingerprints
from genesel.outcomes import Continuous, Outcome, Predictions, Survival, encode_labels
from genesel.outcomes.metrics import compute_t_quantile
from genesel.pipeline.panel_preprocessor import choose_panel_recipe
from genesel.preprocessing.adjustment import compute_observed_means
from genesel.preprocessing.recipe import Recipe, infer_transform
from genesel.study import Study
from genesel.validation.evaluation import Evaluation, MethodKey, flatten_estimates

MIN_COHORT_SIZE = 6  # fewer samples do not give a gene's mean and SD
MIN_SHARED_GENES = 2


class CombinedStudy(Study):
    """The result of `combine`: each gene has mean 0 and SD 1 in each cohort.

    Attributes
    ----------
    sources : dict
        The original studies by cohort name.
    origins : DataFrame
        Each sample's `cohort`, and its `row` in that study.
    """

    sources: dict[str, Study]
    origins: pd.DataFrame

    def __getitem__(self, selection: ArrayLike | slice) -> Self:
        subset = object.__new__(type(self))
        vars(subset).update(vars(super().__getitem__(selection)), sources=self.sources)
        subset.origins = self.origins.loc[subset.X.index]
        if subset.origins["cohort"].nunique() == 1:
            subset.cohorts = None
        return subset


def combine(studies: Mapping[str, Study] | Sequence[Study]) -> CombinedStudy:
    """Join studies of one outcome on the genes that all of them measure.

    Each study keeps its own preprocessing, and each gene is then standardised within each study, without
    the outcome. Genes are ranked within cohorts, and `evaluate` leaves one cohort out.

    Parameters
    ----------
    studies : dict or list of Study
        By cohort name; in a list, each study's own name is used.
    """
    items = list(studies.values() if isinstance(studies, Mapping) else studies)
    if len(items) < 2 or not all(isinstance(study, Study) for study in items):
        raise InputError("combine takes two or more studies, in a dict or a list.")
    names = unique_ids(map(str, studies) if isinstance(studies, Mapping) else (s.name for s in items))
    sources = dict(zip(names, items, strict=True))
    if nested := [name for name, study in sources.items() if study.cohorts is not None]:
        raise InputError(f"{nested[0]} already has cohorts. Pass each of them to combine on its own.")
    outcome, keys = _join_outcomes(sources), {name: get_gene_keys(study) for name, study in sources.items()}
    genes = np.array(sorted(reduce(set.intersection, map(set, keys.values())) - {""}), dtype=object)
    if len(genes) < MIN_SHARED_GENES:
        examples = "; ".join(f"{name}: {format_items(s.X.columns[:3])}" for name, s in sources.items())
        raise InputError(
            f"The cohorts share {len(genes)} genes ({examples}). Check their species, or give the genes of "
            "their probes with `annotation=`."
        )
    origins = pd.DataFrame(
        [(name, row, str(sample)) for name, s in sources.items() for row, sample in enumerate(s.X.index)],
        columns=["cohort", "row", "sample"],
    )
    prefixes = origins["cohort"] + ":" if origins["sample"].duplicated().any() else ""
    index = origins.index = pd.Index(unique_ids(prefixes + origins.pop("sample")), name="sample")
    raw = {name: collapse_probes(s.raw.to_numpy(), keys[name], genes) for name, s in sources.items()}
    values = []
    for name, study in sources.items():
        logs = collapse_probes(compute_log_matrix(study), keys[name], genes)
        is_constant = np.fmax.reduce(raw[name]) == np.fmin.reduce(raw[name])  # it varies only by size factor
        values.append(standardize_features(np.where(is_constant, 0.0, logs), name))

    notes = [f"{len(genes):,} genes are in all cohorts. Each is standardised within each cohort."]
    notes += [f"{name}: {get_public_text(note)}" for name, study in sources.items() for note in study.notes]
    groups = _join_labels(origins, [study.groups for study in items], index.to_series())
    if copies := _find_copies(raw, genes, origins["cohort"].to_numpy()):
        labels = index.to_numpy() if groups is None else groups
        codes = merge_groups(pd.factorize(labels)[0], copies)
        groups = pd.Series(labels).groupby(codes).transform("first").to_numpy()
        pairs = (f"{index[first]} = {index[second]}" for first, second in copies)
        notes.append(make_sample_note("Samples in two cohorts, which are never trained and tested on", pairs))
    covariates = pd.concat([study.covariates for study in items]).set_axis(index)
    if partial := [name for name in covariates if not all(name in study.covariates for study in items)]:
        raise InputError(
            f"Not all cohorts have the covariates {format_items(partial)}. Give each the same ones."
        )
    batches = _join_labels(origins, [study.batches for study in items], origins["cohort"])
    table = items[0].features.set_axis(keys[names[0]])
    combined = CombinedStudy(
        pd.DataFrame(np.vstack(values), index, genes),
        outcome,
        "none" if groups is None else groups,
        batches="none" if batches is None else batches,
        covariates=covariates,
        cohorts=origins["cohort"],
        features=table[~table.index.duplicated()].loc[genes].assign(name=genes),
        samples=pd.concat([study.samples for study in items], join="inner").set_axis(index),
        name=" + ".join(names),
        notes=notes,
    )
    combined.sources, combined.origins = sources, origins
    return combined


def estimate_by_cohort(evaluation: Evaluation, method: MethodKey) -> pd.DataFrame:
    """One row for each cohort: its size, and the metrics of the model that the other cohorts trained."""
    study, predictions, rows = evaluation.study, evaluation.get_predictions(method), []
    cohorts = _get_cohorts(study)
    for name in dict.fromkeys(cohorts[predictions.indices]):
        part = Predictions(*(values[cohorts[predictions.indices] == name] for values in predictions))
        part = part._replace(folds=part.folds - part.folds[0])
        estimates = study.outcome.estimate_metrics(part, evaluation.structure, cross_validated=False)
        rows.append({"cohort": name, "samples": np.sum(cohorts == name)} | flatten_estimates(estimates))
    return pd.DataFrame(rows)


def estimate_gene_effects(study: Study, features: Iterable[str]) -> pd.DataFrame:
    """Each feature's correlation with the outcome in each cohort, with a 95% interval, for a forest plot.

    The outcome is the positive class, the martingale residual of survival, or the value. With more than two
    classes it is the class in `class`: the one that the feature separates best in all cohorts together.
    """
    features, cohorts, rows = list(features), _get_cohorts(study), []
    values, groups = study.X[features].to_numpy(), study.get_group_codes()
    names, correlations, sizes = list(dict.fromkeys(cohorts)), [], []
    for name in names:
        members = np.flatnonzero(cohorts == name)
        residuals = study.outcome.take(members).compute_residuals()
        scores = [np.nan_to_num(standardize_features(part, name)) for part in (values[members], residuals)]
        correlations.append(
            np.where(np.ptp(residuals, axis=0) > 1e-9, scores[0].T @ scores[1], np.nan) / len(members)
        )
        sizes.append(len(np.unique(groups[members])))
    components = np.abs(np.nansum(np.array(correlations).T * sizes, axis=2)).argmax(axis=0)
    for column, (feature, component) in enumerate(zip(features, components, strict=True)):
        gene = study.features.loc[feature, "symbol"] or feature
        target = {"class": study.classes[component]} if len(study.classes) > 2 else {}
        for name, table, size in zip(names, correlations, sizes, strict=True):
            fisher_z = np.arctanh(np.clip(table[column, component], -0.999999, 0.999999))
            half_width = compute_t_quantile(size) / np.sqrt(max(size - 3, 1))
            estimate = np.tanh(fisher_z + half_width * np.array([0, -1, 1]))
            effects = dict(zip(("effect", "effect_low", "effect_high"), estimate, strict=True))
            rows.append({"feature": feature, "gene": gene, **target, "cohort": name, **effects})
    return pd.DataFrame(rows)


def get_gene_keys(study: Study) -> np.ndarray:
    """Each feature's gene. Where most have none, the feature's own name stands for it; otherwise ""."""
    symbols = study.features["symbol"].to_numpy(dtype=object)
    uses_names = np.mean(symbols != "") <= 0.5
    return np.where((symbols == "") & uses_names, np.array(study.feature_names, dtype=object), symbols)


def collapse_probes(
    values: np.ndarray, symbols: np.ndarray, genes: np.ndarray, *, lowest: bool = False
) -> np.ndarray:
    """Samples x `genes`: each sample's highest value among the columns whose symbol is that gene."""
    gene_codes, distinct = pd.factorize(genes)
    codes = pd.Index(distinct).get_indexer(symbols)
    order = np.argsort(codes, kind="stable")[np.sum(codes < 0) :]
    starts = np.searchsorted(codes[order], np.arange(len(distinct)))
    return (np.fmin if lowest else np.fmax).reduceat(values[:, order], starts, axis=1)[:, gene_codes]


def compute_log_matrix(study: Study) -> np.ndarray:
    """The study's preprocessed values. Unlogged values that its recipe leaves as they are get a log scale."""
    raw, recipe = study.raw.to_numpy(), choose_panel_recipe(study)
    if not recipe.changes_values and infer_transform(raw) != "none":
        recipe = Recipe.suited_to(raw)
    return study.X.to_numpy() if recipe == study.recipe else recipe.apply(raw)


def standardize_features(
    values: np.ndarray, cohort: object, reference: np.ndarray | None = None
) -> np.ndarray:
    """Give each column mean 0 and SD 1 in the `reference` rows, by default all. A constant one becomes 0."""
    reference = values if reference is None else reference
    if len(reference) < MIN_COHORT_SIZE:
        raise InputError(f"Standardising the genes of {cohort} needs at least {MIN_COHORT_SIZE} samples.")
    means = compute_observed_means(reference)
    deviations = np.sqrt(compute_observed_means((reference - means) ** 2))
    return (values - means) / np.where(deviations > 1e-9, deviations, np.inf)


def match_classes(names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Each name's index in `classes`, or -1. Case and the spelling of "tumour" do not matter.

    >>> match_classes(["Tumor", "adenoma"], ["normal", "tumour"]).tolist()
    [1, -1]
    """
    codes = {name.casefold().replace("tumour", "tumor"): code for code, name in enumerate(classes)}
    codes |= {name: code for code, name in enumerate(classes)}
    return np.array([codes.get(n, codes.get(n.casefold().replace("tumour", "tumor"), -1)) for n in names])


def _get_cohorts(study: Study) -> np.ndarray:
    if study.cohorts is None:
        raise InputError("The study has no cohorts. Make one with gs.combine.")
    return study.cohorts.to_numpy()


def _join_outcomes(sources: Mapping[str, Study]) -> Outcome:
    widest = max(sources.values(), key=lambda study: len(study.classes))
    frames = []
    for name, study in sources.items():
        frame, codes = study.outcome.to_frame(), match_classes(study.classes, widest.classes)
        if list(frame) != list(widest.outcome.to_frame()) or np.any(codes < 0):
            raise InputError(
                f"The cohorts must have one outcome with the same class names, but {name} has "
                f"{study.outcome.describe()}, and another has {widest.outcome.describe()}."
            )
        frames.append(frame.assign(code=codes[study.outcome.codes]) if study.classes else frame)
    joined = {name: column.to_numpy() for name, column in pd.concat(frames).items()}
    if widest.classes:
        return encode_labels(pd.Series(np.array(widest.classes)[joined["code"]]), widest.classes)
    names = {study.outcome.name for study in sources.values()}
    shared_name = names.pop() if len(names) == 1 else None
    if "time" in joined:
        return Survival(joined["time"], joined["event"], name=shared_name)
    return Continuous(joined["value"], name=shared_name)


def _join_labels(
    origins: pd.DataFrame, columns: Sequence[pd.Series | None], default: pd.Series
) -> np.ndarray | None:
    """The cohorts' subjects or batches, prefixed by the cohort's name; `default` in a cohort without any."""
    if all(column is None for column in columns):
        return None
    labels = default.to_numpy(dtype=object, copy=True)
    for name, column in zip(origins["cohort"].unique(), columns, strict=True):
        if column is not None:
            labels[origins["cohort"] == name] = [f"{name}:{label}" for label in column]
    return labels


def _find_copies(
    raw: Mapping[str, np.ndarray], genes: np.ndarray, cohorts: np.ndarray
) -> list[tuple[int, int]]:
    """Pairs of sample indices in different cohorts that have the same fingerprint."""
    windows = {
        name: Fingerprints.from_values(values, np.arange(len(values)), genes, genes)
        for name, values in raw.items()
    }
    pairs = set()
    for known, other in permutations(raw, 2):
        for window in windows[known]:
            columns = pd.Index(genes).get_indexer(window.features)
            matches = window.search(raw[other][:, columns])
            if any(matches):
                rows = np.flatnonzero(cohorts == known)
                owners = dict(zip(window.search(raw[known][:, columns]), rows.tolist(), strict=True))
                for match, row in zip(matches, np.flatnonzero(cohorts == other).tolist(), strict=True):
                    if match and match in owners:
                        pairs.add((min(row, owners[match]), max(row, owners[match])))
    return sorted(pairs)
