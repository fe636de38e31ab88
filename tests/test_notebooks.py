"""Every source notebook runs, and gives the committed tables again."""

import ast
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import papermill
import pytest
from notebook_tools import read_files, write_plan

import genesel as gs
from genesel.runner import batch
from genesel.runner.notebook import read_notebook

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
SMALL_PARAMETERS = {
    "repeats": 1,
    "folds": 3,
    "simulations": 1,
    "rfgs_runs": 2,
    "draws": 200,
    "permutations": 19,
    "thresholds": [0.5, 0.8],
    "jobs": 1,
    "network": "edges.tsv",
    "known": ["ZYX", "CST3", "TCF3", "MPO"],
}
PAPER_NOTEBOOKS = ("chen-", "mohammadi-", "selection-bias")


@pytest.fixture
def dataset_file(tmp_path, monkeypatch):
    """A dataset file of 38 samples x 120 genes with missing values, in the current directory."""
    monkeypatch.chdir(tmp_path)
    study = gs.load("leukemia38")
    values = study.raw.set_axis(study.features["symbol"], axis=1).T.drop("").groupby(level=0).first()
    genes = values.index[:116].union(SMALL_PARAMETERS["known"])
    values = values.loc[genes]
    values.mask(np.random.default_rng(0).random(values.shape) < 0.01).to_csv("expr.csv")
    study.y.map({0: "normal", 1: "tumour"}).to_csv("samples.csv")
    pd.DataFrame({"gene1": genes, "gene2": np.roll(genes, 7)}).to_csv("edges.tsv", sep="\t", index=False)
    Path("my.yml").write_text("version: 1\npath: expr.csv\nlabels: samples.csv\n")
    return "my.yml"


def get_small_parameters(path, dataset):
    parameters = SMALL_PARAMETERS | {"dataset": dataset, "datasets": [dataset]}
    return {name: parameters[name] for name in parameters.keys() & read_notebook(path.stem).defaults}


def run_papermill(path, parameters):
    parameters = parameters | {"output_directory": "results"}
    papermill.execute_notebook(path, "out.ipynb", parameters, progress_bar=False)
    return read_files(Path("results"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_stripped_and_papermill_knows_every_parameter(path):
    assert not any(cell.get("outputs") for cell in json.loads(path.read_text())["cells"])
    parameters = papermill.inspect_notebook(path)
    assert "output_directory" in parameters
    assert parameters.keys() == read_notebook(path.stem).defaults.keys()
    assert [name for name, details in parameters.items() if details["inferred_type_name"] == "None"] == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_imports_only_public_names(path):
    cells = [cell for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]
    for node in ast.walk(ast.parse("\n".join("".join(cell["source"]) for cell in cells))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("genesel"):
            assert not re.search(r"\._", ".".join([node.module, *(alias.name for alias in node.names)]))


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_under_plain_papermill_on_a_dataset_file(path, dataset_file):
    files = run_papermill(path, get_small_parameters(path, dataset_file))
    record = json.loads(files["report.json"])
    assert record["finding"]
    assert {record["cover"], record["cover"].replace(".png", ".svg")} <= files.keys()
    if path.stem.startswith(PAPER_NOTEBOOKS):
        assert [name for name, text in files.items() if b"published" in text + name.encode()] == []


@pytest.mark.slow
@pytest.mark.parametrize("dataset", ["srbct", "dlbcl-survival", "riboflavin"])
@pytest.mark.real_data
def test_the_data_notebook_takes_any_outcome(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = run_papermill(ROOT / "notebooks/data.ipynb", {"dataset": dataset})
    assert gs.load(dataset).outcome.describe() in json.loads(files["report.json"])["finding"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["chen-genes", "analyze"])
def test_plain_papermill_and_a_plan_write_the_same_files(name, dataset_file):
    path = ROOT / f"notebooks/{name}.ipynb"
    parameters = get_small_parameters(path, dataset_file)
    batch.run_plan(write_plan(Path("plan.yml"), {"notebook": name, "parameters": parameters}), out="o")
    expected, files = read_files(Path("o", name, "my")), run_papermill(path, parameters)
    assert expected.keys() - files.keys() == {"index.html", path.name}
    assert {name for name in files if files[name] != expected[name]} == {"report.json"}


@pytest.mark.slow
def test_two_runs_give_the_same_bytes(tmp_path):
    for out in ("first", "second"):
        batch.run_plan(ROOT / "notebooks/demo.yml", only="mohammadi-markers", out=tmp_path / out)
    assert read_files(tmp_path / "first") == read_files(tmp_path / "second")


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize(
    "report", ["chen-genes/leukemia", "mohammadi-markers/colon", "relevance/colon", "external/prostate"]
)
def test_committed_tables_are_regenerated(report, tmp_path):
    batch.run_plan(only=report, out=tmp_path)
    committed = ROOT / "reports" / report
    assert list(committed.glob("*.tsv"))
    for path in committed.glob("*.tsv"):
        regenerated = tmp_path / report / path.name
        pd.testing.assert_frame_equal(
            pd.read_csv(regenerated, sep="\t"), pd.read_csv(path, sep="\t"), rtol=2e-3
        )
    for path in committed.glob("*.genes.txt"):
        assert (tmp_path / report / path.name).read_text() == path.read_text()


def test_committed_reports_are_small_and_name_no_machine():
    files = [
        path
        for path in (ROOT / "reports").rglob("*")
        if path.is_file() and path.suffix not in (".html", ".svg")
    ]
    assert 0 < sum(path.stat().st_size for path in files) < 15e6
    texts = {path: path.read_text() for path in files if path.suffix not in (".png", ".gz")}
    assert [
        path
        for path, text in texts.items()
        if any(
            f'"{directory}' in text or f" {directory}" in text
            for directory in ("/tmp/", "/home/", "/root/", str(ROOT))
        )
    ] == []
