import base64
import gzip
import json
import shutil
from pathlib import Path
from urllib.parse import urldefrag

import numpy as np
import pytest
from bs4 import BeautifulSoup
from helpers import CHROMIUM_FLAGS
from notebook_tools import replace_bundled_notebooks, write_notebook, write_plan

from genesel.reporting import store
from genesel.runner import batch, pages

CELL = """import pandas as pd
import genesel as gs
from genesel.reporting.theme import new_figure

gene, report = "<b>x</b>", gs.Report()
report.say("## Genes\\n\\nThe best gene is {}.", gene)
with report.details(gene):
    report.table("top", pd.DataFrame({"gene": [gene, "=1+1"], "a wide column " * 9: [-1.5, 2]}), gene)
report.say("## Only the cover")
figure, axes = new_figure()
axes.bar([gene], [1])
report.figure("bars", figure, f'"{gene}"')
report.genes("best", [gene, "", "TP53"])
report.finish("{} wins.", gene)"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_mailed_pages_work_in_a_browser(tmp_path, monkeypatch):
    from playwright.sync_api import sync_playwright

    replace_bundled_notebooks(tmp_path / "bundled", monkeypatch)
    write_notebook(tmp_path / "own.ipynb", "dataset = 'colon'", CELL)
    batch.run_plan(write_plan(tmp_path / "plan.yml", {"notebook": "own"}), out=tmp_path / "made")
    directory = (tmp_path / "made").rename(tmp_path / "mailed #1")
    single_page = Path(shutil.copy(directory / "own/colon/index.html", tmp_path / "single_page.html"))
    assert r"\<b\>x\</b\> wins." in (directory / "README.md").read_text()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 375, "height": 700}, offline=True)
        requested, failed = [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("requestfailed", lambda request: failed.append(request.url))
        existing = {path.as_uri() for path in directory.rglob("*")} | {single_page.as_uri()}
        for path in (directory / "index.html", single_page):
            requested.clear()
            page.goto(path.as_uri())
            assert "<b>x</b> wins." in page.inner_text("body")
            assert page.locator("b, script:not([type=module])").count() == 0
            assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
            links = page.evaluate("[...document.links].map(link => link.href)")
            assert {urldefrag(link).url for link in links if not link.startswith("data:")} <= existing
        assert not failed
        assert requested == [single_page.as_uri()]
        assert "import pandas" not in page.inner_text("body")
        assert page.locator(".finding").first.bounding_box()["y"] < 200
        tops = [
            page.locator(selector).first.bounding_box()["y"] for selector in (".finding", "img", "nav", "h2")
        ]
        assert tops == sorted(tops)
        assert page.locator("nav a").all_inner_texts() == ["Genes", "Files and provenance"]
        assert "genesel run plan.yml --only own/colon --force" in page.inner_text("footer")
        assert not page.locator("table").is_visible()
        page.locator("summary").first.click()
        assert page.locator("table").is_visible()
        for name, text in {
            "bars.svg": "</svg>\n",
            "top.tsv": "<b>x</b>\t-1.5\n'=1+1\t2\n",
            "best.genes.txt": "<b>x</b>\nTP53\n",
        }.items():
            with page.expect_download() as download:
                page.get_by_role("link", name=name).click()
            assert download.value.suggested_filename == name
            assert download.value.path().read_text().endswith(text)


def build_page(directory, files, outputs=(), **parameters):
    """Publish a report that links to each of `files`, and return its parsed page."""
    links = "".join(f'<a href="{name}" download>{name}</a>' for name in files)
    cell = {"cell_type": "code", "outputs": [{"data": {"text/html": links}}, *outputs]}
    record = {"title": "T", "finding": "F", "cover": None, "notice": "", "notebook": "n.ipynb"}
    record |= {"parameters": parameters, "versions": {}, "inputs": {}}
    store.publish(directory, files | {"n.ipynb": json.dumps({"cells": [cell]}).encode()}, record)
    pages.write_page(directory, in_index=False)
    return BeautifulSoup((directory / "index.html").read_text(), "html.parser")


def test_large_downloads_are_compressed_or_linked_so_that_the_page_stays_under_5_mb(tmp_path):
    rng = np.random.default_rng(0)
    files = {
        "small.tsv": b"a\n",
        "repetitive.tsv": b"gene\t0.5\n" * 10**6,
        "random.tsv": rng.bytes(4 * 10**6),
    }
    urls = {link.text: link["href"] for link in build_page(tmp_path, files).select("a[download]")}
    assert (tmp_path / "index.html").stat().st_size < 5e6
    assert base64.b64decode(urls["small.tsv"].partition(",")[2]) == files["small.tsv"]
    compressed = base64.b64decode(urls["repetitive.tsv.gz"].partition(",")[2])
    assert gzip.decompress(compressed) == files["repetitive.tsv"]
    assert urls["random.tsv"] == "random.tsv"


def test_a_clone_without_svg_files_gets_a_page_without_their_links(tmp_path):
    assert "a.svg" in build_page(tmp_path, {"a.svg": b"<svg/>", "a.tsv": b"1"}).text
    (tmp_path / "a.svg").unlink()
    pages.write_page(tmp_path, in_index=False)
    assert "a.svg" not in (tmp_path / "index.html").read_text()
    assert "a.tsv" in (tmp_path / "index.html").read_text()


@pytest.mark.parametrize(
    ("parameters", "is_listed"),
    [
        ({"expression": None}, True),
        ({"expression": "a.csv"}, False),
        ({"expression": "a.csv", "panel": None}, True),
    ],
)
def test_the_provenance_lists_a_data_set_only_if_it_was_read(tmp_path, parameters, is_listed):
    assert ("colon" in build_page(tmp_path, {}, dataset="colon", **parameters).footer.text) == is_listed


def test_ordinary_notebook_outputs_are_rendered(tmp_path):
    outputs = [
        {"text": "\x1b[31m<i>printed</i>\x1b[0m"},
        {"data": {"text/markdown": "**bold**"}},
        {"data": {"image/png": "AAAA"}, "metadata": {"image/png": {"width": 40}}},
    ]
    page = build_page(tmp_path, {}, outputs)
    assert (page.pre.text, page.strong.text) == ("<i>printed</i>", "bold")
    assert page.img.attrs == {"src": "data:image/png;base64,AAAA", "width": "40"}
