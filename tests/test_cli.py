"""The commands, run as users run them."""

import inspect
import io
import json
import os
import shlex
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
import typer
from helpers import run_genesel

import genesel as gs
from genesel import cli
from genesel.runner import batch
from genesel.runner.notebook import read_notebook
from genesel.simulation import simulate

NAME_PATTERNS = ("=1+{}", "<b>{}</b>", "肿瘤{}")


def parse_table(text):
    return pd.read_csv(io.StringIO(text), sep="\t", index_col=0, keep_default_na=False)


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """Counts with feature names that look like formulas or markup, and a sample sheet in another order."""
    directory = tmp_path_factory.mktemp("cli")
    X, y = simulate(60, 600, markers=12, shift=3, scale_spread=0, factor_strength=0.3)
    X = np.exp((X - X.mean()) / 2 + 6).round().rename(index="S{:02}".format)
    X.columns = [pattern.format(number) for number in range(200) for pattern in NAME_PATTERNS]
    X[:48].T.to_csv(directory / "expr.csv")
    X[48:].T.to_csv(directory / "new.csv")
    sheet = pd.DataFrame(
        {"status": np.where(y, "tumour", "normal"), "lane": np.arange(60) // 12 % 2}, X.index
    )
    sheet.assign(age=40 + 4 * y.to_numpy() + np.arange(60) % 9)[::-1].to_csv(directory / "samples.csv")
    return directory


@pytest.fixture(scope="module")
def directory(input_directory):
    """The input directory with a finished analysis."""
    directory = input_directory
    options = ["--labels", "samples.csv", "--label", "status", "--batch", "lane", "-n", 12]
    process = run_genesel("analyze", "expr.csv", *options, "--out", "report", cwd=directory)
    assert process.returncode == 0, process.stderr
    (directory / "printed").write_text(process.stderr + process.stdout)
    (directory / "selected").write_text(run_genesel("select", "expr.csv", *options, cwd=directory).stdout)
    return directory


@pytest.mark.slow
def test_analyze_prints_the_study_and_its_verdict(directory):
    printed = (directory / "printed").read_text()
    for text in (
        "Samples: 48",
        "Features: 600",
        "tumour (24, positive)",
        "read counts",
        "There is a signal",
        "within batches",
        "with age",
        "--positive",
    ):
        assert text in printed


@pytest.mark.slow
def test_analyze_writes_a_report_in_which_names_stay_text(directory):
    genes, page = (
        parse_table((directory / "report/genes.tsv").read_text()),
        (directory / "report/index.html").read_text(),
    )
    assert {"'=1+0", "<b>0</b>"} <= set(genes.index[genes["in_panel"]])
    assert "&lt;b&gt;0&lt;/b&gt;" in page
    assert "<b>0</b>" not in page
    assert str(directory) not in page
    methods = parse_table((directory / "report/summary.tsv").read_text())["balanced_accuracy"]
    assert methods["stable"] > 0.95 > 0.8 > methods["random"]
    assert {
        "univariate",
        "mrmr",
        "lasso",
        "svm-rfe-stepped",
        "best single gene",
        "selected on all samples",
    } < set(methods.index)


@pytest.mark.slow
def test_select_prints_the_panels_genes(directory):
    saved = [gene["feature"] for gene in json.loads((directory / "report/panel.json").read_text())["genes"]]
    assert [name.lstrip("'") for name in parse_table((directory / "selected").read_text()).index] == saved


@pytest.mark.slow
def test_predict_calls_new_samples(directory):
    calls = parse_table(run_genesel("predict", "report/panel.json", "new.csv", cwd=directory).stdout)["call"]
    assert calls.to_dict() == pd.read_csv(directory / "samples.csv", index_col=0)["status"][:12].to_dict()


def test_analyze_keeps_files_that_it_did_not_write(input_directory, tmp_path):
    (tmp_path / "genes.tsv").write_text("mine")
    process = run_genesel(
        "analyze",
        "expr.csv",
        "--labels",
        "samples.csv",
        "--label",
        "status",
        "--out",
        tmp_path,
        cwd=input_directory,
    )
    assert process.returncode == 1
    assert "genes.tsv" in process.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("select expr.csv", "--label"),
        ("select absent.csv --label x", "absent.csv: file not found"),
        ("select expr.csv --method ttest", "Unknown method 'ttest'"),
        ("select leukemia38 --label status", "--label applies only to an expression file"),
        ("select expr.csv new.csv", "expr.csv is not a dataset file"),
        ("select expr.csv -n 0", "-n takes a number"),
        ("predict samples.csv new.csv", "not a panel"),
        ("analyze expr.csv --labels samples.csv --label stat --out failed", "status"),
    ],
)
def test_invalid_input_gets_a_message_and_no_traceback(arguments, message, input_directory):
    process = run_genesel(*arguments.split(), cwd=input_directory)
    assert (process.returncode, process.stdout) == (1, "")
    assert message in process.stderr
    assert "Traceback" not in process.stderr


def test_help_and_import_load_no_heavy_library():
    code = "import sys, genesel.cli as c; c.app(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "analyze" in loaded
    assert not {"numpy", "pandas", "sklearn", "numba", "matplotlib", "papermill"} & set(loaded)


