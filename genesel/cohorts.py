"""Join several studies by gene, and compare their cohorts."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from genesel._utils.arrays import standardize_features
from genesel._utils.errors import InputError, format_items, get_public_text, make_sample_note
from genesel._utils.frames import get_gene_names, unique_ids
from genesel.design.duplicates import Fingerprints, merge_groups
from genesel.outcomes.metrics import compute_t_quantile
from genesel.preprocessing.recipe import Recipe
from genesel.preprocessing.transforms import infer_transform
from genesel.study import Study
from genesel.validation.evaluation import Evaluation, MethodKey, flatten_estimates

MIN_COHORT_SIZE = 6  # fewer samples do not give a gene's mean and SD
MIN_SHARED_GENES = 2


def combine(studies: Mapping[str, Study] | Sequence[Study]) -> Study:
    """Join studies of one outcome on the genes that all of them measure.

    Each study keeps its own preprocessing, and each gene is then standardised within each study, without
    the outcome. Genes are ranked within cohorts, and `evaluate` leaves one cohort out.

    Parameters
    ----------
    studies : dict or list of Study
        By cohort name; in a list, each study's own name is used.
    """
    sources = _name_sources(studies)
    items = list(sources.values())
    keys = dict(zip(sources, map(get_gene_keys, sources.values()), strict=True))
    outcome = max((study.outcome for study in items), key=lambda outcome: len(outcome.classes))
    outcome = outcome.concat([study.outcome for study in items])
    genes = _find_shared_genes(sources, keys)
    samples = pd.concat({name: study.samples for name, study in sources.items()}, join="inner")
    cohorts, ids = (samples.index.get_level_values(level).astype(str) for level in (0, 1))
    index = pd.Index(unique_ids(cohorts + ":" + ids if ids.has_duplicates else ids), name="sample")
    raw, values = {}, []
    for name, study in sources.items():
        raw[name] = collapse_probes(study.raw.to_numpy(), keys[name], genes)
        logs = collapse_probes(compute_log_matrix(study), keys[name], genes)
        is_constant = np.fmax.reduce(raw[name]) == np.fmin.reduce(raw[name])  # it varies only by size factor
        values.append(standardize_features(np.where(is_constant, 0.0, logs)))
    notes = [f"{len(genes):,} genes are in all cohorts. Each is standardised within each cohort."]
    notes += [f"{name}: {get_public_text(note)}" for name, study in sources.items() for note in study.notes]
    groups = _join_labels(sources, "groups", index)
    if copies := _find_copies(raw, genes, cohorts.to_numpy()):
        groups = groups.groupby(merge_groups(pd.factorize(groups)[0], copies)).transform("first")
        pairs = (f"{index[first]} = {index[second]}" for first, second in copies)
        notes.append(make_sample_note("Samples in two cohorts, which are never trained and tested on", pairs))
    batches, table = _join_labels(sources, "batches", cohorts), items[0].features.set_axis(keys[cohorts[0]])
    combined = Study(
        pd.DataFrame(np.vstack(values), index, genes),
        outcome,
        "none" if groups.is_unique else groups.to_numpy(),
        batches="none" if batches.nunique() == len(items) else batches.to_numpy(),
        covariates=pd.concat([study.covariates for study in items]).set_axis(index),
        cohorts=cohorts.to_numpy(),
        features=table[~table.index.duplicated()].loc[genes].assign(name=genes),
        samples=samples.set_axis(index),
        name=" + ".join(sources),
        notes=notes,
    )
    return combined.replace(sources=sources, source_rows=np.concatenate([np.arange(len(s.X)) for s in items]))


def _name_sources(studies: Mapping[str, Study] | Sequence[Study]) -> dict[str, Study]:
    """The studies by cohort name, if they can be combined."""
    items = list(studies.values() if isinstance(studies, Mapping) else studies)
    if len(items) < 2 or not all(isinstance(study, Study) for study in items):
        raise InputError("combine takes two or more studies, in a dict or a list.")
    names = unique_ids(map(str, studies) if isinstance(studies, Mapping) else (s.name for s in items))
    for name, study in zip(names, items, strict=True):
        if study.cohorts is not None:
            raise InputError(f"{name} already has cohorts. Pass each of them to combine on its own.")
        if unshared := set(study.covariates) ^ set(items[0].covariates):
            raise InputError(
                f"Not all cohorts have the covariates {format_items(unshared)}. Give each the same ones."
            )
        check_cohort_size(name, len(study.X))
    return dict(zip(names, items, strict=True))


def _find_shared_genes(sources: Mapping[str, Study], keys: Mapping[str, np.ndarray]) -> np.ndarray:
    genes = np.array(sorted(set.intersection(*map(set, keys.values())) - {""}), dtype=object)
    if len(genes) < MIN_SHARED_GENES:
        examples = "; ".join(f"{name}: {format_items(s.X.columns[:3])}" for name, s in sources.items())
        raise InputError(
            f"The cohorts share {len(genes)} genes ({examples}). Check their species, or give the genes of "
            "their probes with `annotation=`."
        )
    return genes


def _join_labels(sources: Mapping[str, Study], attribute: str, default: pd.Index) -> pd.Series:
    """The cohorts' subjects or batches, prefixed by the cohort's name; `default` in a cohort without any."""
    parts = [
        pd.Series(None, study.X.index, object) if labels is None else f"{name}:" + labels.astype(str)
        for name, study in sources.items()
        for labels in [getattr(study, attribute)]
    ]
    return pd.concat(parts, ignore_index=True).fillna(pd.Series(default))


def check_cohort_size(name: object, sample_count: int) -> None:
    """Raise `InputError` if a cohort is too small to be standardised."""
    if sample_count < MIN_COHORT_SIZE:
        raise InputError(f"Standardising the genes of {name} needs at least {MIN_COHORT_SIZE} samples.")


def estimate_by_cohort(evaluation: Evaluation, method: MethodKey) -> pd.DataFrame:
    """One row for each cohort: its size, and the metrics of the model that the other cohorts trained."""
    study, predictions, rows = evaluation.study, evaluation.get_predictions(method), []
    cohorts = _get_cohorts(study)
    for name in dict.fromkeys(cohorts[predictions.indices]):
        part = predictions.take(cohorts[predictions.indices] == name)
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
        scores = [np.nan_to_num(standardize_features(part)) for part in (values[members], residuals)]
        correlations.append(
            np.where(np.ptp(residuals, axis=0) > 1e-9, scores[0].T @ scores[1], np.nan) / len(members)
        )
        sizes.append(len(np.unique(groups[members])))
    components = np.abs(np.nansum(np.array(correlations).T * sizes, axis=2)).argmax(axis=0)
    for column, (feature, component) in enumerate(zip(features, components, strict=True)):
        gene = study.features.loc[feature, "symbol"] or feature
        target = {"class": study.classes[component]} if residuals.shape[1] > 1 else {}
        for name, table, size in zip(names, correlations, sizes, strict=True):
            fisher_z = np.arctanh(np.clip(table[column, component], -0.999999, 0.999999))
            half_width = compute_t_quantile(size) / np.sqrt(max(size - 3, 1))
            estimate = np.tanh(fisher_z + half_width * np.array([0, -1, 1]))
            effects = dict(zip(("effect", "effect_low", "effect_high"), estimate, strict=True))
            rows.append({"feature": feature, "gene": gene, **target, "cohort": name, **effects})
    return pd.DataFrame(rows)


def get_gene_keys(study: Study) -> np.ndarray:
    """Each feature's gene. Where most have none, the feature's own name stands for it; otherwise ""."""
    symbols = study.features["symbol"]
    return (get_gene_names(study.features) if np.mean(symbols != "") <= 0.5 else symbols).to_numpy(object)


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
    raw, recipe = study.raw.to_numpy(), study.recipe.make_portable(study.raw.to_numpy())
    if not recipe.changes_values and infer_transform(raw) != "none":
        recipe = Recipe.suited_to(raw)
    return study.X.to_numpy() if recipe == study.recipe else recipe.apply(raw)


def _get_cohorts(study: Study) -> np.ndarray:
    if study.cohorts is None:
        raise InputError("The study has no cohorts. Make one with gs.combine.")
    return study.cohorts.to_numpy()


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


def split_subjects(study: Study) -> tuple[Study, Study]:
    """Two halves of a study that share no subject, with about the same outcomes."""
    subjects = study.get_group_codes()
    is_first = np.isin(subjects, pd.unique(subjects[np.argsort(study.outcome.strata, kind="stable")])[::2])
    return study[is_first], study[~is_first]
