"""Functions that several test modules share."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import genesel as gs
from genesel.readers.source import Source
from genesel.readers.text import find_header, parse_table
from genesel.simulation import simulate_outcome


def mark_exhaustive(*values):
    """Further cases of a long simulation, which `make test-slow` runs and CI omits for its time limit."""
    return [pytest.param(value, marks=pytest.mark.exhaustive) for value in values]


def run_genesel(*arguments, cwd=None):
    command = [sys.executable, "-c", "from genesel.cli import main; main()", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


OUTCOME_KINDS = ["binary", "multiclass", "survival", "continuous"]


def make_study(kind, seed=0, effect=0.0, sample_count=48, gene_count=40, covariate_effect=None, **options):
    """Noise with five markers of an outcome. With `covariate_effect`, ten other genes mirror a covariate."""
    rng = np.random.default_rng(seed)
    X, (latent, age) = rng.normal(size=(sample_count, gene_count)), rng.normal(size=(2, sample_count))
    X[:, :5] += effect * latent[:, None]
    if covariate_effect is not None:
        X[:, 5:15] += 2 * age[:, None]
        latent = (latent + covariate_effect * age) / np.hypot(1, covariate_effect)
        options["covariates"] = pd.DataFrame({"age": 60 + 10 * age})
    return gs.Study(X, simulate_outcome(kind, latent, rng), **options)


def read_cells(path, *, header=True):
    source = Source(path)
    return parse_table(source.name, *find_header(source.name, source.read_lines()), header=header)


CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
