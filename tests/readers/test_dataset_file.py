"""YAML dataset files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import genesel as gs
from genesel import InputError
from genesel._utils import resources
from genesel.ranking import select_genes
from genesel.readers import read_matrix

STORED = Path(__file__).parents[1] / "stored" / "dataset-v1"
VALUES = pd.read_csv(STORED / "expr.csv", index_col=0).T
SHEET = pd.read_csv(STORED / "samples.csv", index_col=0)


def test_version_1_with_classes(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    resources.inputs_read.clear()
    study = gs.load(STORED / "classes.yml")
    np.testing.assert_allclose(
        study.X, VALUES.sub(VALUES.mean(axis=1), axis=0).div(VALUES.std(axis=1), axis=0)
    )
    assert (study.name, study.classes, study.y.tolist()) == ("classes", ("normal", "tumour"), [1, 0] * 8)
    assert (study.groups.nunique(), study.batches.nunique(), study.features["symbol"]["p3"]) == (8, 2, "MYC")
    names = {path.name for path in resources.inputs_read.values()}
    assert names == {"classes.yml", "expr.csv", "samples.csv", "genes.csv"}
    np.testing.assert_array_equal(gs.load(STORED / "classes.yml", raw=True).X, VALUES)


def test_version_1_with_survival():
    study = gs.read(STORED / "survival.yml")
    assert study.outcome.time.tolist() == SHEET["months"].tolist()
    assert (list(study.covariates), study.groups, study.batches) == (["age", "status"], None, None)
    assert (
        np.ptp((study.X["p8"] + study.X["p9"]).to_numpy())
        < np.ptp((VALUES["p8"] + VALUES["p9"]).to_numpy()) / 2
    )


def test_arguments_override_the_file():
    assert gs.read(STORED / "classes.yml", group="none").groups is None
    assert gs.read(STORED / "classes.yml", positive="normal").classes == ("tumour", "normal")
    assert gs.read(STORED / "classes.yml", continuous="age").y.tolist() == SHEET["age"].tolist()


def test_read_matrix_takes_a_dataset_file():
    matrix = read_matrix(STORED / "survival.yml")
    np.testing.assert_array_equal(matrix.values, VALUES)
    assert (matrix.samples["age"].tolist(), matrix.genes["p0"]) == (list(map(str, SHEET["age"])), "TP53")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "with lines such as"),
        ("path: a.csv", "'version: 1'"),
        ("version: 2\npath: a.csv", "'version: 1'"),
        ("version: 1", "'path' must name a file"),
        ("version: 1\npath: a.csv\nlable: x", "Unknown option 'lable'"),
        ("version: 1\npath: a.csv\nlabel: x\nlabel: y", "'label' is given twice"),
        ("version: 1\npath: a.csv\nlabel: [x, y]", "`label=` takes one value"),
        ("version: 1\npath: a.csv\norientation: rows", "genes-in-rows"),
        ("version: 1\npath: absent.csv", r"absent\.csv"),
        ("version: 1\npath: data.yml", "another dataset file"),
    ],
)
def test_invalid_files_are_rejected(save, content, message):
    with pytest.raises(InputError, match=message):
        gs.load(save(content, "data.yml"))


@pytest.mark.parametrize(
    ("positive", "negative"), [("yes", "no"), ("True", "False"), ("01", "02"), ("NA", "null")]
)
def test_values_stay_as_typed(save, logs, positive, negative):
    save(logs.assign(arm=[positive, negative] * 6))
    path = save(
        f"version: 1\npath: expr.csv\nlabel: arm\npositive: {positive}\nnegative: {negative}", "a.yml"
    )
    assert gs.load(path).classes == (negative, positive)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("leukemia38", "transform: none\nstandardise: true\ngroup: none"),
        pytest.param(
            "colon", "transform: log10\nstandardise: true\ngroup: patient", marks=pytest.mark.real_data
        ),
        pytest.param(
            "dlbcl",
            "transform: none\nstandardise: true\nimpute: fuzzy-go\ngroup: none",
            marks=pytest.mark.real_data,
        ),
    ],
)
def test_a_file_that_describes_a_registered_data_set_gives_its_genes(save, name, keys):
    expected = gs.load(name)
    save(expected.raw.set_axis(expected.feature_names, axis=1).T)
    save(
        pd.DataFrame(
            {"class": np.array(expected.classes)[expected.y], "patient": expected.groups}, expected.y.index
        ),
        "samples.csv",
    )
    study = gs.load(
        save(f"version: 1\npath: expr.csv\nlabels: samples.csv\nlabel: class\nbatch: none\n{keys}", "a.yml")
    )
    assert (study.recipe, study.classes, list(study.X)) == (
        expected.recipe,
        expected.classes,
        list(expected.X),
    )
    np.testing.assert_array_equal(study.X, expected.X)
    np.testing.assert_array_equal(study.get_group_codes(), expected.get_group_codes())
    if name != "dlbcl":
        assert (
            select_genes(study, "snr", 10).table().index.tolist()
            == select_genes(expected, "snr", 10).table().index.tolist()
        )
