import io
import warnings
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score, roc_curve

import genesel as gs
from genesel.outcomes import Binary, Predictions, SampleStructure
from genesel.outcomes.calibration import BinaryCalibration
from genesel.reporting import figures, theme
from genesel.reporting.figures.performance import plot_kaplan_meier
from genesel.validation.performance import Performance, compute_calibration_bins, compute_roc_band
from genesel.validation.permutation import PermutationTest


def make_predictions(y, scores, fold_count=1):
    folds = np.arange(len(y)) % fold_count
    order = np.argsort(folds, kind="stable")
    return Predictions(order, folds[order], scores[order], (scores[order] > 0).astype(int))


def compute_area(curve):
    return np.trapezoid(curve["true_positive_rate"], curve["false_positive_rate"])


def test_the_roc_curve_of_one_model_equals_scikit_learns():
    y = np.arange(60) % 3 == 0
    scores = np.random.default_rng(0).normal(size=60) + y
    curve = compute_roc_band(y, make_predictions(y, scores), SampleStructure(np.arange(60)), True)
    false_rates, true_rates, _ = roc_curve(y, scores)
    expected = [true_rates[false_rates <= rate + 1e-9].max() for rate in curve["false_positive_rate"]]
    np.testing.assert_allclose(curve["true_positive_rate"], expected, atol=1e-9)
    assert compute_area(curve) == pytest.approx(roc_auc_score(y, scores), abs=0.003)


@pytest.mark.parametrize("design", ["folds", "ties", "batches", "subjects", "leave-one-out"])
def test_the_roc_area_equals_the_outcomes_auc(design):
    rng, y = np.random.default_rng(1), np.arange(70) % 2
    batches = (rng.random(70) < 0.2 + 0.6 * y).astype(int)
    scores = rng.normal(size=70) + 0.6 * y + 2 * batches
    predictions = make_predictions(
        y, scores.round() if design == "ties" else scores, 70 if design == "leave-one-out" else 5
    )
    structure = SampleStructure(
        np.arange(70) % (35 if design == "subjects" else 70), batches if design == "batches" else None
    )
    expected = Binary(y).estimate_metrics(predictions, structure)["auc"].value
    assert compute_area(compute_roc_band(y, predictions, structure, True)) == pytest.approx(
        expected, abs=0.003
    )


@pytest.mark.parametrize(("sample_count", "prevalence"), [(20, 0.5), (60, 0.15)])
def test_the_roc_band_covers_the_true_curve(sample_count, prevalence):
    rng, y = np.random.default_rng(2), np.arange(sample_count) < prevalence * sample_count
    is_covered = []
    for _ in range(60):
        predictions = make_predictions(y, rng.normal(size=sample_count) + y)
        band = compute_roc_band(
            y, predictions, SampleStructure(np.arange(sample_count)), cross_validated=False
        ).iloc[20:200:40]
        expected = norm.cdf(1 + norm.ppf(band["false_positive_rate"]))
        is_covered.append((band["low"] <= expected) & (expected <= band["high"]))
        assert (band["high"] - band["low"]).mean() < 0.85
    assert np.mean(is_covered, axis=0).min() >= 0.9


def test_calibration_weights_the_classes_equally_and_counts_subjects_once():
    rng = np.random.default_rng(3)
    y = rng.random(20_000) < 0.15
    probabilities = 1 / (1 + np.exp(-(rng.normal(size=len(y)) + y - 0.5)))  # exact at a prevalence of 50%
    bins = compute_calibration_bins(y, probabilities, y.astype(int), np.arange(len(y)), True)
    np.testing.assert_allclose(bins["observed"], bins["predicted"], atol=0.04)
    repeated = compute_calibration_bins(
        *(np.tile(values, 3) for values in (y, probabilities, y.astype(int), np.arange(len(y)))), True
    )
    np.testing.assert_allclose(repeated, bins, atol=1e-3)


def test_kaplan_meier_shows_each_groups_curve_and_numbers_at_risk():
    time, event = [1, 2, 3, 4, 2, 4, 5, 5], [1, 0, 1, 1, 0, 1, 0, 0]
    samples = pd.DataFrame({"time": time, "event": event, "call": ["high risk"] * 4 + ["low risk"] * 4})
    performance = SimpleNamespace(samples=samples, outcome=SimpleNamespace(name="Time"))
    (axes,) = plot_kaplan_meier(performance, *figures.create_axes()[1]).axes
    curves = {line.get_label(): list(line.get_ydata()) for line in axes.lines}
    assert curves["high risk"] == pytest.approx([1, 0.75, 0.75, 0.375, 0])
    assert curves["low risk"] == pytest.approx([1, 1, 2 / 3, 2 / 3])
    assert list(axes.get_xticks()) == [0, 1, 2, 3, 4, 5]
    assert "".join(text.get_text() for text in axes.texts) == "443210" + "444332" + "Number at risk"


