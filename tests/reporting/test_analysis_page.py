import gzip
import json
import re
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from helpers import run_genesel
from notebook_tools import run_cells

import genesel as gs
from genesel._utils.resources import get_bundled_path
from genesel.outcomes.metrics import Estimate
from genesel.reporting.search import encode_search_data
from genesel.simulation import simulate

SAMPLE_COUNT, FEATURE_COUNT = 60, 120
OUTCOMES = ["binary", "multiclass", "survival", "continuous"]
SIGNATURE = ["g001", "g003", "g050"]


def make_study(case, seed=0):
    """The first six features follow a latent variable, which determines the outcome."""
    rng = np.random.default_rng(seed)
    latent, noise = rng.normal(size=(2, SAMPLE_COUNT))
    X = pd.DataFrame(rng.normal(size=(SAMPLE_COUNT, FEATURE_COUNT))).rename(columns="g{:03}".format)
    X.iloc[:, :6] += 2 * latent[:, None]
    y, options = np.where(latent + 0.4 * noise > 0, "tumour", "normal"), {}
    match case:
        case "multiclass":
            y = np.array(["low", "middle", "high"])[np.digitize(latent, [-0.5, 0.5])]
        case "survival":
            y = gs.Survival(np.exp(0.4 * noise - latent), rng.random(SAMPLE_COUNT) < 0.7)
        case "continuous":
            y = gs.Continuous(latent + 0.4 * noise)
        case "covariates":
            options["covariates"] = pd.DataFrame({"age": 60 + 9 * noise, "stage": [*"ABC"] * 20})
        case "noise":
            y = rng.permutation(y)
        case "confounded":
            X.iloc[:, :6] += 6 * (latent > 0)[:, None] - 2 * latent[:, None]
            y = np.where((latent > 0) ^ (np.arange(SAMPLE_COUNT) % 8 == 0), "tumour", "normal")
            options["samples"] = pd.DataFrame({"sex": np.where(latent > 0, "M", "F")})
    return gs.Study(X, y, "none", batches="none", **options)


@cache
def run_analysis(case):
    study = make_study(case)
    if case == "cohorts":
        study = gs.combine({"first": study, "second": make_study(case, 1), "third": make_study(case, 2)})
    genes = [*SIGNATURE, "ABSENT"] if case == "signature" else None
    return gs.analyze(study, n_genes=4, genes=genes, permutations=19, random_signatures=39, repeats=3, jobs=1)


@pytest.fixture
def page(tmp_path, monkeypatch):
    """Runs the cells of analyze.ipynb on a finished analysis, and records their text and figures."""
    outputs, figures = [], {}

    def record_figure(_, name, figure, caption, **options):
        figures[name] = figure
        outputs.append(caption)

    def run(analysis, **parameters):
        monkeypatch.setattr(gs, "analyze", lambda *_, **options: analysis)
        monkeypatch.setattr(gs, "load_study", lambda _: analysis.study)
        genes = SIGNATURE if analysis.random_signatures else None
        run_cells("analyze", output_directory=tmp_path / "report", genes=genes, **parameters)
        monkeypatch.undo()
        return analysis

    monkeypatch.setattr(
        "genesel.reporting.report.display", lambda data, **_: outputs.append(data["text/html"])
    )
    monkeypatch.setattr(gs.Report, "figure", record_figure)
    return SimpleNamespace(
        run=run,
        figures=figures,
        get_text=lambda: BeautifulSoup(" ".join(outputs), "html.parser").get_text(" "),
        read_table=lambda name: pd.read_csv(tmp_path / f"report/{name}.tsv", sep="\t", index_col=0),
        read_methods=lambda: (tmp_path / "report/methods.txt").read_text("utf-8"),
    )


def draw_overview(page, case):
    analysis = page.run(run_analysis(case))
    return analysis, *page.figures["overview"].axes


def test_the_roc_area_is_the_summarys_auc(page):
    analysis, roc, _ = draw_overview(page, "binary")
    auc = analysis.summary["auc"].iloc[0]
    assert 0.8 < auc < 0.99
    assert np.trapezoid(roc.lines[0].get_ydata(), roc.lines[0].get_xdata()) == pytest.approx(auc, abs=0.003)
    assert roc.get_title().startswith(f"AUC\n{auc:.2f}")


