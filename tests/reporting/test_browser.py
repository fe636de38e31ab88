"""An analysis page in Chromium: its first screen, the search, sorting, and reading without scripts."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import CHROMIUM_FLAGS, run_genesel

from genesel.knowledge import snapshot
from genesel.simulation import simulate

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]
MARKUP = "<img/src=x></script><b>x</b>"
SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 844}}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """60,000 genes, of which a marker and a class have markup as their names."""
    directory, (X, y) = tmp_path_factory.mktemp("browser"), simulate(30, 60_000, shift=3, markers=8)
    symbols = snapshot.load_genes()["symbol"].drop_duplicates().tolist()[:50_000][::-1]
    X.columns = [*symbols[:3], MARKUP, *symbols[3:], *(f"ENSG9{n:010}" for n in range(60_000))][:60_000]
    X = (X + 8).round(3)
    X.T.to_csv(directory / "expr.csv")
    y.map({0: "normal", 1: "<i>tumour</i>"}).to_csv(directory / "samples.csv")
    options = ["--positive", "<i>tumour</i>", "--transform", "none", "--permutations", 19, "--out", "report"]
    options += ["--include", MARKUP]
    result = run_genesel("analyze", "expr.csv", "--labels", "samples.csv", *options, cwd=directory)
    assert result.returncode == 0, result.stderr
    page = shutil.copy(directory / "report/index.html", directory / "mailed.html")
    return page, pd.read_csv(directory / "report/genes.tsv", sep="\t", index_col=0), X, y


def read_numbers(text):
    return [
        float(number.replace(",", ""))
        for number in re.findall(r"(?<![\w%])-?[\d,]*\d\.?\d*(?:e-\d+)?(?![\w%])", text)
    ]


def check_search(page, genes, X, y):
    page.get_by_label("Look up a gene").wait_for()
    milliseconds = page.evaluate("""() => {
        const [input, start] = [document.querySelector("search input"), performance.now()];
        input.value = "p53";
        input.dispatchEvent(new Event("input"));
        return performance.now() - start;
    }""")
    assert page.inner_text(".gene h3") == "TP53" and milliseconds < 200
    facts = dict(zip(*(page.locator(f".gene {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))
    row = genes.loc["TP53"]
    expected = row[["log2_fold_change", "log2_fold_change_low", "log2_fold_change_high"]].tolist()
    assert read_numbers(facts["Log2 fold change"]) == pytest.approx(expected, rel=0.01)
    assert float(facts["FDR"]) == pytest.approx(row["fdr"], rel=0.06)
    assert (read_numbers(facts["Rank"]), facts["In the panel"]) == ([row["rank"], 60_000], "no")
    cells = page.locator(".quartiles td:nth-child(2)").all_inner_texts()
    quartiles = X["TP53"].groupby(y).quantile([0.5, 0.25, 0.75]).to_numpy().reshape(2, 3)
    np.testing.assert_allclose([read_numbers(cell) for cell in cells], quartiles, atol=0.06)
    assert page.get_by_role("img", name="TP53 in the volcano plot").is_visible()
    page.locator(".chips button", has_text=MARKUP).click()
    assert page.inner_text(".gene h3") == MARKUP and "<i>tumour</i> (15)" in page.inner_text(".quartiles")
    page.get_by_label("Look up a gene").fill("no such gene")
    assert "No match among the measured features" in page.inner_text("search")


def check_sorting(page):
    table = page.locator(".scroll table").first
    index = table.locator("th").all_inner_texts().index("log2 fold change")
    for is_descending in (False, True):
        table.get_by_role("button", name="log2 fold change").click()
        values = list(map(float, table.locator(f"td:nth-child({index + 1})").all_inner_texts()))
        assert len(set(values)) > 3 and values == sorted(values, reverse=is_descending)


@pytest.mark.parametrize("has_scripts", [True, False])
@pytest.mark.parametrize("size", SIZES)
def test_a_collaborator_reads_and_searches_the_mailed_page(report, size, has_scripts):
    from playwright.sync_api import sync_playwright

    path, genes, X, y = report
    assert path.stat().st_size < 5_000_000 and "s00007" not in path.read_text("utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport=SIZES[size], offline=True, java_script_enabled=has_scripts)
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(path.as_uri())
        boxes = [page.locator(selector).first.bounding_box() for selector in (".finding", ".chips", "img")]
        assert (
            boxes[0]["y"] < boxes[1]["y"] < boxes[2]["y"] < SIZES[size]["height"] - 0.9 * boxes[2]["height"]
        )
        assert len(re.findall(r"\.(?: |$)", page.inner_text(".finding"))) == 3
        headings = page.locator("h2").all_inner_texts()
        assert headings[:2] == ["Panel", "Gene function"] and headings[-3].startswith("Baseline methods")
        if has_scripts:
            check_search(page, genes, X, y)
            check_sorting(page)
        else:
            assert not page.locator("search").is_visible()
            assert page.locator(".chip").count() == genes["in_panel"].sum()
            assert page.locator(".scroll table").first.locator("tbody tr").count() == genes["in_panel"].sum()
            page.get_by_text("Volcano plot", exact=True).click()
            assert page.get_by_role("img", name="against its p-value").is_visible()
        assert page.locator("b, i").count() == 0
        assert page.locator("html").bounding_box()["width"] <= SIZES[size]["width"]
        assert (requests, errors) == ([path.as_uri()], [])
