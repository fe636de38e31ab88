"""panel.json: each stored version, and edited or damaged files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import OUTCOME_KINDS

import genesel as gs

STORED = Path(__file__).parents[1] / "stored"


def load_edited(name, edit, directory):
    document = json.loads((STORED / name).read_text())
    edit(document)
    (directory / "panel.json").write_text(json.dumps(document))
    return gs.Panel.load(directory / "panel.json")


def contains(new, old):
    """Whether every value of the JSON document `old` is in `new`."""
    if isinstance(old, dict):
        return all(contains(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old, strict=False))
    return new == old


def test_version_1_panel_scores_by_its_documented_formula():
    panel = gs.Panel.load(STORED / "panel-v1.json")
    # The references give a size factor of 100, so the linear predictor is 2 asinh(3) - asinh(1) - 1.
    result = panel.predict(pd.Series({"a_at": 300.0, "b_at": 100.0, "r_at": 100 * np.e**2})).iloc[0]
    assert result["score"] == pytest.approx(1 / (1 + np.exp(1 + np.arcsinh(1) - 2 * np.arcsinh(3))))
    assert result["call"] == "tumour"


@pytest.mark.parametrize("suffix", ["", "-counts", "-intensities", "-plain"])
def test_migration_keeps_every_value_of_version_1(suffix, tmp_path):
    stored = STORED / f"panel-v1{suffix}.json"
    gs.Panel.load(stored).save(tmp_path / "panel.json")
    old, new = (json.loads(path.read_text()) for path in (stored, tmp_path / "panel.json"))
    assert (old.pop("version"), new["version"]) == (1, 3)
    assert contains(new, old)
    assert len(gs.Panel.load(tmp_path / "panel.json").genes) == len(new["genes"])


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_a_stored_panel_opens_whole_and_scores_by_its_documented_formula(
    kind, version, simulate_cohort, tmp_path
):
    stored = STORED / f"panel-v{version}-{kind}.json"
    panel, document = gs.Panel.load(stored), json.loads(stored.read_text())
    panel.save(tmp_path / "panel.json")
    saved = json.loads((tmp_path / "panel.json").read_text())
    assert contains(saved, {key: document[key] for key in document.keys() - {"version", "checksum"}})

    study = simulate_cohort(kind, 20, seed=7, has_covariates=True)
    raw, stage = study.raw, study.covariates["stage"]
    level = np.median([raw[row["feature"]] - row["offset"] for row in document["references"]], axis=0)
    terms = {"age": study.covariates["age"], "stage=ii": stage == "II", "stage=iii": stage == "III"}
    columns = [f"weight_{name}" for name in "abc"] if kind == "multiclass" else ["weight"]
    pairs = [(raw[row["feature"]] - level, row) for row in document["genes"]]
    pairs += [(terms[row["term"].lower()], row) for row in document["covariate_terms"]]
    linear = document["intercept"] + sum(np.outer(x, [row[name] for name in columns]) for x, row in pairs)
    linear *= document["calibration"].get("slope", 1)
    odds = np.exp(linear)
    expected = {"binary": odds / (1 + odds), "multiclass": odds / odds.sum(axis=1, keepdims=True)}
    assert panel.predict(study)["score"].tolist() == pytest.approx(expected.get(kind, linear).max(axis=1))


@pytest.mark.parametrize("name", ["panel-v1-plain.json", "panel-v2-binary.json"])
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d.update(version=4), "upgrade genesel"),
        (lambda d: d.update(format="other"), "'format'"),
        (lambda d: d.pop("intercept"), "'intercept' is missing"),
        (lambda d: d.update(limits=None), "'limits'.*mapping"),
        (lambda d: d["limits"].update(distance=None), "'limits.distance'"),
        (lambda d: d["genes"][0].update(weight=None), "'weight' must hold finite numbers"),
        (lambda d: d["genes"][0].update(sd=float("nan")), "'sd' must"),
        (lambda d: d["genes"].pop(0), "no longer fits its genes"),
        (lambda d: d["genes"].append(d["genes"][0]), "repeats a feature"),
        (lambda d: d.update(genes=[]), "'genes'"),
        (lambda d: d.update(transform="sqrt"), "'sqrt'"),
        (lambda d: d["classes"].update(negative="x", positive="x"), "'classes'"),
    ],
)
def test_edited_panel_is_refused_in_one_line(name, edit, message, tmp_path):
    with pytest.raises(gs.InputError, match=message) as caught:
        load_edited(name, edit, tmp_path)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\xfe{", (STORED / "panel-v1.json").read_bytes()[:300]])
def test_damaged_file_is_refused(content, tmp_path):
    (tmp_path / "panel.json").write_bytes(content)
    with pytest.raises(gs.InputError, match="not a panel"):
        gs.Panel.load(tmp_path / "panel.json")


def test_classes_may_be_renamed(tmp_path):
    panel = load_edited("panel-v2-binary.json", lambda d: d["classes"].update(positive="cancer"), tmp_path)
    assert panel.classes == ("normal", "cancer")
