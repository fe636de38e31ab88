"""Figures of genes: their statistics, enrichment and interactions."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from genesel._utils.frames import format_gene_labels
from genesel.outcomes.metrics import format_metric
from genesel.reporting.figures import layout
from genesel.reporting.theme import CLASS_COLOURS, NEUTRAL, new_figure

if TYPE_CHECKING:
    from genesel.biology.interactions import Interactions

BLUE, ORANGE = CLASS_COLOURS


def plot_volcano(statistics: pd.DataFrame, effect: str, panel: pd.DataFrame) -> Figure:
    """Each feature's `effect` against its p-value, with the features of `panel` marked."""
    (figure, (axes,)), is_ratio = layout.create_axes(width=5.8), effect.endswith("ratio")
    effects = np.log2(statistics[effect]) if is_ratio else statistics[effect]
    points = pd.DataFrame({"x": effects, "y": -np.log10(statistics["p_value"].clip(lower=1e-300))})
    legend: dict[str, dict] = {}
    for label, colour, size, part in (
        ("FDR of 5% or more", "0.75", 3, points[statistics["fdr"] >= 0.05]),
        ("FDR below 5%", BLUE, 3, points[statistics["fdr"] < 0.05]),
        ("Panel", layout.ACCENT, 5.5, points.loc[panel.index]),
    ):
        legend[label] = {"color": colour, "markersize": size, "marker": "o", "linestyle": "", "mew": 0}
        axes.plot(part["x"], part["y"], rasterized=len(part) > 500, **legend[label])
    cell_size, labelled = (points.max() - points.min()).to_numpy() * (0.16, 0.045), list[np.ndarray]()
    for name, point in zip(
        layout.shorten_labels(format_gene_labels(panel)[:20], 14), part.to_numpy(), strict=False
    ):
        if np.isfinite(point).all() and all((abs(point - other) > cell_size).any() for other in labelled):
            labelled.append(point)
            axes.annotate(name, tuple(point), (0, 5), textcoords="offset points", size=7.5, ha="center")
    axes.margins(0.1, 0.06)
    axes.locator_params(nbins=5)
    axes.set(
        xlabel=f"log2 {format_metric(effect)}" if is_ratio else format_metric(effect), ylabel="-log10 p-value"
    )
    return layout.arrange_axes(figure, 3.2, legend)


def plot_enrichment(enriched: pd.DataFrame, terms: int = 15) -> Figure:
    """The top terms of `enrich`: fold enrichment, with size for genes and colour for the FDR."""
    top, (figure, (axes,)) = enriched.head(terms), layout.create_axes(width=6.8)
    area_per_gene = 200 / np.max(top["in_list"].to_numpy(), initial=1)
    axes.scatter(
        top["fold"],
        range(len(top)),
        area_per_gene * top["in_list"],
        np.where(top["fdr"] < 0.05, ORANGE, NEUTRAL),
    )
    keys = {"FDR < 0.05": (ORANGE, 60), "FDR ≥ 0.05": (NEUTRAL, 60)}
    keys |= {
        f"{count} genes": ("0.3", area_per_gene * count)
        for count in top["in_list"].agg(["min", "max"]).dropna()
    }
    legend = {
        label: {"color": c, "marker": "o", "ms": area**0.5, "mew": 0, "ls": ""}
        for label, (c, area) in keys.items()
    }
    axes.axvline(1, **layout.REFERENCE_STYLE)
    axes.set_yticks(range(len(top)), [textwrap.fill(name, 44, max_lines=2) for name in top["name"]], size=8.5)
    axes.set(xlabel="Fold enrichment", ylim=(len(top) - 0.4, -0.6), xlim=(0, None))
    axes.grid(axis="y", color="0.93")
    return layout.arrange_axes(figure, 0.3 * max(len(top), 3), legend)


def plot_gene_sets(sets: pd.DataFrame) -> Figure:
    """The rows of `rank_gene_sets` as bars of their statistics."""
    figure, (axes,) = layout.create_axes(width=6.8)
    styles = {"Up, FDR < 0.05": ORANGE, "Down, FDR < 0.05": BLUE, "FDR ≥ 0.05": NEUTRAL}
    codes = np.where(sets["fdr"] < 0.05, sets["statistic"] < 0, 2)
    axes.barh(range(len(sets)), sets["statistic"], color=np.array([*styles.values()])[codes])
    names = sets.index + (" in " + sets["class"] if "class" in sets else "")
    layout.set_row_labels(axes, list(names), 52)
    axes.set_xlabel("t against other genes")
    legend = {label: {"color": colour, "lw": 6} for label, colour in styles.items()}
    return layout.arrange_axes(figure, 0.3 + 0.22 * len(sets), legend)


def plot_network(interactions: Interactions, max_bridges: int = 30) -> Figure:
    """A list's genes with their direct edges and bridges.

    To stay readable it draws only the most specific bridge of each pair, and at most `max_bridges` of them.
    """
    import networkx as nx

    listed = interactions.genes["gene"].tolist()
    direct = list(interactions.direct.itertuples(index=False, name=None))
    bridges = interactions.bridges.drop_duplicates(["gene1", "gene2"])
    bridges = bridges[bridges["bridge"].isin(bridges["bridge"].unique()[:max_bridges])]
    graph = nx.Graph(direct)
    for end in ("gene1", "gene2"):
        graph.add_edges_from(zip(bridges[end], bridges["bridge"], strict=True))
    figure, axes = new_figure(size=(8, 6.2 if graph else 1.2))
    axes.set_axis_off()
    if graph:
        # Connected components are laid out as if they were a little further apart than any connected pair.
        path_lengths = nx.floyd_warshall_numpy(graph)
        path_lengths[np.isinf(path_lengths)] = path_lengths[np.isfinite(path_lengths)].max() + 0.5
        distances = pd.DataFrame(path_lengths, list(graph), list(graph)).to_dict()
        positions = _separate_labels(nx.kamada_kawai_layout(graph, dist=distances))
        nx.draw_networkx_edges(graph, positions, ax=axes, edge_color="0.7", width=0.8)
        nx.draw_networkx_edges(graph, positions, direct, ax=axes, edge_color=BLUE, width=2.2)
        for gene, position in positions.items():
            fill, size, weight = (ORANGE, 8, "bold") if gene in listed else ("white", 7, "normal")
            box = {"boxstyle": "round,pad=0.25", "fc": fill, "ec": "0.7"}
            axes.text(*position, gene, ha="center", va="center", size=size, weight=weight, bbox=box)
    if isolated_genes := [gene for gene in listed if gene not in graph]:
        figure.supxlabel(
            textwrap.fill("No link drawn: " + ", ".join(isolated_genes), 115, max_lines=4), size=8
        )
    return figure


def _separate_labels(positions: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Push apart the nodes whose labels would overlap."""
    points = np.array(list(positions.values()))
    label_size = np.ptp(points, axis=0).clip(1) * (0.1, 0.05)
    points = points / label_size + np.random.default_rng(0).normal(0, 0.01, points.shape)
    for _ in range(100):
        offsets = points[:, None] - points
        distance = np.abs(offsets).max(axis=2, keepdims=True).clip(1e-9)
        points += 0.3 * (offsets / distance * (1 - distance).clip(0)).sum(axis=1)
    return dict(zip(positions, points * label_size, strict=True))