def test_the_confusion_matrix_has_true_classes_in_rows():
    y, scores = np.repeat([0, 0, 1, 1], [5, 1, 2, 7]), np.repeat([-1.0, 1, -1, 1], [5, 1, 2, 7])
    performance = Performance(Binary(y), make_predictions(y, scores), None, BinaryCalibration(("a", "b")))
    (axes,) = figures.plot_confusion_matrix(performance, *figures.create_axes()[1]).axes
    assert {text.get_position(): text.get_text() for text in axes.texts}[(1, 0)] == "1"
    assert (axes.get_ylabel(), axes.yaxis_inverted()) == ("True class", True)


def test_a_forest_plot_draws_every_interval():
    table = pd.DataFrame(
        {"gene": np.repeat(["A", "B"], 12), "cohort": [*"abcdefghijkl"] * 2, "effect": range(24)}
    )
    table = table.assign(effect_low=table["effect"] - 1, effect_high=table["effect"] + 2)
    figure = figures.plot_estimates(table, "effect", rows="gene", series="cohort")
    segments = np.array(figure.axes[0].collections[0].get_segments())
    np.testing.assert_array_equal(segments[:, :, 0], table[["effect_low", "effect_high"]])
    np.testing.assert_array_equal(segments[:, 0, 1].round(), np.repeat([0, 1], 12))
    assert len({handle.get_color() for handle in figure.legends[0].legend_handles}) == 12


@pytest.mark.parametrize("null", [np.full(19, 0.5), np.arange(40) % 7 / 20, np.linspace(-3, 0.1, 199) ** 3])
def test_the_histogram_contains_every_permutation_and_the_observed_value(null):
    (axes,) = PermutationTest(0.05, 0.9, 0, null, "r2").plot().axes
    assert axes.patches[0].get_data().values.sum() == len(null)
    assert axes.get_xlim()[0] <= null.min() < 0.9 < axes.get_xlim()[1]
    assert axes.get_xlabel() == "R²"


def test_principal_components_equal_scikit_learns():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(50, 300)) + rng.normal(size=(50, 2)) * [2, 1] @ rng.normal(size=(2, 300))
    (axes,) = gs.Study(X, np.arange(50) >= 25, "none", batches="none").plot().axes
    points = np.vstack([line.get_xydata() for line in axes.lines])
    np.testing.assert_allclose(np.abs(points), np.abs(PCA(2, svd_solver="full").fit_transform(X)), atol=1e-4)


def test_a_volcano_cloud_is_rasterised_and_the_panel_is_labelled():
    effects = pd.Series(np.random.default_rng(5).normal(size=20_000)).rename(index=str)
    p_values, panel = np.exp(-(effects**2)), pd.DataFrame({"symbol": ["TP53"]}, ["7"])
    svg = theme.to_png_and_svg(
        figures.plot_volcano(
            pd.DataFrame({"slope": effects, "p_value": p_values, "fdr": 50 * p_values}), "slope", panel
        )
    )[1]
    assert len(svg) < 150_000
    assert "TP53" in ElementTree.fromstring(svg).itertext()


@pytest.mark.parametrize("plot", [figures.plot_heat_map, figures.plot_genes_by_class])
def test_names_stay_text_and_inside_the_figure(plot):
    names = ["$x^{", "基因一", "<b>Ген</b>", "W" * 80, "_private"]
    X = pd.DataFrame(np.random.default_rng(6).normal(size=(20, 5)), columns=names)
    study = gs.Study(X, ["_a $b$", "a very long name of a class " * 3] * 10, "none", batches="none")
    figure = plot(study, pd.DataFrame({"direction": 1}, X.columns))
    with warnings.catch_warnings(action="error"):
        texts = set(ElementTree.fromstring(theme.to_png_and_svg(figure)[1]).itertext())
        figure.savefig(io.BytesIO())
    assert {"$x^{", "基因一", "<b>Ген</b>", "_private", "_a $b$"} <= texts
    with warnings.catch_warnings(action="ignore"):
        bounds = figure.get_tightbbox()
    assert (
        min(bounds.x0, bounds.y0, figure.get_figwidth() - bounds.x1, figure.get_figheight() - bounds.y1) >= 0
    )
