"""Run the named groups of cases, or all, and rewrite results.tsv and the tables in the docs."""

import os
import re
import sys
import warnings
from importlib import import_module
from pathlib import Path

os.environ.update(GENESEL_OFFLINE="1", POLARS_MAX_THREADS="1", RAYON_NUM_THREADS="1", TQDM_DISABLE="1")

import pandas as pd

from benchmarks.harness import SIZES
from genesel._utils.parallel import limit_blas_threads

GROUPS = ("selectors", "outcomes", "differential", "support", "knowledge", "files", "validation", "commands")
RESULTS = Path(__file__).with_name("results.tsv")
DOCS = Path(__file__).parents[1] / "docs"


def measure_group(group: str) -> None:
    rows = []
    with limit_blas_threads(), warnings.catch_warnings(action="ignore"):
        for row in import_module(f"benchmarks.{group}").cases():
            cells = (f"{value:.3g}" if isinstance(value, float) else value for value in row.values())
            print(*cells, sep="\t", flush=True)
            rows.append({"group": group, **row})
    earlier = pd.read_csv(RESULTS, sep="\t").query("group != @group")
    results = pd.concat([earlier, pd.DataFrame(rows)])
    results = results.sort_values("group", key=lambda names: names.map(GROUPS.index), kind="stable")
    results.to_csv(RESULTS, sep="\t", index=False, float_format="%.3g")


def format_ratio_table(results: pd.DataFrame) -> str:
    """The ratios as Markdown: one row for each case, and one column for each input."""
    lines = [["Case", "Fastest peer", *SIZES, "prostate", "Others"], ["---"] * (len(SIZES) + 4)]
    for case, rows in results.dropna(subset="ratio").groupby("case", sort=False):
        cells = {
            data: f"{ratio:,.{2 if ratio < 1 else 1 if ratio < 10 else 0}f}" + "\\*" * peer.endswith("*")
            for data, ratio, peer in zip(rows["input"], rows["ratio"], rows["peer"], strict=True)
        }
        main = [cells.pop(data, "") for data in (*SIZES, "prostate")]
        peers = " or ".join(rows["peer"].str.rstrip("*").unique())
        lines.append([case, peers, *main, ", ".join(f"{data} {cell}" for data, cell in cells.items())])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def format_job_table(results: pd.DataFrame) -> str:
    """The seconds of whole jobs as Markdown, with the peak memory of those that ran as a process."""
    jobs = results[(results["group"] == "commands") & results["input"].isin(SIZES)]
    memory = jobs["peak_mb"].map(" ({:,.0f} MB)".format, na_action="ignore").fillna("")
    cells = jobs.assign(cell=jobs["seconds"].map("{:.3g}".format) + memory)
    table = cells.pivot_table("cell", "case", "input", "first", sort=False).reindex(columns=list(SIZES))
    table = table.dropna(axis="columns", how="all").fillna("")
    lines = [["Job", *table.columns], ["---"] * (table.shape[1] + 1), *table.itertuples()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write_documentation() -> None:
    results = pd.read_csv(RESULTS, sep="\t")
    page = DOCS / "performance.md"
    for heading, table in (("Case", format_ratio_table(results)), ("Job", format_job_table(results))):
        pattern = rf"\| {heading} \|.*\n(\|.*\n)*"
        page.write_text(re.sub(pattern, table.replace("\\", "\\\\"), page.read_text()))


if __name__ == "__main__":
    for name in sys.argv[1:] or GROUPS:
        measure_group(name)
    write_documentation()
