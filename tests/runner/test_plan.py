from pathlib import Path

import pytest
from notebook_tools import replace_bundled_notebooks, write_notebook, write_plan

from genesel._utils.errors import InputError
from genesel._utils.resources import get_bundled_path
from genesel.runner.plan import read_plan

PARAMETERS = """dataset = "leukemia38"
grouped = True  # grouped=False ignores the pairs
repeats = 3
alpha = 0.05
counts = (25, 50)
n_genes: int | str = 25
label = None
"""


@pytest.fixture(autouse=True)
def notebooks(tmp_path, monkeypatch):
    write_notebook(tmp_path / "own.ipynb", PARAMETERS)
    write_notebook(tmp_path / "across.ipynb", "datasets = ['colon']")
    write_notebook(tmp_path / "derived.ipynb", "a = 1\nb = a + 1")
    return replace_bundled_notebooks(tmp_path / "bundled", monkeypatch)


def test_a_version_1_plan_opens():
    jobs = read_plan(Path(__file__).parents[1] / "stored/plan-v1/plan.yml")
    overrides = {"repeats": 20, "alpha": 0.001, "n_genes": "auto"}
    defaults = {"repeats": 100, "alpha": 0.05, "n_genes": 25}
    assert {job.key: job.parameters for job in jobs} == {
        "survey/colon": {"dataset": "colon", **overrides},
        "survey/prostate": {"dataset": "prostate", **overrides},
        "survey/quick-colon": {"dataset": "colon", **defaults},
        "survey/quick-leukemia": {"dataset": "leukemia", **defaults},
        "across/cancers": {"datasets": ["colon", "prostate"]},
        "across/all": {"datasets": ["leukemia38"]},
    }


@pytest.mark.parametrize("name", ["plan.yml", "demo.yml"])
def test_the_bundled_plans_open_and_only_the_demo_differs_from_the_papers(name, monkeypatch):
    monkeypatch.undo()
    jobs = read_plan(get_bundled_path(f"notebooks/{name}"))
    assert any(job.notice for job in jobs) == (name == "demo.yml")


def test_valid_values_are_accepted_and_tuples_become_lists(tmp_path):
    overrides = {"grouped": False, "alpha": 1, "n_genes": "auto", "label": "status"}
    (job,) = read_plan(write_plan(tmp_path / "p.yml", {"notebook": "own", "parameters": overrides}))
    assert job.parameters == {"dataset": "leukemia38", "repeats": 3, "counts": [25, 50], **overrides}
    assert (job.key, job.notebook.title) == ("own/leukemia38", "About own")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("notebook: papre", "Unknown notebook 'papre'. Did you mean 'paper'"),
        ("notebook: own, datasets: [prostrate]", "Unknown data set 'prostrate'. Did you mean 'prostate'"),
        ("notebook: own, parameters: {dataset: nothing}", "Unknown data set 'nothing'"),
        ("notebook: across, parameters: {datasets: [colon, x]}", "Unknown data set 'x'"),
        ("notebook: own, datasets: colon", "'datasets': Input should be a valid list"),
        ("notebook: own, dataset: [colon]", "Did you mean 'datasets'"),
        ("notebook: own, datasets: [colon], parameters: {dataset: colon}", "not both"),
        ("notebook: own, parameters: {repeat: 5}", "Did you mean 'repeats'"),
        ("notebook: own, parameters: {grouped: 'false'}", "type bool, not 'false'"),
        ("notebook: own, parameters: {repeats: true}", "must have type int"),
        ("notebook: own, parameters: {repeats: 2.5}", "must have type int"),
        ("notebook: own, parameters: {repeats: }", "must have type int"),
        ("notebook: own, parameters: {counts: [25, '50']}", r"type list\[int\]"),
        ("notebook: own, parameters: {n_genes: [25]}", r"type int \| str"),
        ("notebook: own, parameters: {label: 2020-01-01}", "'parameters.label'.*JSON"),
        ("notebook: own, parameters: {repeats: 1, repeats: 2}", "given twice"),
        ("notebook: own, id: ../up", "names a directory"),
        ("notebook: own, datasets: [colon, colon]", "share the directory own/colon"),
        ("notebook: own, datasets: [absent.yml]", "Dataset file not found"),
        ("notebook: paper, parameters: {output_directory: x}", "cannot set `output_directory`"),
        ("notebook: derived", "only `name = literal`"),
        ("datasets: [colon]", "entry 1: The key 'notebook' is missing"),
    ],
)
def test_an_invalid_entry_is_refused(tmp_path, entry, message):
    (tmp_path / "p.yml").write_text(f"version: 1\nreports:\n  - {{{entry}}}")
    with pytest.raises(InputError, match=message):
        read_plan(tmp_path / "p.yml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a plan"),
        ("version: 2", "needs `version: 1`"),
        ("version: 1", "a list of `reports`"),
        ("version: 1\nreport: []", "no other key"),
        ("version: 1\nreports: [own]", "entry 1: .*Input should be a mapping"),
        ("[", "Cannot read"),
    ],
)
def test_a_file_that_is_not_a_plan_is_refused(tmp_path, text, message):
    (tmp_path / "p.yml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_plan(tmp_path / "p.yml")


def test_only_other_parameters_than_the_papers_get_a_notice(tmp_path, notebooks):
    plan = write_plan(
        tmp_path / "p.yml",
        {"notebook": "paper", "datasets": ["colon", "prostate"], "parameters": {"repeats": 100}},
        {"notebook": "paper", "id": "defaults"},
        {"notebook": "own", "parameters": {"repeats": 1}},
    )
    notices = [job.notice for job in read_plan(plan)]
    assert notices == ["", "", "Not the paper's parameters: repeats = 5 instead of 100.", ""]
    assert [job.notice for job in read_plan(notebooks / "plan.yml")] == [""]


def test_a_dataset_file_is_relative_to_the_plan_and_names_its_report(tmp_path):
    (tmp_path / "cohorts").mkdir()
    (tmp_path / "cohorts/liver 2.yml").write_text("version: 1")
    entry = {"notebook": "own", "datasets": ["colon", "cohorts/liver 2.yml"]}
    jobs = read_plan(write_plan(tmp_path / "p.yml", entry))
    assert [job.key for job in jobs] == ["own/colon", "own/liver_2"]
    assert jobs[1].parameters["dataset"] == "cohorts/liver 2.yml"
    assert jobs[1].command == "genesel run p.yml --only own/liver_2 --force"


def test_version_1_parameters_of_the_analyze_notebook_are_accepted(tmp_path, monkeypatch):
    monkeypatch.undo()
    overrides = {"expression": "expr.csv", "positive": 1, "batch": "lane", "n_genes": "auto", "jobs": 2}
    (job,) = read_plan(write_plan(tmp_path / "p.yml", {"notebook": "analyze", "parameters": overrides}))
    assert job.parameters.items() >= overrides.items()
    assert job.key == "analyze/all"
