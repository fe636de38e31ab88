"""What to order for an assay, and what could replace each gene of its panel."""

import numpy as np
import pandas as pd

from genesel._utils.arrays import standardize_features
from genesel._utils.frames import get_gene_names
from genesel.pipeline.fitting import FittedPipeline, Pipeline
from genesel.ranking import Selection
from genesel.validation.signatures import evaluate_signatures

POOL_SIZE = 300  # of the best-ranked features
REPEATS = 2
NO_SYMBOL = "no current gene symbol: check what this feature measures before ordering"


def list_substitutes(selection: Selection, count: int) -> pd.DataFrame:
    """For each panel feature, the `count` well-ranked genes outside the panel that correlate most with it."""
    fitted, table = selection.fitted, selection.study.features
    source, data = fitted.preprocessing.preprocessor, fitted.ranking.data
    pool = fitted.ranking.top(min(POOL_SIZE + len(fitted.features), len(table)))
    pool = pool[data.usable[pool] & (source.reference_ranks[pool] > 0)]
    pool = pool[~np.isin(source.gene_codes[pool], source.gene_codes[fitted.features])]
    pool = pool[np.sort(np.unique(source.gene_codes[pool], return_index=True)[1])]
    own, others = (standardize_features(data.take_values(features)) for features in (fitted.features, pool))
    correlations = own.T @ others / len(own)
    best = np.argsort(-np.abs(correlations).round(9), axis=1, kind="stable")[:, :count]
    features, substitutes = fitted.features.repeat(best.shape[1]), pool[best.ravel()]
    names = get_gene_names(table).to_numpy()
    columns = {"feature": table.index[features], "gene": names[features]}
    columns |= {"substitute": table.index[substitutes], "substitute_gene": names[substitutes]}
    return pd.DataFrame(columns).assign(correlation=np.take_along_axis(correlations, best, axis=1).ravel())


def estimate_changes(
    table: pd.DataFrame, selection: Selection, pipeline: Pipeline, seed: int, jobs: int | None
) -> pd.DataFrame:
    """Add the change in the primary metric with each substitute, and with no gene in the feature's stead."""
    ids, panel = selection.study.X.columns, selection.fitted.features
    pairs = zip(*(ids.get_indexer(table[name]) for name in ("feature", "substitute")), strict=True)
    lists = [panel, *(np.where(panel == old, new, panel) for old, new in pairs)]
    lists += [panel[panel != old] for old in panel]
    original, *others = evaluate_signatures(
        pipeline, lists, pipeline.preprocessor.fold_count, REPEATS, seed, jobs
    )
    changes = np.array(others) - original
    omitted = pd.Series(changes[len(table) :], ids[panel])
    table = table.assign(change=changes[: len(table)], change_if_dropped=table["feature"].map(omitted))
    order = np.lexsort((-table["change"].round(9), pd.factorize(table["feature"])[0]))
    return table.iloc[order].reset_index(drop=True)


def tabulate_assay(selection: Selection) -> pd.DataFrame:
    """One row for each gene to measure: the targets, and then the reference genes."""
    substitutes = list_substitutes(selection, 3).groupby("feature")["substitute_gene"].agg(", ".join)
    targets, features = selection.table(), selection.study.features
    directions = targets["direction"].map({1: "higher", -1: "lower"})
    directions += " in " + targets["class"] if "class" in targets else ""
    references = features.iloc[list(_get_references(selection.fitted))]
    table = pd.concat(
        [targets.assign(role="target", direction=directions), references.assign(role="reference")]
    )
    table = table.assign(gene=get_gene_names(table), substitutes=substitutes.reindex(table.index).to_numpy())
    table["note"] = np.where(table["entrez"] == "", NO_SYMBOL, "")
    columns = ["gene", "role", "direction", "feature", "entrez", "description", "substitutes", "note"]
    return table.reset_index().drop_duplicates("gene")[columns].reset_index(drop=True)


def _get_references(fitted: FittedPipeline) -> tuple[int, ...]:
    """A panel of normalised values may do without reference genes, but an assay cannot."""
    return (
        fitted.preprocessing.references.indices
        or fitted.preprocessing.choose_references(is_required=True).indices
    )