def test_the_confusion_matrix_gives_the_summarys_recalls(page):
    analysis = page.run(run_analysis("multiclass"))
    counts = page.read_table("confusion")
    assert counts.to_numpy().sum() == pytest.approx(SAMPLE_COUNT, abs=0.05)
    expected = analysis.summary.iloc[0][[f"recall_{name}" for name in counts.index]].astype(float)
    np.testing.assert_allclose(np.diag(counts) / counts.sum(axis=1), expected, atol=0.001)


def test_risk_groups_are_out_of_fold_and_have_the_permutation_p_value(page):
    analysis, curves, null = draw_overview(page, "survival")
    sizes = [int(text.get_text()) for text in curves.texts if text.get_position()[0] == 0]
    assert sizes == analysis.samples["call"].value_counts().sort_index().tolist()
    assert null.get_title() == f"Permutation p = {analysis.permutation.p_value:.3f}"


def test_predicted_values_are_out_of_fold(page):
    analysis, scatter, _ = draw_overview(page, "continuous")
    predictions = analysis.evaluation.predictions.query("method == 'stable'")
    expected = predictions.groupby("sample")[["y", "score"]].mean()
    np.testing.assert_allclose(scatter.collections[0].get_offsets(), expected)


@pytest.mark.parametrize(
    ("case", "label", "chance"),
    [
        ("binary", "Balanced accuracy", 0.5),
        ("multiclass", "Balanced accuracy", 1 / 3),
        ("survival", "C-index", 0.5),
        ("continuous", "R²", 0),
    ],
)
def test_plot_methods_use_the_outcomes_metric_and_chance_level(case, label, chance):
    analysis = run_analysis(case)
    for result in (analysis, analysis.evaluation):
        axes = result.plot().axes[0]
        assert (axes.get_xlabel(), axes.lines[0].get_xdata()[0]) == (label, pytest.approx(chance))
    assert analysis.permutation.plot().axes[0].get_xlabel() == label
    assert sum(len(line.get_xdata()) for line in analysis.study.plot().axes[0].lines) == SAMPLE_COUNT


@pytest.mark.parametrize("case", [*OUTCOMES, "covariates", "signature", "cohorts"])
def test_the_tables_have_all_features_and_samples(page, case):
    analysis = page.run(run_analysis(case))
    statistics = analysis.statistics
    genes, samples = page.read_table("genes"), page.read_table("samples")
    assert genes["rank"].tolist() == list(range(1, FEATURE_COUNT + 1))
    assert genes.index[genes["in_panel"]].tolist() == analysis.panel.genes.index.tolist()
    np.testing.assert_allclose(genes["fdr"], statistics["fdr"][genes.index], rtol=1e-3)
    np.testing.assert_allclose(samples["score"], analysis.samples["score"], rtol=1e-3)
    assert page.read_table("summary").index[0] == analysis.method
    assert sum(len(line.get_xdata()) for line in page.figures["volcano"].axes[0].lines[:2]) == FEATURE_COUNT
    assert f"{(statistics['fdr'] < 0.05).sum()} of {FEATURE_COUNT} tested" in page.get_text()


@pytest.mark.parametrize("case", [*OUTCOMES, "covariates"])
def test_the_coefficients_reproduce_the_models_scores(case):
    analysis = run_analysis(case)
    fitted, table = analysis.selection.fitted, analysis.coefficients
    coefficients = table.filter(like="Coefficient").to_numpy()
    scores = fitted.inputs @ coefficients[:-1] + coefficients[-1]
    np.testing.assert_allclose(scores.squeeze(), fitted.predict(np.arange(SAMPLE_COUNT))[0], atol=1e-9)
    assert table.index[:4].tolist() == analysis.panel.genes.index.tolist()
    assert table.index[4:-1].tolist() == ["age", "stage=B", "stage=C"] * (case == "covariates")


def test_added_value_compares_three_models(page):
    analysis = page.run(run_analysis("covariates"))
    values = page.read_table("added_value").iloc[:, 0].str.split().str[0].astype(float)
    assert values["Both"] - values["Covariates alone"] == pytest.approx(
        values["Added by the genes"], abs=0.011
    )
    assert values["Genes alone"] == round(analysis.summary["balanced_accuracy"]["genes alone"], 2)


