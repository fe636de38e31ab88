"""The registered data, and what the papers report on it."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import RFE
from sklearn.svm import SVC

import genesel as gs
from genesel.methods import MOHAMMADI
from genesel.papers import CHEN_METHODS, read_published

pytestmark = pytest.mark.real_data
load = cache(gs.load)


@pytest.mark.parametrize(
    ("name", "samples", "positives", "features", "with_gene"),
    [
        ("leukemia", 72, 25, 7129, 0.90),
        ("prostate", 102, 52, 12600, 0.95),
        ("colon", 62, 40, 2000, 0.64),
        ("dlbcl", 40, 21, 4026, 0),
        ("lymphoma-shipp", 77, 58, 7070, 0.89),
        ("lung-gordon", 181, 31, 12533, 0.95),
        ("cns-pomeroy", 60, 21, 7128, 0.89),
        ("sex-pickrell", 69, 29, 52580, 0.5),
        ("prostate-welsh", 34, 25, 12600, 0.95),
        ("leukemia-armstrong", 48, 24, 12564, 0.95),
        ("colon-gse4183", 23, 15, 54675, 0.75),
    ],
)
def test_data_set_is_as_published(name, samples, positives, features, with_gene):
    study = load(name)
    assert (*study.X.shape, study.y.sum()) == (samples, features, positives)
    assert (study.features["entrez"] != "").mean() >= with_gene
    assert study.duplicates == []


def test_colon_has_its_pairs_and_dlbcl_its_missing_values():
    colon = load("colon")
    assert colon.y.groupby(colon.groups).nunique().value_counts().to_dict() == {2: 22, 1: 18}
    assert gs.load("colon", raw=True).X.min(axis=None) > 5
    assert load("dlbcl").X.isna().mean(axis=None) == pytest.approx(0.034, abs=0.001)


def test_svst_finds_chens_support_vectors():
    studies = map(load, ["leukemia", "prostate"])
    assert [len(gs.selector("svst").fit(study.X, study.y).support_samples_) for study in studies] == [32, 44]


@pytest.mark.parametrize(
    ("dataset", "name"),
    [
        ("leukemia", "svst"),
        ("leukemia", "snr"),
        *((d, n) for d in ("leukemia", "prostate") for n in CHEN_METHODS if "printed" in n),
    ],
)
def test_chens_genes_come_in_printed_order_within_the_top_25(dataset, name):
    study, printed = load(dataset), read_published("chen_genes", dataset)
    method = gs.selector(name) if CHEN_METHODS[name] == name else CHEN_METHODS[name]()
    ranks = pd.Series(method.fit(study.X, study.y).ranking_, study.X.columns)[
        printed["probe"][printed["method"] == name.split()[0]]
    ]
    assert ranks.is_monotonic_increasing
    assert ranks.max() <= 25


def test_svm_rfe_on_colon_is_scikit_learns_converged_ranking():
    X, y = load("colon").X.T.drop_duplicates().T.to_numpy(), load("colon").y
    expected = RFE(SVC(kernel="linear", tol=1e-8), n_features_to_select=1).fit(X, y).ranking_
    assert np.mean(gs.selector("svm-rfe").fit(X, y).ranking_ == expected) >= 0.99


@pytest.mark.parametrize("remaining_count", [12557, 11616, 9628, 7682, 4168, 1761, 788, 300])
def test_svm_rfe_on_prostate_removes_the_smallest_exact_weight(remaining_count):
    """At most of these steps two weights differ by less than the error of libsvm's own."""
    X, signs = load("prostate").X.to_numpy(), 2.0 * load("prostate").y.to_numpy() - 1
    X = X[:, _rank_prostate_features()[:remaining_count]]
    support = SVC(kernel="linear", tol=1e-8).fit(X, signs).support_
    conditions = np.pad(X[support] @ X[support].T, (0, 1), constant_values=1)
    conditions[-1, -1] = 0
    *duals, intercept = np.linalg.solve(conditions, np.r_[signs[support], 0])
    weights = duals @ X[support]
    assert (signs * (X @ weights + intercept)).min() > 1 - 1e-9 and (duals * signs[support]).min() > 0
    assert np.abs(weights).argmin() == remaining_count - 1


