"""Rebuild expressed_genes.txt: the human genes that are abundant in brain and in a blood lineage.

Usage: python data/build_expressed_genes.py. The counts are registered files, and no outcome is read.
"""

from pathlib import Path

import pandas as pd

import genesel as gs
from genesel.datasets import read_r_objects
from genesel.knowledge.genes import resolve

TOP_COUNT = 4000  # genes of each tissue, by their lower quartile of counts per million


def read_counts(file: str, name: str) -> pd.DataFrame:
    experiment = read_r_objects(file)[name]
    assays = experiment.assays.data.listData
    counts = next(iter(assays.values() if isinstance(assays, dict) else assays))
    return pd.DataFrame(counts.to_numpy(), experiment.NAMES).T


def list_abundant_genes(counts: pd.DataFrame) -> set[str]:
    levels = counts.div(counts.sum(axis=1), axis=0).quantile(0.25)
    symbols = resolve(counts.columns)["symbol"].to_numpy()
    return set(levels.groupby(symbols).max().drop("", errors="ignore").nlargest(TOP_COUNT).index)


if __name__ == "__main__":
    tissues = [
        gs.load("sex-pickrell").raw,
        read_counts("cohorts/SE.rda", "SE"),
        read_counts("cohorts/TB_hiv.rda", "TB_hiv"),
    ]
    lymphoblasts, cortex, blood = map(list_abundant_genes, tissues)
    genes = sorted(cortex & (lymphoblasts | blood))
    Path(__file__).with_name("expressed_genes.txt").write_text("\n".join(genes) + "\n", encoding="utf-8")