def test_a_signature_is_ranked_among_random_ones_and_other_genes_by_p_value(page):
    analysis = page.run(run_analysis("signature"))
    assert (
        f"Rank {analysis.random_signatures.rank} among 39"
        in page.figures["random_signatures"].axes[0].get_title()
    )
    table = analysis.gene_table
    assert table.index[:3].tolist() == SIGNATURE
    assert table["p_value"][3:].is_monotonic_increasing
    assert "ABSENT" in analysis.verdict


def test_each_cohort_has_an_estimate_and_an_effect_for_each_gene(page):
    page.run(run_analysis("cohorts"))
    assert page.read_table("cohorts").index.tolist() == ["first", "second", "third"]
    assert len(page.figures["gene_effects"].axes[0].collections[0].get_segments()) == 4 * 3
    assert "leaving out each of the 3 cohorts" in page.read_methods()


@pytest.mark.parametrize("case", ["noise", "confounded"])
def test_without_a_signal_nothing_is_presented_as_a_finding(page, case):
    _analysis, _, null = draw_overview(page, case)
    assert page.read_table("enrichment").empty
    assert ("would reflect the confounder" in page.get_text()) == (case == "confounded")
    assert "sizes" not in page.figures
    assert ("cannot be separated from sex" in page.get_text()) == (case == "confounded")
    assert null.get_title().startswith("Uncontrolled") == (case == "confounded")


@pytest.mark.parametrize(
    ("case", "model"), list(zip(OUTCOMES, ["logistic", "multinomial", "Cox", "leave-one-out"], strict=True))
)
def test_the_methods_state_what_ran(page, case, model):
    page.run(gs.analyze(make_study(case), n_genes=4, include=["g001"], permutations=19, repeats=3, jobs=1))
    paragraph, _, *references = page.read_methods().splitlines()
    for expected in (
        "120 features in 60 samples",
        "4 genes",
        "5 folds x 3 repeats",
        "19 permutations",
        model,
        gs.__version__,
        "always included",
    ):
        assert expected in paragraph
    assert "excluded" not in paragraph
    assert all(reference.split()[0] in paragraph for reference in references)
    assert any(reference.startswith("Smyth") for reference in references) == (case != "survival")


def test_a_design_without_gene_statistics_still_gets_its_report(page):
    study = make_study("binary")
    study = gs.Study(study.X, study.y, "none", batches="none", covariates=study.y.rename("copy"))
    page.run(gs.analyze(study, n_genes=2, permutations=19, repeats=1, jobs=1), max_gene_rows=10)
    assert page.read_table("genes")["p_value"].isna().tolist() == [True] * 10
    assert "does not allow a test of single genes" in page.get_text()
    assert "Single genes" not in page.read_methods()


@pytest.mark.slow
@pytest.mark.real_data
def test_enrichment_through_orthologs_is_stated(page):
    page.run(gs.analyze(gs.load("mouse-flu"), permutations=19, repeats=1, jobs=1))
    assert "through human orthologs" in page.get_text()
    assert "through human orthologs" in page.read_methods()
    assert all(credit in page.read_methods() for credit in ("Gene Ontology Consortium", "TMM"))


def test_a_feature_that_one_class_lacks_is_listed_but_not_one_that_a_batch_lacks():
    rng, y = np.random.default_rng(0), np.arange(60) // 30
    batches = y ^ (np.arange(60) % 30 < 6)
    values = 2 ** rng.normal(24, 1, (60, 200)) * (rng.random((60, 200)) > 0.15)
    values[y == 0, 0] = values[batches == 0, 1] = 0
    logs = np.log2(np.where(values > 0, values, np.nan))
    study = gs.Study(logs, np.where(y, "case", "control"), "none", batches=batches)
    table = gs.analyze(study, n_genes=2, permutations=19, repeats=1, jobs=1).detection
    assert table.index.tolist() == [study.X.columns[0]]
    assert table.iloc[0, :2].tolist() == pytest.approx([np.mean(values[30:, 0] > 0), 0])
    assert run_analysis("binary").detection.empty


