"""A competitive test of gene sets that allows for the correlation between genes.

A set's statistic is the mean z-score of its genes less that of the other genes. That is linear in the
outcome, so its sampling variance follows from one score for each sample, whatever the genes' correlations.
The variance of the genes' true effects is added, so that a set must stand out from other associated genes.
"""

import numpy as np
import pandas as pd
from scipy import sparse, special

from genesel._utils.arrays import adjust_p_values, center_blocks, compute_means, fill_missing, get_row_blocks
from genesel._utils.errors import InputError, check_integer
from genesel._utils.frames import get_gene_names
from genesel.differential.linear import Design, build_design
from genesel.differential.log_values import compute_log2_values
from genesel.differential.set_collections import GeneSets, load_collection
from genesel.outcomes import Outcome
from genesel.study import Study

MAX_DEVIATION = 3  # in SDs; an extreme sample would make a set's score too skewed for a t-test
MIN_OVERLAP = 0.5  # of the smaller of two sets that count as one finding
MIN_COLLAPSED_COUNT = 100  # the best sets are collapsed even if they are not significant
LEADING_COUNT = 8


def rank_gene_sets(study: Study, sets: GeneSets = "go", *, min_size: int = 5) -> pd.DataFrame:
    """Test whether each set's genes are more associated with the outcome, in one direction, than the others.

    The test is within the study's subjects, batches and covariates, like `differential_expression`.
    A gene counts once, by its most expressed feature.

    Parameters
    ----------
    study : Study
    sets : str, path or dict
        "go" (biological processes, bundled), "hallmark", "reactome" or "wikipathways" (downloaded once),
        a GMT file, or lists of genes by name. Human sets apply to mouse and rat through orthologs.
    min_size : int
        Sets with fewer measured genes are left out.

    Returns
    -------
    DataFrame
        By set, in ascending p-value: size, direction, statistic (t), p_value, fdr and leading_genes.
        "up" is higher in the positive class, with the value or with the risk; with more classes, in the one
        named by `class`. `redundant_with` names a better set of that direction that shares half of the
        genes of the smaller one; it is filled for the significant sets and the best 100.

    Examples
    --------
    >>> from genesel.datasets import load
    >>> rank_gene_sets(load("leukemia38"), {"myeloid": ["MPO", "ELANE", "CST3", "CFD", "PRTN3"]}).direction
    set
    myeloid    up
    Name: direction, dtype: str
    """
    if not isinstance(study, Study):
        raise InputError("rank_gene_sets takes a Study, such as gs.read(...) or gs.Study(X, y).")
    check_integer("min_size", min_size, 2)
    design = build_design(study)
    values, columns, features = _select_genes(study, design)
    names, members, source, release = load_collection(sets, features)
    sizes = np.diff(members.indptr)
    tested = np.flatnonzero((sizes >= min_size) & (sizes < len(features) - 1))
    if not len(tested):
        raise InputError(
            f"No set of {source} has {min_size} of the study's genes. Check that the features have genes "
            "(`annotation=`), and that the sets are of their species."
        )
    members, contrasts = members[tested], _build_contrasts(study.outcome, design)
    profiles = _standardize_genes(values, columns, design)
    df = len(design.blocks) - design.blocks.max() - 1 - design.nuisance.shape[1]
    z_scores = np.sqrt(df) * (profiles @ contrasts.astype(np.float32)).astype(float)
    statistics = _compute_statistics(members, profiles, contrasts, z_scores, df)
    best = np.abs(statistics).argmax(axis=1)
    statistic = statistics[np.arange(len(best)), best]
    p_values = np.minimum(2 * contrasts.shape[1] * special.stdtr(df - 1, -np.abs(statistic)), 1)
    table = pd.DataFrame({"size": sizes[tested]}, pd.Index(names, name="set")[tested])
    if contrasts.shape[1] > 1:
        table["class"] = np.array(study.classes)[best]
    table = table.assign(
        direction=np.where(statistic > 0, "up", "down"),
        statistic=statistic,
        p_value=p_values,
        fdr=adjust_p_values(p_values),
        leading_genes=_list_leading_genes(members, z_scores, best, statistic, get_gene_names(features)),
    )
    order = np.argsort(-np.abs(statistic), kind="stable")
    table = table.iloc[order]
    table["redundant_with"] = _collapse_sets(table, members[order], ((best + 1) * np.sign(statistic))[order])
    table.attrs |= {"source": source, "release": release}
    return table