def test_works_where_compiled_code_cannot_be_cached():
    code = "import genesel as gs; print(gs.selector('snr').fit([[1, 0], [1, 5]], [0, 1]).ranking_)"
    # This leaves numba one cache directory, which is not writable.
    environment = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": f"{os.devnull}/cache",
    }
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment, text=True)
        == "[2 1]\n"
    )


def test_every_argument_of_read_is_an_option_and_a_notebook_parameter():
    _, *arguments = inspect.signature(gs.read).parameters
    commands = typer.main.get_command(cli.app).commands
    for name in ("analyze", "select", "validate"):
        assert set(arguments) <= {parameter.name for parameter in commands[name].params}
    for command, notebook in (("analyze", "analyze"), ("validate", "external")):
        names = {parameter.name for parameter in commands[command].params} - {"out", "notebook"}
        assert names <= read_notebook(notebook).defaults.keys()


def test_repeated_options_all_reach_the_notebook_and_the_page_command(monkeypatch):
    calls = []
    monkeypatch.setattr(batch, "run_notebook", lambda *a, **k: calls.append((a, k)) or ("page", "finding"))
    arguments = ["analyze", "a.yml", "b c.yml", "-n", "auto", "--covariate", "age", "--covariate", "sex"]
    arguments += ["--batch", "lane", "--batch", "site", "--mygene", "--include", "TP53", "--jobs", "1"]
    cli.app([*arguments, "--out", "o"], standalone_mode=False)
    (((_, parameters, _), options),) = calls
    assert (
        parameters.items() >= {"expression": ["a.yml", "b c.yml"], "n_genes": "auto", "mygene": True}.items()
    )
    assert [parameters[name] for name in ("covariates", "batch", "include")] == [
        ["age", "sex"],
        ["lane", "site"],
        ["TP53"],
    ]
    cli.app(shlex.split(options["command"])[1:], standalone_mode=False)
    assert calls[1][0][1] == parameters | {"jobs": None}


@pytest.mark.slow
def test_select_obeys_gene_constraints_and_writes_utf_8(directory, monkeypatch):
    (directory / "candidates.txt").write_text("肿瘤0\n<b>0</b>\n肿瘤100", "utf-8")
    (directory / "my.yml").write_text("version: 1\npath: expr.csv\nlabels: samples.csv\nlabel: status")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    options = ["--candidates", "candidates.txt", "--exclude", "<b>0</b>", "--include", "肿瘤150", "-n", 2]
    process = run_genesel("select", "my.yml", *options, cwd=directory)
    assert set(parse_table(process.stdout).index) == {"肿瘤0", "肿瘤150"}, process.stderr


@pytest.mark.slow
def test_validate_writes_a_report_of_an_independent_cohort(directory):
    options = ["--labels", "samples.csv", "--label", "status", "--out", "validation"]
    process = run_genesel("validate", "report/panel.json", "new.csv", *options, cwd=directory)
    assert process.returncode == 0, process.stderr
    assert len(parse_table((directory / "validation/predictions.tsv").read_text())) == 12
    assert "genesel validate report/panel.json new.csv" in (directory / "validation/index.html").read_text()


@pytest.mark.slow
def test_a_damaged_panel_ends_with_one_line(directory):
    text = (directory / "report/panel.json").read_text()
    (directory / "truncated.json").write_text(text[: len(text) // 2])
    (directory / "edited.json").write_text(text.replace('"weight', '"wieght', 1))
    for name in ("truncated.json", "edited.json"):
        process = run_genesel("predict", name, "new.csv", cwd=directory)
        assert (process.returncode, process.stderr.count("\n")) == (1, 1), process.stderr
        assert name in process.stderr


def test_a_failed_allocation_ends_with_one_line(monkeypatch, capsys):
    monkeypatch.setattr(batch, "run_notebook", lambda *_, **__: np.empty(2**60, "u1"))
    monkeypatch.setattr(sys, "argv", ["genesel", "analyze", "expr.csv", "--out", "o"])
    with pytest.raises(SystemExit, match="1"):
        cli.main()
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("genesel: out of memory (Unable to allocate")


@pytest.mark.slow
def test_progress_reaches_stderr_and_ctrl_c_ends_with_one_line(tmp_path, monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    code = (
        "import signal, genesel.cli as c; signal.signal(signal.SIGINT, signal.default_int_handler); c.main()"
    )
    arguments = ["analyze", "leukemia38", "--permutations", "99999", "--jobs", "1", "--out", "o"]
    with subprocess.Popen(
        [sys.executable, "-c", code, *arguments], cwd=tmp_path, stderr=subprocess.PIPE
    ) as process:
        output = b""
        while b"% |" not in output and (chunk := process.stderr.read1()):
            output += chunk
        kernels = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        remaining_output = process.stderr.read().decode()
    assert b"% |" in output
    assert (process.returncode, remaining_output.splitlines()[-1]) == (130, "genesel: interrupted.")
    assert "Traceback" not in remaining_output
    assert kernels and not psutil.wait_procs(kernels, timeout=5)[1]
    assert not list(tmp_path.iterdir())
