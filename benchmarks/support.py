"""Gene sets against camera and GSEApy, and supported genes against IPSS."""

from collections.abc import Iterator
from functools import partial

import gseapy
import numpy as np
from ipss import ipss

import genesel as gs
from benchmarks.differential import time_in_r
from benchmarks.harness import Row, compare, make_timer
from genesel.differential import shrink_effects
from genesel.ranking import select_genes
from genesel.simulation import simulate

SIZE = "100 x 5,000"


def cases() -> Iterator[Row]:
    study, rng = gs.Study(*simulate(100, 5000, seed=13)), np.random.default_rng(0)
    X, y = study.X.to_numpy(), study.outcome.codes
    sets = {f"set{n}": rng.choice(study.X.columns, 50, replace=False).tolist() for n in range(1080)}
    indices = "if (!exists('s')) s <<- lapply(1:1080, function(n) sample(nrow(x), 50))"
    camera = partial(time_in_r, f"{{{indices}; camera(x, s, model.matrix(~y), inter.gene.cor = NA)}}", X, y)
    permuted = partial(
        gseapy.gsea, study.X.T, sets, list(map(str, y)), permutation_type="phenotype", threads=1, outdir=None
    )
    ours = partial(gs.rank_gene_sets, study, sets)
    yield compare("gene sets", SIZE, ours, {"camera": camera})
    yield compare("gene sets, permuted peer", SIZE, ours, {"GSEApy": make_timer(permuted)})

    def fit_supported_genes() -> None:
        select_genes(study, n_genes=None, as_panel=True)
        shrink_effects(gs.differential_expression(study), "log2_fold_change")

    yield compare("supported genes", SIZE, fit_supported_genes, {"IPSS": make_timer(partial(ipss, X, y))})
