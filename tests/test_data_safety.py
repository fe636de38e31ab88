"""No run deletes its input or another report, and no page or request discloses what it should not."""

import base64
import errno
import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import papermill
import pytest
from helpers import run_genesel
from notebook_tools import read_files

import genesel as gs
from genesel._utils.resources import get_bundled_path
from genesel.biology.annotation import annotate
from genesel.biology.enrichment import compute_enrichment
from genesel.reporting import store
from genesel.runner import batch, kernel
from genesel.simulation import simulate

READ = ("expr.csv", "--labels", "samples.csv", "--label", "status")


@pytest.fixture(scope="module")
def analyzed(tmp_path_factory):
    """A report of a study with inferred subjects, a duplicate, an unlabelled sample and an unused column."""
    directory = tmp_path_factory.mktemp("analyzed")
    X, y = simulate(48, 120, markers=10, shift=2.5)
    X.index = [f"ZQX{number // 2:03}_{'ab'[number % 2]}" for number in range(48)]
    X += np.repeat(np.random.default_rng(0).normal(size=(24, 120)), 2, axis=0)
    X.iloc[4] = X.iloc[2]
    X.T.to_csv(directory / "expr.csv")
    sheet = pd.DataFrame({"status": np.array(["control", "case"])[y], "hiv_status": "seronegative"}, X.index)
    sheet.iloc[0], sheet.iloc[7, 1] = ["", "seronegative"], "seropositive"
    sheet.rename_axis("sample").to_csv(directory / "samples.csv")
    result = run_genesel("analyze", *READ, "--permutations", 19, "--out", "report", cwd=directory)
    assert result.returncode == 0, result.stderr
    return directory


def read_page_with_downloads(path):
    page = path.read_text()
    contents = map(base64.b64decode, re.findall(r"application/octet-stream;base64,([^\"]*)", page))
    contents = (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data for data in contents)
    return re.sub(r"base64,[^\"]*", "", page) + "".join(data.decode() for data in contents)


def test_pages_hold_no_sample_id_and_no_count_of_an_unused_column(analyzed):
    result = run_genesel("validate", "report/panel.json", *READ, "--out", "validation", cwd=analyzed)
    assert result.returncode == 0, result.stderr
    for name, table in (("report", "samples.tsv"), ("validation", "predictions.tsv")):
        text = read_page_with_downloads(analyzed / name / "index.html")
        assert "g00000" in text
        assert "ZQX" not in text and "seropositive" not in text
        assert "ZQX001_a" in (analyzed / name / table).read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("validate", "report/panel.json", *READ), "a report of 'analyze'"),
        (("analyze", *READ, "--genes", "report/panel.genes.txt"), "panel.genes.txt, which this run reads"),
    ],
)
def test_a_command_keeps_its_input_and_another_notebooks_report(analyzed, arguments, message):
    before = read_files(analyzed / "report")
    result = run_genesel(*arguments, "--out", "report", cwd=analyzed)
    assert result.returncode == 1 and message in result.stderr
    assert read_files(analyzed / "report") == before


def test_papermill_keeps_another_notebooks_report(analyzed):
    before = read_files(analyzed / "report")
    with pytest.raises(papermill.PapermillExecutionError, match="a report of 'analyze'"):
        parameters = {"output_directory": str(analyzed / "report")}
        papermill.execute_notebook(get_bundled_path("notebooks/external.ipynb"), None, parameters)
    assert read_files(analyzed / "report") == before


@pytest.fixture
def old_report(tmp_path):
    files = {"panel.json": b"old", "sizes.tsv": b"old", "analyze.ipynb": b"{}"}
    store.publish(tmp_path / "report", files, {"notebook": "analyze.ipynb"})
    (tmp_path / "report/index.html").write_text(f"<!-- {store.GENERATOR_MARK} --> There is a signal")
    return tmp_path / "report"


def test_a_page_never_outlives_its_files(old_report):
    report = gs.Report(old_report, "analyze")
    report.path("panel.json").write_text("new")
    report.genes("panel", ["TP53"])
    assert read_files(old_report).keys() == {"panel.json", "panel.genes.txt", "sizes.tsv", "report.json"}
    report.finish("No signal.")
    assert read_files(old_report).keys() == {"panel.json", "panel.genes.txt", "report.json"}


