"""Cross-validation against scikit-learn, and against the ways in which it could leak."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectFdr, SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    GroupKFold,
    LeaveOneOut,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_predict,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import genesel as gs
from genesel.methods import METHODS, variant
from genesel.pipeline.fitting import AUTO_COUNTS, FittedPipeline
from genesel.validation.replicability import replicability

FOLDS = StratifiedKFold(4, shuffle=True, random_state=0)
CLASSIFIERS = {
    "svm": [SVC(kernel="linear", tol=1e-9)],
    "logistic": [
        StandardScaler(),
        LogisticRegression(alpha=10, class_weight="balanced", tol=1e-10, max_iter=999),
    ],
}


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.parametrize("missing_share", [0, 0.05])
def test_equals_a_scikit_learn_pipeline(classifier, missing_share, planted):
    X, y = planted(samples=60, shift=1)
    kept = (y == 0) | (np.arange(60) < 40)
    X, y = (
        X[kept].iloc[:48].mask(np.random.default_rng(0).random((48, 200)) < missing_share),
        y[kept].iloc[:48],
    )
    result = gs.evaluate(gs.Study(X, y), "snr", [3, 20, 100], folds=FOLDS, classifier=classifier)
    for row in result.summary.itertuples():
        pipeline = make_pipeline(SimpleImputer(), gs.selector("snr", row.n_genes), *CLASSIFIERS[classifier])
        actual = result.predictions.query("asked == @row.n_genes").set_index("sample").loc[X.index]
        assert actual["score"].to_numpy() == pytest.approx(
            cross_val_predict(pipeline, X, y, cv=FOLDS, method="decision_function"), abs=1e-4
        )
        expected = cross_validate(
            pipeline,
            X,
            y,
            cv=FOLDS,
            scoring=["accuracy", "roc_auc", "recall", "balanced_accuracy"],
            return_estimator=True,
        )
        means = [
            expected[f"test_{name}"].mean() for name in ("accuracy", "roc_auc", "recall", "balanced_accuracy")
        ]
        assert [row.accuracy, row.auc, row.sensitivity, row.balanced_accuracy] == pytest.approx(means)
        masks = np.array([fitted[1].get_support() for fitted in expected["estimator"]], dtype=int)
        assert row.stability == pytest.approx((masks @ masks.T)[np.triu_indices(4, 1)].mean() / row.n_genes)
        frequencies = result.frequencies.query("asked == @row.n_genes").set_index("feature")["frequency"]
        assert frequencies.reindex(X.columns, fill_value=0).tolist() == masks.mean(axis=0).tolist()


def test_takes_any_selector_classifier_and_splitter(planted):
    X, y = planted(shift=1)
    result = gs.evaluate(gs.Study(X, y), SelectKBest(k=7), folds=LeaveOneOut(), classifier=GaussianNB())
    expected = cross_val_predict(make_pipeline(SelectKBest(k=7), GaussianNB()), X, y, cv=LeaveOneOut())
    assert result.predictions["call"].tolist() == expected.tolist()
    assert result.summary["n_genes"].tolist() == [7]


@pytest.mark.slow
def test_noise_gives_chance_for_every_method_unless_genes_are_selected_on_all_samples(planted):
    def compute_mean_accuracy(runs, **options):
        studies = (gs.Study(*planted(30, 300, markers=0, seed=seed)) for seed in range(runs))
        results = (gs.evaluate(study, list(METHODS), 10, folds=3, repeats=1, **options) for study in studies)
        return pd.concat(result.summary for result in results).groupby("method")["accuracy"].mean()

    assert compute_mean_accuracy(60).between(0.45, 0.55).all()
    assert compute_mean_accuracy(5, select_on_all_samples=True).drop(["random", "all-genes"]).min() > 0.8


@pytest.mark.parametrize(
    "recipe", [gs.Recipe("counts"), gs.Recipe("intensities", True, "fuzzy-go"), gs.Recipe()]
)
@pytest.mark.parametrize("as_panel", [False, True])
def test_a_prediction_ignores_the_other_test_samples_and_all_test_labels(recipe, as_panel, planted):
    X, y = planted()
    X = np.exp(X + 4).round().mask(np.random.default_rng(0).random(X.shape) < 0.03)

    class Split:
        def split(self, X, y, groups):
            yield np.arange(30), np.arange(30, 40)

    def score_first_test_sample(X, y):
        study = gs.Study(X, y, recipe=recipe, batches=np.arange(40) // 2 % 2)
        return gs.evaluate(study, "stable", "auto", folds=Split(), as_panel=as_panel).predictions["score"][0]

    other_X, other_y = X.copy(), y.copy()
    other_X.iloc[31:] = X.iloc[31:, ::-1].to_numpy() * 3
    other_y.iloc[30:] = 1 - y.iloc[30:]
    assert score_first_test_sample(other_X, other_y) == pytest.approx(score_first_test_sample(X, y), abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_subjects_stay_together_in_outer_and_inner_folds(seed, planted, monkeypatch):
    X, y = planted(seed=seed)
    groups = np.random.default_rng(seed).integers(0, 18, 40)
    sides, predict = [], FittedPipeline.predict

    def record_sides(fitted, indices):
        sides.append((fitted.rows, indices))
        return predict(fitted, indices)

    monkeypatch.setattr(FittedPipeline, "predict", record_sides)
    result = gs.evaluate(gs.Study(X, y, groups), "snr", "auto", repeats=2, seed=seed, jobs=1)
    assert len(sides) == 10 * (1 + 5 * len(AUTO_COUNTS))
    assert not any(set(groups.take(train)) & set(groups.take(test)) for train, test in sides)
    assert result.predictions["sample"].value_counts().eq(2).all()


def test_folds_are_stratified(planted):
    X, _ = planted(samples=58)
    y = np.arange(58) < 8
    assert {y[test].sum() for _, test in gs.evaluate(gs.Study(X, y), "snr", folds=4).splits} == {2}


def test_a_splitter_that_splits_a_subject_is_refused(planted):
    study = gs.Study(*planted(), groups=np.arange(40) // 2)
    with pytest.raises(gs.InputError, match="both sides"):
        gs.evaluate(study, folds=FOLDS)
    assert (
        len(gs.evaluate(study, folds=FOLDS, grouped=False).splits)
        == len(gs.evaluate(study, folds=GroupKFold(4)).splits)
        == 4
    )


def test_duplicated_samples_are_named_and_gain_nothing(planted):
    accuracies = []
    for seed in range(10):
        X, y = planted(30, 500, markers=0, seed=seed)
        copies = X + np.random.default_rng(99).normal(0, 0.05, X.shape)
        study = gs.Study(pd.concat([X, copies.add_suffix("b", axis=0)]), np.r_[y, y])
        assert study.duplicates == [(name, f"{name}b") for name in X.index]
        assert gs.Study(X, y).duplicates == []
        accuracies.append(gs.evaluate(study, "t-test", repeats=2).summary["accuracy"][0])
    assert "s000 = s000b" in repr(study)
    assert np.mean(accuracies) < 0.58


def test_auto_takes_the_smallest_of_equally_good_counts_and_more_when_needed(planted):
    assert gs.evaluate(gs.Study(*planted(shift=20)), "t-test", "auto", repeats=1).summary["n_genes"][0] == 1
    assert (
        gs.evaluate(gs.Study(*planted(100, markers=60, shift=0.6)), "t-test", "auto", repeats=1).summary[
            "n_genes"
        ][0]
        >= 15
    )


def test_repeats_do_not_shrink_the_intervals_but_subjects_do(planted):
    def compute_width(study, repeats):
        summary = gs.evaluate(study, "snr", repeats=repeats).summary
        return (summary["balanced_accuracy_high"] - summary["balanced_accuracy_low"])[0]

    X, y = planted(shift=20)
    assert compute_width(gs.Study(X, y), 50) == pytest.approx(compute_width(gs.Study(X, y), 1))
    assert compute_width(gs.Study(X, y, np.arange(40) % 10), 1) > 2 * compute_width(gs.Study(X, y), 1) > 0.1


def test_order_of_rows_and_columns_and_the_number_of_workers_change_nothing(planted):
    X, y = planted(shift=1)
    mixed = X.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    first, second = (
        gs.evaluate(gs.Study(part, y), ["rfgs", "stable", "random"], "auto", repeats=2, jobs=jobs)
        for part, jobs in ((X, 1), (mixed, 2))
    )
    pd.testing.assert_frame_equal(first.summary, second.summary)
    pd.testing.assert_frame_equal(first.frequencies, second.frequencies)


@pytest.mark.slow
def test_paired_difference_finds_a_real_difference_and_rarely_a_false_one(planted):
    result = gs.evaluate(gs.Study(*planted(80)), ["t-test", "random"], 5)
    difference = result.compare("t-test", "random")
    assert difference["difference"] == pytest.approx(-result.summary["balanced_accuracy"].diff()[1])
    assert difference["low"] > 0
    noise = [
        gs.evaluate(gs.Study(*planted(markers=0, seed=seed)), ["t-test", "lasso"], 5, repeats=3)
        for seed in range(60)
    ]
    assert (
        np.mean(
            [
                abs(difference["difference"]) > difference["high"] - difference["difference"]
                for difference in (run.compare("t-test", "lasso") for run in noise)
            ]
        )
        <= 0.1
    )


def test_replicability_is_high_for_markers_and_zero_without_labels(planted):
    shares = replicability(gs.Study(*planted(80, shift=3)), ["t-test", "random", "all-genes"], 5)
    assert shares.tolist() == pytest.approx([1, 0, 0], abs=0.06)


def test_gene_constant_in_one_training_fold_is_not_selected_there(planted):
    X, y = planted(genes=3, markers=1)
    X["g00002"] = np.arange(40) == 1
    frequencies = gs.evaluate(gs.Study(X, y), "wepo", 2, repeats=1).frequencies.set_index("feature")[
        "frequency"
    ]
    assert frequencies["g00002"] == 0.8


@pytest.mark.slow
def test_unexpressed_genes_are_filtered_on_counts_when_classes_differ_in_depth():
    accuracies = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y, rates = np.arange(40) % 2, np.r_[np.zeros(500), rng.lognormal(3, 2, 1500)]
        counts = rng.poisson(np.outer(1 + 2 * y, rates) * rng.gamma(10, 0.1, (40, 2000)))
        result = gs.evaluate(gs.Study(counts, y, recipe=gs.Recipe.suited_to(counts)), "t-test", repeats=2)
        assert result.frequencies["feature"].min() >= "x0500"
        accuracies.append(result.summary["accuracy"][0])
    assert np.mean(accuracies) < 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_genes": "many"}, "n_genes"),
        ({"n_genes": []}, "n_genes"),
        ({"folds": 41}, "41 folds need"),
        ({"repeats": 0}, "repeats"),
        ({"classifier": "forest"}, "classifier must be"),
        ({"classifier": LinearRegression()}, "classifier must be"),
        ({"folds": ShuffleSplit(1, test_size=1)}, "both classes"),
        ({"methods": [SVC()]}, "a name or a scikit-learn selector"),
    ],
)
def test_bad_options_are_named(options, message, planted):
    with pytest.raises(gs.InputError, match=message):
        gs.evaluate(gs.Study(*planted()), **options)


def test_a_method_with_its_own_similarity_follows_the_gene_counts(planted):
    def make_full_similarity(names):
        return lambda genes: np.ones((len(genes), len(genes)))

    methods = [
        variant("fisher-rg", similarity=make_full_similarity, threshold=threshold)
        for threshold in (0.99, 0.01)
    ]
    assert gs.evaluate(gs.Study(*planted()), methods, [3, 5], repeats=1).summary["n_genes"].tolist() == [
        3,
        5,
        1,
        1,
    ]


def test_a_selector_that_finds_nothing_predicts_at_chance(planted):
    summary = gs.evaluate(gs.Study(*planted(markers=0)), SelectFdr(alpha=1e-9), repeats=1).summary
    assert summary[["n_genes", "balanced_accuracy", "auc", "stability"]].iloc[0].tolist() == pytest.approx(
        [0, 0.5, 0.5, 0]
    )