def _select_genes(study: Study, design: Design) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """The log2 values by row of the design, each gene's most expressed column, and its feature."""
    values, indices = compute_log2_values(study, [])
    values, features = design.average_rows(values), study.features.iloc[indices]
    columns = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
    columns = columns[np.argsort(-compute_means(values)[columns], kind="stable")]
    columns = columns[~get_gene_names(features).iloc[columns].duplicated().to_numpy()]
    return values, np.sort(columns), features.iloc[np.sort(columns)]


def _standardize_genes(values: np.ndarray, columns: np.ndarray, design: Design) -> np.ndarray:
    """Genes x rows of the design, adjusted and of length 1. A missing value counts as the mean."""
    profiles, rows = np.empty((len(columns), len(values)), dtype=np.float32), np.arange(len(values))

    def adjust_columns(part: np.ndarray) -> np.ndarray:
        part = center_blocks(part, rows, design.blocks) if design.blocks.any() else part - part.mean(axis=0)
        if design.nuisance.size:
            part -= design.nuisance @ (design.nuisance.T @ part)
        part /= np.sqrt(np.einsum("ij,ij->j", part, part)).clip(1e-6)
        return part

    limit = MAX_DEVIATION / np.sqrt(len(rows))
    for block in get_row_blocks(profiles):
        part = adjust_columns(fill_missing(values.take(columns[block], axis=1)))
        profiles[block] = adjust_columns(part.clip(-limit, limit)).T
    return profiles


def _build_contrasts(outcome: Outcome, design: Design) -> np.ndarray:
    """Rows of the design x the outcome's components, adjusted and of length 1."""
    first_samples = design.weights.indices[design.weights.indptr[:-1]]
    columns = outcome.take(first_samples).compute_residuals(design.nuisance, design.blocks)
    return columns / np.linalg.norm(columns, axis=0).clip(1e-12)


def _compute_statistics(
    members: sparse.csr_array, profiles: np.ndarray, contrasts: np.ndarray, z_scores: np.ndarray, df: int
) -> np.ndarray:
    """Sets x components of t statistics, with `df` - 1 degrees of freedom."""
    sizes, sums = np.diff(members.indptr)[:, None], members.astype(np.float32) @ profiles
    weights = 1 / sizes + 1 / (len(profiles) - sizes)
    sums -= (sizes * profiles.mean(axis=0, dtype=float)).astype(np.float32)
    differences = (sums @ contrasts.astype(np.float32)) * weights
    squares = np.einsum("ij,ij->i", sums, sums)[:, None] * weights**2
    sampling_variances = np.maximum(squares - differences**2, 1e-12) / (df - 1)
    effect_variances = np.maximum(z_scores.var(axis=0) - 1, 0) / df
    return differences / np.sqrt(sampling_variances + weights * effect_variances)


def _list_leading_genes(
    members: sparse.csr_array, z_scores: np.ndarray, best: np.ndarray, statistic: np.ndarray, genes: pd.Series
) -> list[str]:
    """Each set's genes with the largest z-scores in its direction."""
    rows = np.repeat(np.arange(len(best)), np.diff(members.indptr))
    scores = z_scores[members.indices, best[rows]] * np.sign(statistic[rows])
    order = np.argsort(rows * (np.ptp(scores) + 1) - scores)
    names = genes.to_numpy(dtype=object)[members.indices[order]].tolist()
    counts = np.bincount(rows, scores > 0).astype(int).clip(max=LEADING_COUNT)
    return [
        ", ".join(names[start : start + count]) for start, count in zip(members.indptr, counts, strict=False)
    ]


def _collapse_sets(table: pd.DataFrame, members: sparse.csr_array, directions: np.ndarray) -> np.ndarray:
    """For each set in order, the name of the first representative set that it overlaps, or ""."""
    count = min(max(np.sum(table["fdr"] < 0.05), MIN_COLLAPSED_COUNT), len(table))
    members = members[:count].astype(np.float32)
    sizes = table["size"].to_numpy()[:count]
    directions = directions[:count]
    shared, representatives = (members @ members.T).toarray(), np.full(len(table), -1)
    for index in range(count):
        if representatives[index] < 0:
            is_similar = shared[index] >= MIN_OVERLAP * np.minimum(sizes, sizes[index])
            is_similar &= (directions == directions[index]) & (np.arange(count) > index)
            representatives[:count][is_similar & (representatives[:count] < 0)] = index
    return np.append(table.index, "")[representatives]
