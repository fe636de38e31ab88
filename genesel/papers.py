"""What several notebooks need of the two papers: their published tables, and their methods' settings."""

from functools import partial

import numpy as np
import pandas as pd

from genesel._utils.arrays import compute_ratio
from genesel._utils.resources import get_bundled_path
from genesel.knowledge.genes import resolve
from genesel.methods import CHEN, DEFAULT_GENE_COUNT, MOHAMMADI, variant
from genesel.selection.training import TrainingData
from genesel.study import Study
from genesel.validation.evaluation import Evaluation, evaluate

FRAMEWORK = "fisher-rg-svm-rfe"  # Mohammadi's M10


def read_published(name: str, dataset: str | None = None) -> pd.DataFrame:
    """Read a published table, or its rows for one data set: none for a dataset file.

    `leukemia38` gets the rows of `leukemia`, of which it is a subset.
    """
    rows = pd.read_csv(get_bundled_path(f"data/published/{name}.tsv"), sep="\t")
    text_columns = rows.select_dtypes(exclude="number").columns
    rows[text_columns] = rows[text_columns].fillna("")
    if dataset is None:
        return rows
    return rows[rows["dataset"] == {"leukemia38": "leukemia"}.get(dataset, dataset)].reset_index(drop=True)


def compute_t_with_variances(data: TrainingData) -> np.ndarray:
    """Welch's t with each class's variance substituted for its SD."""
    sizes, _, variances, difference = data.moments
    return compute_ratio(np.abs(difference), np.sqrt((1 / sizes) @ variances**2))


def compute_lsd_with_variances(data: TrainingData) -> np.ndarray:
    """Fisher's criterion with the same substitution."""
    _, _, variances, difference = data.moments
    return compute_ratio(difference**2, variances[0] ** 2 + variances[1] ** 2)


# Chen's methods, and the variants that give the printed gene lists. Those are inferred from the lists.
CHEN_METHODS = {name: name for name in CHEN} | {
    "t-test (as printed)": variant("t-test", statistic=compute_t_with_variances),
    "lsd (as printed)": variant("lsd", statistic=compute_lsd_with_variances),
    "mdmr (as printed)": variant("mdmr", direction="up"),
}


def load_chen_lists(dataset: str, features: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each method's published genes, as a feature table with their `probe`. Empty for other data sets."""
    return {
        str(method): _resolve_published(rows, features).assign(probe=rows["probe"].to_numpy())
        for method, rows in read_published("chen_genes", dataset).groupby("method")
    }


def _resolve_published(published: pd.DataFrame, features: pd.DataFrame) -> pd.DataFrame:
    """The feature table of a paper's list. A symbol that no longer resolves takes the gene of its probe."""
    probe_symbols = dict(zip(features["name"], features["symbol"], strict=True))
    unresolved = published[(resolve(published["symbol"], species="human")["symbol"] == "").to_numpy()]
    genes = dict(zip(unresolved["symbol"], unresolved["probe"].map(probe_symbols), strict=True))
    return resolve(published["symbol"], annotation=genes, species="human")


def create_evaluator(study: Study, dataset: str, folds: int, repeats: int, seed: int) -> partial[Evaluation]:
    """Return `gs.evaluate` with the paper's linear SVM, and at most one fold for each subject.

    Patients are ignored on the paper's own data sets, as in the paper. On all others they stay in one fold.
    """
    grouped = read_published("mohammadi_methods", dataset).empty
    folds = min(folds, len(set(study.get_group_codes(grouped=grouped))))
    return partial(evaluate, folds=folds, repeats=repeats, classifier="svm", grouped=grouped, seed=seed)


def get_gene_counts(dataset: str) -> dict[str, int]:
    """Return the gene count of each selecting method: that of Table 4, or else `DEFAULT_GENE_COUNT`."""
    counts = read_published("mohammadi_methods", dataset).set_index("method")["n_genes"]
    return {name: int(counts.get(name, DEFAULT_GENE_COUNT)) for name in MOHAMMADI[1:]}
