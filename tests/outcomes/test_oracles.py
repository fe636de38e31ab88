"""Models and metrics equal those of scikit-learn, and the outputs of R that `oracles/make.R` stored."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, spearmanr
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from genesel.models.solver import PENALTY_GRID
from genesel.outcomes import Binary, Continuous, Multiclass, Predictions, SampleStructure, Survival
from genesel.outcomes.calibration import MulticlassCalibration, compute_softmax
from genesel.outcomes.labels import encode_labels
from genesel.outcomes.survival import compute_kaplan_meier
from genesel.validation.performance import Performance

DIRECTORY = Path(__file__).parent / "oracles"
DATA = pd.read_table(DIRECTORY / "inputs.tsv")
EXPECTED = {
    name: np.array(values.replace("NA", "nan").split(), dtype=float)
    for name, values in (line.split("\t") for line in (DIRECTORY / "expected.tsv").read_text().splitlines())
}
X, RISK = DATA.filter(like="x").to_numpy(), DATA["risk"].to_numpy()
SURVIVAL = Survival(DATA["time"], DATA["event"])


def estimate_metrics(outcome, scores, strata=None):
    indices = np.arange(len(outcome))
    predictions = Predictions(indices, 0 * indices, scores, outcome.make_calls(scores))
    estimates = outcome.estimate_metrics(predictions, SampleStructure(indices, strata), cross_validated=False)
    assert list(estimates) == list(outcome.chance_levels)
    assert outcome.compute_statistic(predictions, strata) == pytest.approx(
        estimates[outcome.primary_metric].value
    )
    return estimates


@pytest.mark.parametrize(("class_count", "gene_count"), [(2, 8), (2, 200), (4, 8), (4, 200), (12, 200)])
def test_logistic_models_equal_scikit_learn(class_count, gene_count):
    rng = np.random.default_rng(0)
    y = np.r_[np.arange(70) % class_count, np.zeros(20, dtype=int)]
    inputs = rng.normal(5, 1, (90, gene_count)) * rng.lognormal(size=gene_count)
    inputs[:, :3] += y[:, None]
    inputs[:, -1] = 7.3
    reference = make_pipeline(
        StandardScaler(), LogisticRegression(alpha=10, class_weight="balanced", tol=1e-10)
    )
    new = inputs + rng.normal(size=inputs.shape)
    scores = (
        encode_labels(pd.Series(y), list("abcdefghijkl"[:class_count])).fit_model(inputs).compute_scores(new)
    )
    assert scores == pytest.approx(reference.fit(inputs, y).decision_function(new), abs=1e-4)


@pytest.mark.parametrize("gene_count", [1, 10, 150])
def test_ridge_equals_scikit_learn(gene_count):
    rng = np.random.default_rng(1)
    inputs = rng.normal(3, 2, (50, gene_count))
    y = inputs[:, :4].sum(axis=1) + rng.normal(100, 6, 50)
    reference = make_pipeline(StandardScaler(), RidgeCV(gene_count * PENALTY_GRID)).fit(inputs, y)
    assert Continuous(y).fit_model(inputs).compute_scores(inputs + 1) == pytest.approx(
        reference.predict(inputs + 1)
    )


def test_cox_equals_survival_and_glmnet():
    assert SURVIVAL.fit_model(X).weights == pytest.approx(EXPECTED["cox_efron"], abs=1e-6)
    assert SURVIVAL.fit_model(X, 1).weights == pytest.approx(EXPECTED["cox_covariate"], abs=2e-3)
    untied = Survival(DATA["untied"], DATA["event"])
    assert untied.fit_model(X).weights == pytest.approx(EXPECTED["cox_glmnet"], abs=1e-5)


def test_multinomial_equals_glmnet():
    scores = encode_labels(DATA["class"]).fit_model(X).compute_scores(X[:10])
    assert compute_softmax(scores).T.ravel() == pytest.approx(EXPECTED["multinomial_glmnet"], abs=1e-5)


def test_martingale_residuals_equal_survival():
    assert SURVIVAL.compute_residuals()[:, 0] == pytest.approx(EXPECTED["martingale_null"], abs=1e-6)
    adjusted = SURVIVAL.compute_residuals(X[:, [0, 4]])[:, 0]
    assert adjusted == pytest.approx(EXPECTED["martingale_adjusted"], abs=0.01)


def test_survival_metrics_equal_survival():
    plain, stratified = (
        estimate_metrics(SURVIVAL, RISK, strata) for strata in (None, DATA["stratum"].to_numpy())
    )
    assert plain["c_index"].value == pytest.approx(EXPECTED["c_index"][0], abs=1e-6)
    assert stratified["c_index"].value == pytest.approx(EXPECTED["c_index_stratified"][0], abs=1e-6)
    assert plain["hazard_ratio"] == pytest.approx(EXPECTED["hazard_ratio"], rel=1e-4)
    assert stratified["hazard_ratio"].value == pytest.approx(EXPECTED["hazard_ratio_stratified"][0], rel=1e-4)


def test_time_dependent_auc_equals_a_weighted_auc():
    time, event = DATA["untied"].to_numpy(), DATA["event"].to_numpy(bool)
    factors = np.where(event, 1, 1 - 1 / (time >= time[:, None]).sum(axis=1))
    weights = np.array([1 / factors[time < min(end, 6)].prod() for end in time])
    known = event | (time > 6)
    expected = metrics.roc_auc_score(time[known] <= 6, RISK[known], sample_weight=weights[known])
    assert estimate_metrics(Survival(time, event, horizon=6), RISK)["time_auc"].value == pytest.approx(
        expected
    )


def test_kaplan_meier_equals_survival():
    curve = compute_kaplan_meier(DATA["time"], DATA["event"])
    for column in ("at_risk", "survival", "low", "high"):
        assert curve[column] == pytest.approx(EXPECTED[f"km_{column}"], abs=1e-6, nan_ok=True)


def test_binary_metrics_equal_scikit_learn():
    y = (DATA["class"] == 2).to_numpy(int)
    estimates = estimate_metrics(Binary(y), RISK)
    assert estimates["auc"].value == pytest.approx(metrics.roc_auc_score(y, RISK))
    assert estimates["balanced_accuracy"].value == pytest.approx(metrics.balanced_accuracy_score(y, RISK > 0))
    test = binomtest(int(np.sum(RISK[y == 1] > 0)), int(y.sum()))
    assert estimates["sensitivity"] == pytest.approx((test.statistic, *test.proportion_ci(method="wilson")))


def test_multiclass_metrics_equal_scikit_learn():
    y, scores = DATA["class"].to_numpy(), RISK[:, None] * [-1, 0, 1] + X[:, 2:]
    estimates, calls = estimate_metrics(Multiclass(y, ("a", "b", "c")), scores), scores.argmax(axis=1)
    assert [estimate.value for estimate in estimates.values()] == pytest.approx(
        [
            metrics.balanced_accuracy_score(y, calls),
            metrics.accuracy_score(y, calls),
            *metrics.recall_score(y, calls, average=None),
            *metrics.roc_auc_score(y, compute_softmax(scores), multi_class="ovr", average=None),
        ]
    )
    matrix = Performance(
        Multiclass(y, ("a", "b", "c")),
        Predictions(np.arange(len(y)), 0 * y, scores, calls),
        None,
        MulticlassCalibration(("a", "b", "c")),
    ).confusion_matrix
    np.testing.assert_array_equal(matrix, metrics.confusion_matrix(y, calls))


def test_continuous_metrics_equal_scikit_learn():
    y = X[:, 0]
    assert [estimate.value for estimate in estimate_metrics(Continuous(y), RISK).values()] == pytest.approx(
        [metrics.r2_score(y, RISK), metrics.root_mean_squared_error(y, RISK), spearmanr(y, RISK).statistic]
    )
