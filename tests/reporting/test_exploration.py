"""The samples' quality, their principal components, and single genes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import genesel as gs
from genesel.runner.batch import run_notebook
from genesel.simulation import simulate, simulate_outcome


def make_study(y=None, noise=0.0, **options):
    X, classes = simulate(40, 300, shift=2)
    X.loc["s00007"] += np.random.default_rng(1).normal(0, noise, 300)
    samples = pd.DataFrame({"stage": ["I", "II", "III", None] * 10, "age": np.arange(40.0) + 30}, X.index)
    return gs.Study(
        X.rename(columns={"g00000": "TP53"}), classes if y is None else y, samples=samples, **options
    )


def get_legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_only_the_outlier_is_named_and_never_on_a_page(tmp_path):
    assert not make_study().quality["is_outlier"].any()
    study = make_study(noise=3)
    assert study.quality.query("is_outlier").index.tolist() == ["s00007"]
    assert [text.get_text() for text in study.plot().axes[0].texts] == ["s00007"]
    report = gs.Report(tmp_path)
    report.figure("public", study.plot(), "")
    report.figure("private", study.plot(), "", private=True)
    assert ["s00007" in (tmp_path / f"{name}.svg").read_text() for name in ("public", "private")] == [
        False,
        True,
    ]


def test_the_components_are_those_of_scikit_learn_coloured_by_a_column_or_a_gene():
    study = make_study(batches=np.arange(40) // 20)
    assert get_legend(study.plot(color="stage")) == ["I", "II", "III", "missing"]
    assert get_legend(study.plot(color="batch")) == ["0", "1"]
    for name, expected in (("age", study.samples["age"]), ("p53", study.X["TP53"])):
        points = study.plot(color=name).axes[0].collections[0]
        np.testing.assert_allclose(points.get_array(), expected)
    np.testing.assert_allclose(np.abs(points.get_offsets()), np.abs(PCA(2).fit_transform(study.X)), atol=1e-3)
    with pytest.raises(gs.InputError, match=r"'stag' is not a gene.*stage, age"):
        study.plot(color="stag")


@pytest.mark.parametrize("by", [None, "stage", "age"])
@pytest.mark.parametrize("kind", ["binary", "multiclass", "survival", "continuous"])
def test_a_gene_is_drawn_in_every_sample(kind, by):
    rng = np.random.default_rng(0)
    study = make_study(simulate_outcome(kind, rng.normal(size=40), rng))
    figure = study.plot_gene("p53", by=by)
    np.testing.assert_allclose(figure.axes[0].collections[-1].get_offsets()[:, 1], study.X["TP53"])
    assert figure.axes[0].get_xlabel() == (by or study.outcome.name)
    assert len(figure.axes) == 1 + (kind == "survival" and by is None)
    assert figure._repr_png_()[0].startswith(b"\x89PNG")


def test_lines_join_the_samples_of_a_subject():
    study = make_study(groups=np.arange(40) // 2)
    lines = [line for line in study.plot_gene("TP53").axes[0].lines if line.get_zorder() == 1]
    np.testing.assert_allclose(
        [line.get_ydata() for line in lines], study.X["TP53"].to_numpy().reshape(20, 2)
    )


def test_the_names_of_subjects_stay_off_a_page(tmp_path):
    study, report = make_study(groups=[f"patient{n // 4}" for n in range(40)]), gs.Report(tmp_path)
    for is_private in (False, True):
        for figure in (study.plot(color="subject"), study.plot_gene("TP53", by="subject")):
            report.figure("subjects", figure, "", private=is_private)
            assert ("patient3" in (tmp_path / "subjects.svg").read_text()) == is_private


def test_dates_are_categories_if_few_and_else_years():
    study, days = (
        make_study(),
        pd.Timestamp("2006-12-07", tz="UTC") + pd.to_timedelta(np.arange(40) * 200, "D"),
    )
    study = study.replace(samples=study.samples.assign(many=days, few=days[np.arange(40) % 2]))
    assert get_legend(study.plot(color="few")) == ["2006-12-07", "2007-06-25"]
    assert all(2006 < int(text) < 2029 for text in get_legend(study.plot(color="many")))


@pytest.mark.slow
def test_the_page_of_an_exploration_names_no_sample(tmp_path):
    parameters = {"drop": "ALL07", "genes": "CST3", "contrast": "TP53", "by": "distance"}
    page, _ = run_notebook("explore", parameters, tmp_path)
    assert "Samples dropped: 1." in page.read_text("utf-8") and "ALL07" not in page.read_text("utf-8")
