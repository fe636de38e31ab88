"""Whole jobs as users wait for them: through the command, through Python and through papermill."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import genesel as gs
from benchmarks.harness import SIZES, Row, make_row, measure_process, measure_seconds, write_table
from genesel._utils.resources import get_bundled_path
from genesel.knowledge import snapshot
from genesel.reporting.theme import to_png
from genesel.simulation import simulate_outcome

COMMAND = ("-c", "from genesel.cli import main; main()")
READ_SCRIPT = """import sys, pandas as pd
from sklearn.feature_selection import SelectKBest
X = pd.read_csv(sys.argv[1], index_col=0).T
y = pd.read_csv(sys.argv[2], index_col=0).loc[X.index, "class"]
"""
SELECT_SCRIPT = READ_SCRIPT + "print(SelectKBest(k=15).fit(X, y).get_feature_names_out())"
PERMUTATION_SCRIPT = f"""{READ_SCRIPT}
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import permutation_test_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
pipeline = make_pipeline(SelectKBest(k=15), StandardScaler(), LogisticRegression())
print(permutation_test_score(pipeline, X.to_numpy(), y.to_numpy(), cv=5, n_permutations=199, n_jobs=2)[2])"""
MAIN_SIZE = "100 x 20,000"
EFFECTS = {"strong": 1.0, "weak": 0.33, "no": 0.0}  # of 40 markers, in SDs of their noise
OUTCOME_OPTIONS = {
    "binary": {"label": "class"},
    "multiclass": {"label": "class"},
    "survival": {"time": "time", "event": "event"},
    "continuous": {"continuous": "value"},
}


def cases() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        yield make_row("import genesel", "", *measure_process("-c", "import genesel"), {})
        yield make_row("genesel --help", "", *measure_process(*COMMAND, "--help"), {})
        for state in ("first use", "unchanged"):
            measured = measure_process(
                *COMMAND, "demo", "--out", directory / "demo", NUMBA_CACHE_DIR=directory / "demo-jit"
            )
            yield make_row(f"genesel demo: {state}", "leukemia38", *measured, {})
        yield from _compare_with_scripts(directory)
        for size in SIZES:
            yield from _measure_jobs(directory, size)


def _write_study(directory: Path, size: str, kind: str, effect: float, seed: int = 0) -> tuple[Path, Path]:
    """Logged values around 8 with unit noise, named by gene symbols, and a sample sheet with a covariate."""
    (sample_count, gene_count), rng = SIZES[size], np.random.default_rng(21)
    latent, ids = rng.normal(size=sample_count), [f"S{index:04}" for index in range(sample_count)]
    matrix, sheet = directory / f"{size} {effect} {seed}.csv", directory / f"{size} {kind}.csv"
    outcome = simulate_outcome(kind, latent, np.random.default_rng(23)).to_frame().set_axis(ids)
    outcome.assign(age=np.random.default_rng(22).integers(40, 80, sample_count)).to_csv(sheet)
    if not matrix.exists():
        values = rng.normal(8, 1, gene_count) + np.random.default_rng(seed).normal(
            size=(sample_count, gene_count)
        )
        values[:, :40] += effect * latent[:, None]
        write_table(
            pd.DataFrame(values.round(4).T, snapshot.load_genes()["symbol"][:gene_count], ids), matrix
        )
    return matrix, sheet


def _compare_with_scripts(directory: Path) -> Iterator[Row]:
    """The commands against bare scripts. On first use nothing is compiled yet."""
    for strength, effect in EFFECTS.items():
        matrix, sheet = _write_study(directory, MAIN_SIZE, "binary", effect)
        reading = (matrix, "--labels", sheet, "--label", "class")
        analyze = partial(gs.analyze, gs.read(matrix, sheet, label="class"))
        one, two = (measure_seconds(partial(analyze, jobs=jobs), time.perf_counter) for jobs in (1, 2))
        yield make_row(
            f"gs.analyze on two cores: {strength} signal", MAIN_SIZE, two, np.nan, {"one core": one}
        )
        for name, options, peer, script in [
            ("select", (), "pandas and SelectKBest", SELECT_SCRIPT),
            ("analyze", ("--out", directory / strength), "permutation_test_score", PERMUTATION_SCRIPT),
        ]:
            run_count = 3 if name == "select" else 1
            run = partial(
                measure_process,
                *COMMAND,
                name,
                *reading,
                *options,
                NUMBA_CACHE_DIR=directory / name / strength,
            )
            first_use, warm = run(), min(run() for _ in range(run_count))
            peer_seconds = min(measure_process("-c", script, matrix, sheet)[0] for _ in range(run_count))
            yield make_row(f"genesel {name}: {strength} signal", MAIN_SIZE, *warm, {peer: peer_seconds})
            yield make_row(f"genesel {name}: {strength} signal, first use", MAIN_SIZE, *first_use, {})


def _measure_jobs(directory: Path, size: str) -> Iterator[Row]:
    """Each outcome and each further feature, warm. Large inputs get the minimum of 19 permutations."""
    permutations = 199 if SIZES[size][0] < 1000 else 19
    for kind, options in OUTCOME_OPTIONS.items():
        matrix, sheet = _write_study(directory, size, kind, EFFECTS["strong"])
        reading = ["--labels", sheet, *(word for key in options for word in (f"--{key}", options[key]))]
        out, study = directory / f"{size} {kind}", gs.read(matrix, sheet, **options)
        analyze = partial(gs.analyze, permutations=permutations)
        calls = {f"gs.analyze: {kind}": partial(analyze, study)}
        commands = {
            f"analyze: {kind}": ["analyze", matrix, *reading, "--permutations", permutations, "--out", out]
        }
        if kind == "binary":
            cohorts = {name: study[np.arange(len(study.X)) % 2 == index] for index, name in enumerate("ab")}
            calls |= {
                "gs.analyze: covariate": partial(analyze, study.replace(covariates=study.samples[["age"]])),
                "gs.analyze: pairs": partial(
                    analyze, study.replace(groups=study.y.groupby(study.y).cumcount())
                ),
                "gs.analyze: batches": partial(
                    analyze, study.replace(batches=study.samples["age"].astype(int) % 4)
                ),
                "gs.analyze: signature": partial(analyze, study, genes=study.X.columns[:15]),
                "gs.combine and evaluate": lambda cohorts=cohorts: gs.evaluate(gs.combine(cohorts)),
                "gs.differential_expression": partial(gs.differential_expression, study),
                "gs.rank_gene_sets": partial(gs.rank_gene_sets, study),
                "study.plot and plot_gene": lambda study=study: [
                    to_png(figure) for figure in (study.plot(), study.plot_gene("TP53"))
                ],
            }
            commands |= {
                "select": ["select", matrix, *reading],
                "predict": ["predict", out / "panel.json", matrix],
                "recalibrate": ["recalibrate", out / "panel.json", matrix, *reading, "--out", f"{out}.json"],
            }
            if permutations == 199:
                other = _write_study(directory, size, kind, EFFECTS["strong"], seed=1)[0]
                commands["validate"] = [
                    "validate",
                    out / "panel.json",
                    other,
                    *reading,
                    "--out",
                    f"{out} other",
                ]
                parameters = options | {
                    "expression": matrix,
                    "labels": sheet,
                    "output_directory": f"{out} plain",
                }
                words = [word for item in parameters.items() for word in ("-p", *item)]
                notebooks = (get_bundled_path("notebooks/analyze.ipynb"), directory / "executed.ipynb")
                yield make_row(
                    "papermill analyze.ipynb",
                    size,
                    *measure_process("-m", "papermill", *notebooks, *words),
                    {},
                )
        for case, call in calls.items():
            started = time.perf_counter()
            call()
            yield make_row(case, size, time.perf_counter() - started, np.nan, {})
        for case, arguments in commands.items():
            yield make_row(f"genesel {case}", size, *measure_process(*COMMAND, *arguments), {})
