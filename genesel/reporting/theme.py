"""The style of every figure, safe for colour-blind readers, and its export to PNG and SVG."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from PIL import Image

CLASS_COLOURS = ("#0072B2", "#E69F00")  # negative, positive
NEUTRAL = "#B0B0B0"
DPI = 144
SAMPLE_NAME = "sample-name"  # the gid of a label that a mailed page must not have
MAX_VECTOR_POINTS = 1000  # a larger scatter plot is embedded in the SVG as an image
_FONT = "DejaVu Sans"  # ships with matplotlib, so figures look the same on every machine

# Mostly Paul Tol's muted scheme. Methods share a colour only if they belong to different comparisons.
_METHODS_BY_COLOUR = {
    "#332288": ("t-test", "univariate", "fisher-rg"),
    "#88CCEE": ("snr", "fisher-r", "mrmr"),
    "#117733": ("lsd", "fisher"),
    "#44AA99": ("rfgs", "svm-rfe"),
    "#999933": ("tnom", "svm-rfe-r"),
    "#DDCC77": ("wepo", "svm-rfe-rg", "lasso"),
    "#CC6677": ("fisher-svm-rfe",),
    "#AA4499": ("mdmr", "fisher-r-svm-rfe"),
    "#882255": ("svst", "fisher-rg-svm-rfe"),
    "#D55E00": ("stable",),
    "#111111": ("all-genes", "random"),
}


def method_colour(name: str) -> str:
    """Return the colour of a named method in every figure; grey for any other name."""
    return next((colour for colour, names in _METHODS_BY_COLOUR.items() if name in names), NEUTRAL)


@cache
def set_theme() -> None:
    """Make the theme matplotlib's default. It uses matplotlib's style sheets, as seaborn imports slowly."""
    settings = {
        "axes.spines.right": False,
        "axes.spines.top": False,
        "figure.dpi": DPI,
        "font.family": [_FONT, "sans-serif"],  # the generic name is for SVG viewers without the font
        "font.sans-serif": [_FONT],
        "patch.edgecolor": "white",
        "patch.force_edgecolor": True,
        "svg.fonttype": "none",  # text stays editable
        "svg.hashsalt": "genesel",  # element ids are the same in every run
        **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize"), 10),
        **dict.fromkeys(("legend.fontsize", "xtick.labelsize", "ytick.labelsize"), 9.2),
        **dict.fromkeys(("axes.linewidth", "lines.linewidth"), 1.1),
        **dict.fromkeys(("lines.markersize", "xtick.major.size", "ytick.major.size"), 4.8),
    }
    mpl.style.use(["seaborn-v0_8-ticks", "seaborn-v0_8-colorblind", settings])


class _PlainTextFigure(Figure):
    """A figure whose labels are never parsed as formulas, and that displays itself in a notebook."""

    def draw(self, renderer: RendererBase) -> None:
        # Without a layout engine, `_freeze_layout` has already prepared the labels.
        with _use_plain_text(self) if self.get_layout_engine() else nullcontext():
            super().draw(renderer)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return to_png(self), {"width": get_display_width(self)}


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.5, 3.6), **subplots_options: Any
) -> tuple[Figure, Any]:
    """Return a themed figure of `size` inches, and its axes as `Figure.subplots` returns them.

    The figure is not registered with pyplot, so it needs no closing.
    """
    set_theme()
    figure = _PlainTextFigure(figsize=size, layout="constrained")
    FigureCanvasAgg(figure)
    return figure, figure.subplots(rows, columns, **subplots_options)


def get_display_width(figure: Figure) -> int:
    """Return the figure's natural width on a page, in CSS pixels."""
    return round(figure.get_figwidth() * 96)


def to_png(figure: Figure) -> bytes:
    """Export the figure as a palette PNG, a third of the usual size and without metadata."""
    with _freeze_layout(figure):
        return _draw_png(figure)


def to_png_and_svg(figure: Figure) -> tuple[bytes, bytes]:
    """Export the figure as PNG, and as SVG with editable text, from one computation of its layout."""
    for points in figure.findobj(PathCollection):
        if np.shape(points.get_offsets())[0] > MAX_VECTOR_POINTS:
            points.set_rasterized(True)
    svg, metadata = io.BytesIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with _freeze_layout(figure):
        png = _draw_png(figure)
        figure.savefig(svg, format="svg", dpi=2 * DPI, facecolor="white", metadata=metadata)
    return png, svg.getvalue()


def load_backends() -> None:
    """Export an empty figure, which loads the fonts and the writers."""
    to_png_and_svg(new_figure(size=(1, 1))[0])


def has_missing_glyphs(figure: Figure) -> bool:
    """Return whether a label has a character that no installed font contains."""
    return not all(map(_find_font, set("".join(text.get_text() for text in _list_texts(figure)))))


def _draw_png(figure: Figure) -> bytes:
    tiff, png = io.BytesIO(), io.BytesIO()
    figure.savefig(tiff, format="tiff", dpi=DPI, facecolor="white")
    # The faster methods lose rare colours, such as the extremes of a heat map.
    Image.open(tiff).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(png, "png", optimize=True)
    return png.getvalue()


@contextmanager
def _freeze_layout(figure: Figure) -> Iterator[None]:
    """Compute the layout once. Otherwise each `savefig` would compute it and draw the figure twice."""
    engine = figure.get_layout_engine()
    with _use_plain_text(figure):
        if engine:
            engine.execute(figure)
        figure.set_layout_engine(None)
        try:
            yield
        finally:
            figure.set_layout_engine(engine)


@contextmanager
def _use_plain_text(figure: Figure) -> Iterator[None]:
    """Draw labels literally, each with fallback fonts for its characters."""
    for text in _list_texts(figure):
        # Disabling `text.parse_math` globally would garble the powers of ten on logarithmic axes.
        text.set_parse_math(not text.get_text() or r"$\mathdefault" in text.get_text())
        if fallbacks := sorted(set(map(_find_font, text.get_text())) - {_FONT, ""}):
            text.set(fontfamily=[_FONT, *fallbacks, "sans-serif"], fontweight="normal")  # they may lack bold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # `Report` then displays the SVG
        yield


def _list_texts(figure: Figure) -> list[Text]:
    for axes in figure.axes:  # tick labels get their text only on request
        axes.get_xticklabels(which="both")
        axes.get_yticklabels(which="both")
    return figure.findobj(Text)


@cache
def _find_font(character: str) -> str:
    """Return the family of an installed font that contains `character`, or "" if there is none."""
    if character.isascii():
        return _FONT
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name != _FONT, font.name))
    for font in fonts:
        is_candidate = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
        with suppress(OSError, RuntimeError):  # matplotlib's font list may name a deleted file
            if is_candidate and FT2Font(font.fname).get_char_index(ord(character)):
                return font.name
    return ""