def test_many_reference_genes_are_a_table_and_not_a_sentence(page):
    study = make_study("binary")
    raw = study.X + np.random.default_rng(0).normal(8, 0.1, (SAMPLE_COUNT, 1))
    study = gs.Study(raw, study.y, "none", batches="none", recipe=gs.Recipe.suited_to(raw))
    analysis = page.run(gs.analyze(study, n_genes=4, permutations=19, repeats=1, jobs=1))
    references = analysis.panel.references.index.tolist()
    assert page.read_table("references").index.tolist() == references
    assert f"{len(references)} reference genes alone (listed in references.tsv)" in page.read_methods()


def test_predictive_values_follow_bayes_rule():
    performance = replace(run_analysis("binary").performance)
    performance.estimates = dict.fromkeys(["sensitivity", "specificity"], Estimate(0.9, 0.8, 1.0))
    # Of 1,000 samples, 100 are positive: 90 true and 90 false positive calls, 810 true and 10 false negative.
    expected = ["0.50 (0.31 to 1.00)", "0.99 (0.97 to 1.00)"]
    assert performance.predictive_values.set_index("Prevalence").loc["10%"].tolist() == expected


def test_a_survival_cover_credits_the_genes_only_with_what_they_add(page):
    study = make_study("survival")
    risk = pd.Series(-np.log(study.outcome.time), name="stage score")
    study = gs.Study(study.X.iloc[:, 6:], study.outcome, covariates=risk)
    analysis = page.run(gs.analyze(study, n_genes=4, permutations=19, repeats=1, jobs=1))
    assert not analysis.signal and analysis.summary["hazard_ratio"].iloc[0] > 2
    title = page.figures["overview"].axes[0].get_title()
    assert "Hazard" not in title and f"add\n{analysis.added_value.difference:z.2f}" in title
    assert "does not test whether the genes change a covariate's effect" in analysis.verdict


def test_equal_estimates_are_not_contrasted(page):
    study = make_study("binary")
    X = study.X + np.outer(study.y, 30 * (np.arange(FEATURE_COUNT) < 6))
    page.run(gs.analyze(gs.Study(X, study.y), permutations=19, repeats=1, jobs=1))
    assert not re.search(r"(\d\.\d\d) instead of \1", page.get_text())