def test_a_notebook_keeps_a_file_that_it_has_read(old_report):
    report = gs.Report(old_report, "analyze")
    with pytest.raises(gs.InputError):
        gs.Panel.load(old_report / "panel.json")
    with pytest.raises(gs.InputError, match=r"panel\.json, which this run reads"):
        report.finish("Done.")
    assert (old_report / "panel.json").read_text() == "old"


def fill_disk(monkeypatch, marker):
    """Make a write of content that contains `marker` fail halfway."""
    write_bytes = Path.write_bytes

    def write_part(path, content):
        write_bytes(path, content[: len(content) // 2] if marker in content else content)
        if marker in content:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_part)
    monkeypatch.setattr(Path, "write_text", lambda path, text, **_: write_part(path, text.encode()))


def test_a_full_disk_leaves_the_old_report_whole(old_report, monkeypatch):
    before = read_files(old_report)
    fill_disk(monkeypatch, b"large")
    with pytest.raises(OSError, match="No space"):
        store.publish(old_report, {"panel.json": b"new", "sizes.tsv": b"large"}, {})
    assert read_files(old_report) == before


def test_a_full_disk_leaves_the_old_panel_whole(tmp_path, monkeypatch):
    panel = gs.Panel.fit(gs.Study(*simulate(20, 50)), n_genes=3)
    panel.save(tmp_path / "panel.json")
    before = read_files(tmp_path)
    fill_disk(monkeypatch, b"genesel-panel")
    with pytest.raises(OSError, match="No space"):
        panel.save(tmp_path / "panel.json")
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("target", ["fcntl.flock", "pathlib.Path.open"])
def test_a_directory_without_locks_or_an_open_table_is_refused_before_the_run(
    old_report, monkeypatch, target
):
    open_path = Path.open

    def refuse(path, mode="r", *arguments, **options):
        if target == "fcntl.flock":
            raise OSError(errno.ENOLCK, "No locks available")
        if path.name == "sizes.tsv" and "+" in mode:
            raise PermissionError(errno.EACCES, "The file is in use", str(path))
        return open_path(path, mode, *arguments, **options)

    monkeypatch.setattr(target, refuse)
    monkeypatch.setattr(kernel, "execute_job", lambda *_: pytest.fail("the notebook was started"))
    with pytest.raises(gs.InputError, match=r"No locks|in use"):
        batch.run_notebook("analyze", {}, old_report if "open" in target else old_report.with_name("new"))


def test_a_report_that_cannot_be_published_is_saved_elsewhere(tmp_path, monkeypatch):
    execute_job = kernel.execute_job

    def block_directory(*arguments):
        (tmp_path / "out").mkdir()
        (tmp_path / "out/study.tsv").write_text("mine")
        return execute_job(*arguments)

    monkeypatch.setattr(kernel, "execute_job", block_directory)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(gs.InputError, match="The finished report is in"):
        batch.run_notebook("data", {}, tmp_path / "out")
    assert "38 samples" in next(tmp_path.glob("genesel-report-*/index.html")).read_text()


@pytest.mark.parametrize(
    "call",
    [
        lambda flag: annotate(["TP53"], mygene=flag),
        lambda flag: compute_enrichment(["TP53"], ["TP53", "MYC"], mygene=flag),
        lambda flag: gs.read(simulate(8, 9, markers=0)[0].assign(y=[0, 1] * 4), label="y", mygene=flag),
    ],
)
def test_only_true_sends_genes(call, monkeypatch):
    monkeypatch.setattr("genesel.knowledge.mygene._query_cached", lambda *_: pytest.fail("genes were sent"))
    call("false")
    with pytest.raises(gs.InputError, match="True or False"):
        call("maybe")


@pytest.mark.parametrize("source", ["array", "frame", "anndata"])
def test_a_study_owns_its_values(source):
    values, y = np.random.default_rng(0).uniform(1, 9, (12, 20)), [0, 1] * 6
    if source == "anndata":
        data = pytest.importorskip("anndata").AnnData(values, pd.DataFrame({"y": y}, list("abcdefghijkl")))
        study = gs.read(data, label="y")
    else:
        study = gs.Study(values if source == "array" else pd.DataFrame(values, copy=False), y)
    expected = values.copy()
    np.log1p(values, out=values)
    np.testing.assert_array_equal(study.raw, expected)
