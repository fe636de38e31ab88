"""Kernels give the same results in numpy as when compiled."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import genesel as gs
from genesel._utils import jit
from genesel.ranking import select_genes
from genesel.simulation import simulate_outcome


@pytest.mark.parametrize("method", ["stable", "univariate"])
@pytest.mark.parametrize("kind", ["binary", "multiclass", "survival", "continuous"])
@pytest.mark.parametrize("has_covariate", [False, True])
def test_deferred_compilation_changes_no_bit(kind, method, has_covariate, monkeypatch):
    rng = np.random.default_rng(3)
    latent, X = rng.normal(size=61), rng.normal(8, 1, (61, 700))
    X[:, :10] += latent[:, None]
    X[:, 10:20] = 0.1
    outcome = simulate_outcome(kind, latent, rng)
    covariates = pd.DataFrame({"age": rng.normal(size=61)}) if has_covariate else None
    study = gs.Study(X, outcome.codes if outcome.classes else outcome, covariates=covariates)
    expected = select_genes(study, method).table(700)
    monkeypatch.setattr(jit, "INTERPRETED_SECONDS", 60.0)
    monkeypatch.setattr(
        jit._LazyKernel, "dispatcher", property(lambda _: pytest.fail("A kernel was compiled."))
    )
    with jit.defer_compilation():
        pd.testing.assert_frame_equal(select_genes(study, method).table(700), expected, check_exact=True)


def test_select_command_does_not_load_numba():
    script = (
        "import sys; from genesel.cli import app; app(['select', 'leukemia38'], standalone_mode=False);"
        "print('numba' in sys.modules)"
    )
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert (len(lines), lines[-1]) == (17, "False")


def test_a_truncated_cache_is_rebuilt(tmp_path):
    (tmp_path / "script.py").write_text(
        "from genesel._utils.jit import kernel\n@kernel\ndef add(a, b):\n    return a + b\nprint(add(1, 2))"
    )
    command, environment = (
        [sys.executable, tmp_path / "script.py"],
        os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
    )
    subprocess.run(command, env=environment, check=True)
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    assert subprocess.check_output(command, env=environment) == b"3\n"