@pytest.mark.slow
def test_an_edited_copy_of_the_notebook_makes_the_page(tmp_path):
    notebook = nbformat.read(get_bundled_path("notebooks/analyze.ipynb"), 4)
    for cell in notebook.cells:
        cell.source = cell.source.replace("Each gene in each sample.", "My own caption.")
    source = "figure, axes = theme.new_figure()\naxes.hist(study.X.mean())\n"
    source += "report.figure('mine', figure, 'Means.')"
    notebook.cells.insert(-2, nbformat.v4.new_code_cell(f"from genesel.reporting import theme\n{source}"))
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    arguments = ("leukemia38", "--notebook", "mine.ipynb", "--permutations", 19, "--out", "report")
    result = run_genesel("analyze", *arguments, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    html = BeautifulSoup((tmp_path / "report/index.html").read_text("utf-8"), "html.parser")
    assert "My own caption." in html.text and "Each gene in each sample." not in html.text
    assert html.find("img", alt="Means.") and "--notebook mine.ipynb" in html.text


def test_characteristics_count_levels_and_omit_unused_columns():
    y = np.repeat(["control", "case"], 10)
    annotations = {
        "age": [*range(41, 60), None],
        "sex": [*"FFFM"] * 5,
        "status": y,
        "unused": [*"ab"] * 10,
    }
    X = np.random.default_rng(0).normal(size=(20, 5))
    table = gs.Study(
        X, y, samples=pd.DataFrame(annotations), covariates=pd.DataFrame(annotations)[["age", "sex"]]
    ).characteristics
    assert table["case"].to_dict() == {
        "Samples": "10",
        "age": "55 (53 to 57)",
        "age: missing": "1",
        "sex: F": "7 (70%)",
        "sex: M": "3 (30%)",
    }


@pytest.mark.slow
def test_a_default_page_is_small_self_contained_and_complete(tmp_path):
    X, y = simulate(100, 20_000, shift=1.5)
    (X + 8).round(3).T.to_csv(tmp_path / "expr.csv")
    y.map({0: "normal", 1: "tumour"}).to_csv(tmp_path / "samples.csv")
    result = run_genesel(
        "analyze",
        "expr.csv",
        "--labels",
        "samples.csv",
        "--permutations",
        19,
        "--jobs",
        1,
        "--out",
        "report",
        cwd=tmp_path,
    )
    assert result.returncode == 0, result.stderr
    assert result.stderr.startswith("Study expr.csv")
    directory = tmp_path / "report"
    assert (directory / "index.html").stat().st_size < 5_000_000
    html = BeautifulSoup((directory / "index.html").read_text("utf-8"), "html.parser")
    assert all(tag["src"].startswith("data:") for tag in html.find_all(src=True))
    assert [tag["href"] for tag in html.find_all("link")] == ["data:,"]
    assert [tag.name for tag in html.select(".finding, img, nav, h2")][:4] == ["div", "img", "nav", "h2"]
    downloads = {link["download"].removesuffix(".gz") for link in html.select("a[href^='data:']")}
    tables = {f"{name}.tsv" for name in ("genes", "summary", "annotation", "enrichment")}
    assert downloads >= tables | {
        "panel.json",
        "panel.genes.txt",
        "methods.txt",
        "overview.svg",
        "volcano.svg",
    }
    assert "genesel analyze expr.csv" in html.select_one(".command").text
    genes = pd.read_csv(directory / "genes.tsv", sep="\t")
    assert len(genes) == 20_000
    assert {"rank", "effect_size", "difference", "frequency", "log2_fold_change", "statistic", "fdr"} <= set(
        genes
    )
    saved = [gene["feature"] for gene in json.loads((directory / "panel.json").read_text())["genes"]]
    assert genes["feature"][genes["in_panel"]].tolist() == saved
    assert list(pd.read_csv(directory / "samples.tsv", sep="\t"))[:4] == [
        "sample",
        "class",
        "score",
        "called_positive",
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"time": "os_months", "event": "dead"}, "os_months"), ({"continuous": "IC50"}, "Observed IC50")],
)
def test_overview_labels_its_axis_with_the_outcome_heading(tmp_path, page, options, expected):
    source = make_study("survival")
    source.X.rename("S{}".format).T.to_csv(tmp_path / "matrix.csv")
    columns = {"os_months": source.outcome.time, "dead": source.outcome.event, "IC50": source.outcome.time}
    pd.DataFrame(columns, source.X.index).rename("S{}".format).to_csv(tmp_path / "sheet.csv")
    study = gs.read(tmp_path / "matrix.csv", tmp_path / "sheet.csv", **options)
    page.run(gs.analyze(study, n_genes=4, permutations=19, repeats=1, jobs=1))
    assert page.figures["overview"].axes[0].get_xlabel() == expected
    is_first = np.arange(SAMPLE_COUNT) < 30
    assert (
        gs.combine({"first": study[is_first], "second": study[~is_first]}).outcome.name == study.outcome.name
    )


def test_a_survival_page_has_the_risk_the_cox_table_and_the_decision_curve(page):
    page.run(run_analysis("survival"))
    assert page.read_table("cox").index.tolist() == ["gene score (1 SD)"]
    assert page.read_table("decision_curve").columns.tolist() == ["Panel", "Treat all", "Treat none"]
    assert [axes.get_ylabel() for axes in page.figures["decision_curve"].axes] == [
        "Observed proportion",
        "Net benefit",
    ]


def test_the_search_has_no_quartiles_of_a_small_group():
    for size, expected in ((4, ["a (56)"]), (5, ["a (55)", "b (5)"])):
        study = gs.Study(
            make_study("binary").X, np.where(np.arange(SAMPLE_COUNT) < size, "b", "a"), classes="ab"
        )
        table = gs.differential_expression(study).assign(in_panel=False)
        assert (
            json.loads(gzip.decompress(encode_search_data(study, table)).partition(b"\0")[0])["groups"]
            == expected
        )


def test_the_verdict_and_the_panel_have_the_accuracy_at_the_chosen_cut_off():
    analysis = gs.analyze(make_study("binary"), sensitivity=0.95, permutations=19, repeats=2, jobs=1)
    about = analysis.panel.about
    assert about["balanced_accuracy"] == pytest.approx(
        (about["sensitivity"] + about["specificity"]) / 2, abs=1e-4
    )
    assert f"balanced accuracy of {about['balanced_accuracy']:.2f}" in analysis.verdict
