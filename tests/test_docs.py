"""The manual's examples run, its links resolve, and its estimates are those of the committed reports."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pytest
from helpers import run_genesel
from quoted_estimates import find_estimates, refresh_estimates

import genesel as gs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def find_commands(page):
    return [
        shlex.split(line)[1:]
        for block in find_code_blocks(page, "sh")
        for line in block.splitlines()
        if line.startswith("genesel ")
    ]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.real_data] * (page.name == "biology.md"))
        for page in PAGES
        if find_code_blocks(page, "python") or find_commands(page)
    ],
)
@pytest.mark.slow
def test_examples_run(page, tmp_path, monkeypatch):
    study = gs.load("leukemia38")
    study.raw.T.to_csv(tmp_path / "expr.csv")
    study.raw[:3].T.to_csv(tmp_path / "new.csv")
    sheet = study.y.map({0: "normal", 1: "tumour"}).to_frame("status")
    rng = np.random.default_rng(0)
    sheet = sheet.assign(
        patient=np.arange(38) // 2, lane=np.arange(38) // 2 % 2, age=rng.integers(30, 80, 38)
    )
    sheet = sheet.assign(
        os_months=rng.exponential(40 - 30 * study.y).round(1), os_status=np.arange(38) % 4 > 0
    )
    sheet.to_csv(tmp_path / "samples.csv")
    (study.raw + rng.normal(0, 0.3, study.raw.shape)).T.add_prefix("new").to_csv(tmp_path / "cohort2.csv")
    sheet.add_prefix("new", axis=0).to_csv(tmp_path / "cohort2_samples.csv")
    (tmp_path / "signature.txt").write_text("\n".join(study.X.columns[:5]))
    (tmp_path / "my.yml").write_text("version: 1\npath: expr.csv\nlabels: samples.csv\nlabel: status\n")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(["import genesel as gs", *find_code_blocks(page, "python")]), {})
    for arguments in find_commands(page):
        process = run_genesel(*arguments)
        assert process.returncode == 0, process.stderr
        assert process.stdout


@pytest.mark.parametrize("page", [*PAGES, ROOT / "reports/README.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", ["README.md", "docs/reproduction.md"])
def test_quoted_estimates_equal_their_table_cells(page):
    text = (ROOT / page).read_text()
    corrections = set(refresh_estimates(text).splitlines()) - set(text.splitlines())
    assert not corrections, "\n".join(["`python tests/quoted_estimates.py` writes these rows:", *corrections])


@pytest.mark.parametrize("page", ["README.md", "docs/reproduction.md"])
def test_every_estimate_fails_when_its_last_digit_is_wrong(page):
    text = refresh_estimates((ROOT / page).read_text())
    estimates = find_estimates(text)
    assert len(estimates) > 10
    for start, end, _ in estimates:
        wrong_text = f"{text[: end - 1]}{(int(text[end - 1]) + 2) % 10}{text[end:]}"
        assert refresh_estimates(wrong_text) != wrong_text, text[start:end]


def test_an_estimate_without_a_source_is_refused():
    with pytest.raises(LookupError, match="New claim"):
        refresh_estimates("| Finding | Ours | Report |\n|---|---|---|\n| New claim | 0.5 | |\n")


def test_the_package_declares_and_ships_the_licence_of_each_bundled_file():
    root = Path(__file__).parents[1]
    expression = tomllib.loads((root / "pyproject.toml").read_text())["project"]["license"]
    names = {name.removesuffix("-or-later") for name in expression.split(" AND ")} - {"MIT"}
    assert names == {"Artistic-2.0", "CC-BY-4.0", "LGPL-3.0"}
    assert names <= {path.stem for path in (root / "data/licenses").iterdir()}


def test_the_reference_is_that_of_the_docstrings():
    expected = runpy.run_path(str(ROOT / "docs/build_reference.py"))["build_reference"]()
    assert (ROOT / "docs/reference.md").read_text("utf-8") == expected, "Run python docs/build_reference.py."


def test_the_manual_stays_short():
    counts = {
        page.name: len(page.read_text("utf-8").split()) for page in PAGES if page.name != "reference.md"
    }
    assert sum(counts.values()) <= 14_000
    assert counts["README.md"] + counts["own-data.md"] + counts["reading.md"] <= 2500