@cache
def _rank_prostate_features():
    return gs.selector("svm-rfe").fit(load("prostate").X, load("prostate").y).ranking_.argsort()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count", "reference"),
    [
        ("colon", 12, [84.8, 86.5, 86.5, 86.5, 81.9, 81.9, 81.9, 80.3, 81.6, 80.3]),
        ("prostate", 14, [89.8, 91.8, 91.8, 91.8, 92.0, 92.9, 92.2, 90.6, 91.2, 91.2]),
    ],
)
def test_ten_methods_agree_with_an_independent_implementation(name, count, reference):
    """The reference used other splits. On prostate they outweigh the method, so the next test is exact."""
    result = gs.evaluate(load(name), MOHAMMADI, count, folds=10, classifier="svm", grouped=False)
    accuracies = 100 * result.summary["accuracy"].to_numpy()
    assert accuracies == pytest.approx(reference, abs=3.5)
    if name == "colon":
        assert np.corrcoef(accuracies, reference)[0, 1] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("method", ["all-genes", "fisher", "fisher-r", "fisher-r-svm-rfe"])
def test_out_of_fold_scores_on_prostate_equal_scikit_learns(method):
    study = load("prostate")
    X, y = study.X.to_numpy(), study.y.to_numpy()
    result = gs.evaluate(study, method, 14, folds=3, repeats=1, classifier="svm", grouped=False, jobs=1)
    svm, expected = SVC(kernel="linear", tol=1e-8), []
    for train, test in result.splits:
        negatives, positives = X[train][y[train] == 0], X[train][y[train] == 1]
        variances = negatives.var(axis=0, ddof=1) + positives.var(axis=0, ddof=1)
        genes = np.argsort(-((negatives.mean(axis=0) - positives.mean(axis=0)) ** 2) / variances)
        if "-r" in method:
            correlations, kept = np.corrcoef(X[train][:, genes[:500]].T), []
            for index in range(500):
                kept += [index] * bool((correlations[index, kept] <= 0.8).all())
            genes = genes[kept]
        if "rfe" in method:
            genes = genes[RFE(svm, n_features_to_select=14).fit(X[train][:, genes], y[train]).support_]
        genes = genes if method == "all-genes" else genes[:14]
        expected += list(svm.fit(X[train][:, genes], y[train]).decision_function(X[test][:, genes]))
    assert result.predictions["score"].tolist() == pytest.approx(expected, abs=0.02)


@pytest.mark.slow
def test_dlbcl_survival_is_at_chance_unless_genes_are_selected_on_all_samples():
    options = {"folds": 10, "repeats": 2, "classifier": "svm"}
    accuracies = gs.evaluate(load("dlbcl"), MOHAMMADI, **options).summary["accuracy"]
    assert accuracies.between(0.35, 0.75).all()
    biased = gs.evaluate(load("dlbcl"), MOHAMMADI[-1], select_on_all_samples=True, **options)
    assert biased.summary["accuracy"].item() > 0.95


def test_liver_panel_gives_no_call_for_prostates(formats):
    liver = gs.read(
        formats / "GSE14520-GPL571_series_matrix.txt.gz",
        label="Tissue",
        positive="Liver Tumor Tissue",
        annotation="GPL96",
    )
    prostate = load("prostate")
    for values in (prostate.raw, np.log2(prostate.raw.clip(lower=1))):
        assert (gs.Panel.fit(liver).predict(values)["call"] == "").all()


def test_golubs_repeated_sample_is_found_across_two_files(formats):
    parts = [
        gs.read(formats / f"all_aml_{name}", formats / f"all_aml_{name.split('.')[0]}.cls")
        for name in ("train.gct", "test.res")
    ]
    raw = pd.concat([part.raw for part in parts], ignore_index=True)
    assert gs.Study(raw, np.concatenate([part.y for part in parts]), recipe=parts[0].recipe).duplicates == [
        (0, 38)
    ]
