"""Study, its recipe, and imputation."""

import numpy as np
import pandas as pd
import pytest

import genesel as gs
from genesel.imputation import FuzzyGOImputer, compare_imputers
from genesel.simulation import simulate


def test_series_are_joined_by_sample_id(planted):
    X, y = planted()
    patients = pd.Series(np.arange(40) // 2, X.index)
    study = gs.Study(X, y[::-1], patients.sample(frac=1, random_state=0))
    assert study.y.tolist() == y.tolist()
    assert study.groups.tolist() == patients.tolist()


def test_repeated_names_are_kept_apart_and_both_annotated(planted):
    X, y = planted(genes=3, markers=0)
    study = gs.Study(X.set_axis(["TP53", "TP53", "MYC"], axis=1), y)
    assert study.features["symbol"].to_dict() == {"TP53": "TP53", "TP53#2": "TP53", "MYC": "MYC"}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda X, y: gs.Study(X, y[2:]), "lack the samples s000, s001"),
        (lambda X, y: gs.Study(X.T.to_numpy(), y), "200 samples"),
        (lambda X, y: gs.Study(X, np.arange(40) < 2), "at least 3 samples"),
        (lambda X, y: gs.Study(X, y.mask(y.index == "s003")), "missing for the samples s003"),
        (lambda X, y: gs.Study(X.assign(note="a"), y), "only numbers"),
        (lambda X, y: gs.Study(X.assign(logged=-np.inf), y), "Infinite values.*logged"),
        (lambda X, y: gs.Study(X, y, batches=y), "completely confounded"),
        (lambda X, y: gs.Study(X, y, recipe=gs.Recipe("log10")), "needs positive values"),
    ],
)
def test_bad_input_is_named(make, message, planted):
    with pytest.raises(gs.InputError, match=message):
        make(*planted())


def test_imputer_beats_gene_means_on_correlated_genes():
    errors = compare_imputers(simulate(60, 1000)[0].to_numpy(), np.zeros(60, int), np.arange(60)).set_index(
        "imputer"
    )["error"]
    assert errors["fuzzy clusters"] < 0.9 * errors["gene means"]


def test_imputer_keeps_observed_values_and_treats_each_sample_alone():
    X = simulate(40, 300)[0].mask(np.random.default_rng(0).random((40, 300)) < 0.1).to_numpy(copy=True)
    X[:, 0], X[:, 1] = np.nan, 2.0
    imputer = FuzzyGOImputer().fit(X[:30])
    filled = imputer.transform(X[30:])
    assert np.isfinite(filled).all()
    assert np.array_equal(filled[~np.isnan(X[30:])], X[30:][~np.isnan(X[30:])])
    assert imputer.transform(X[30:31]) == pytest.approx(filled[:1], abs=1e-4)


def test_go_similarity_improves_the_filling_when_it_tells_the_modules():
    rng = np.random.default_rng(0)
    modules = np.arange(200) % 4
    whole = rng.normal(size=(208, 4))[:, modules] + rng.normal(0, 1.5, (208, 200))
    new = np.where(rng.random((200, 200)) < 0.1, np.nan, whole[8:])

    def error(similarity):
        imputer = FuzzyGOImputer(clusters=4, go_weight=0.9, iterations=50, similarity=similarity).fit(
            whole[:8]
        )
        return np.mean((imputer.transform(new) - whole[8:]) ** 2)

    assert error(lambda genes: np.equal.outer(modules[genes], modules[genes])) < error(None)


def test_named_or_ordered_classes_decide_which_is_positive(planted):
    X, y = planted()
    labels = np.where(y, "case", "control")
    ordered = pd.Categorical(labels, ["control", "case"], ordered=True)
    for study in (gs.Study(X, labels, classes=("control", "case")), gs.Study(X, ordered)):
        assert (study.classes, study.y.tolist()) == (("control", "case"), y.tolist())


def test_tables_of_features_and_samples_are_joined_by_id():
    golub = gs.load("leukemia38")
    assert (
        gs.Study(golub.X.iloc[:, ::-1], golub.y, features=golub.features).features["symbol"]["X95735_at"]
        == "ZYX"
    )
    with pytest.raises(gs.InputError, match="annotations lack the samples ALL01"):
        gs.Study(golub.X, golub.y, samples=pd.DataFrame({"age": range(38)}))


def test_class_names_follow_the_labels_that_they_spell():
    X, labels = np.random.default_rng(0).normal(size=(8, 5)), ["case", "control"] * 4
    assert gs.Study(X, labels, classes=("Control", "Case")).y.tolist() == [1, 0] * 4
    assert gs.Study(X, [1.0, 0.0] * 4, classes=("1", "0")).y.tolist() == [0, 1] * 4
    assert gs.Study(X, [1, 0] * 4, classes=("well", "ill")).y.tolist() == [1, 0] * 4
    with pytest.raises(gs.InputError, match="well, ill are not the labels"):
        gs.Study(X, labels, classes=("well", "ill"))


def test_arguments_of_the_wrong_type_are_named():
    counts, y = pd.DataFrame(np.random.default_rng(0).poisson(50, (8, 200))), [0, 1] * 4
    assert gs.Recipe.suited_to(counts).transform == "counts"
    assert "look like unlogged counts" in repr(gs.Study(counts, y))
    with pytest.raises(gs.InputError, match="takes a Recipe"):
        gs.Study(counts, y, recipe="counts")


def test_a_subset_keeps_its_annotations_and_drops_absent_classes(planted):
    X, _ = planted(samples=36)
    labels = pd.Series(np.array(["a", "b", "c"])[np.arange(36) % 3], X.index)
    covariates = pd.DataFrame({"age": np.arange(36.0) ** 2}, X.index)
    study = gs.Study(X, labels, np.arange(36) // 3, covariates=covariates, cohorts=np.arange(36) // 18)
    mask = labels != "b"
    for selection in (mask[::-1], mask.to_numpy(), np.flatnonzero(mask), X.index[mask]):
        subset = study[selection]
        assert (subset.classes, subset.y.tolist()) == (("a", "c"), [0, 1] * 12)
        pd.testing.assert_frame_equal(subset.X, study.X[mask])
        assert subset.groups.tolist() == study.groups[mask].tolist()
    assert (subset.describe()["Cohorts"], subset.describe()["Covariates"]) == ("0 (12), 1 (12)", "age")
    with pytest.raises(gs.InputError, match="mask of length 36"):
        study[[True, False]]


def test_a_subset_keeps_the_positive_class_and_other_outcomes(planted):
    X, y = planted()
    assert gs.Study(X, np.where(y, "a", "b"), classes=("b", "a"))[:20].classes == ("b", "a")
    survival = gs.Study(X, gs.Survival(np.arange(1.0, 41), np.arange(40) % 4 > 0))
    pd.testing.assert_frame_equal(survival[10:].y, survival.y[10:])
