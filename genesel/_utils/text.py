"""Computed prose, from the Jinja templates in `genesel/templates`."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from genesel._utils.errors import format_items

if TYPE_CHECKING:
    from jinja2 import Environment

TEMPLATE_DIRECTORY = Path(__file__).parents[1] / "templates"


def format_count(count: float, noun: str) -> str:
    """A number with its noun, as in "1 gene" or "1,200 genes"."""
    return f"{count:,.0f} {noun}" if round(count) == 1 else f"{count:,.0f} {noun}s"


def format_p_value(p_value: float) -> str:
    """Three decimals, or as many as show on which side of 0.05 the value lies.

    >>> [format_p_value(p) for p in (0.05, 0.05024, 1e-7)]
    ['p = 0.050', 'p = 0.0502', 'p < 0.001']
    """
    decimals = next((n for n in range(3, 9) if (round(p_value, n) > 0.05) == (p_value > 0.05)), 9)
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{decimals}f}"


@cache
def get_environment() -> Environment:
    """The templates' environment. Only HTML templates escape their values."""
    from jinja2 import (
        Environment,
        FileSystemBytecodeCache,
        FileSystemLoader,
        StrictUndefined,
        select_autoescape,
    )

    environment = Environment(
        loader=FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=select_autoescape(["html.j2"]),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        bytecode_cache=FileSystemBytecodeCache(),
    )
    environment.filters |= {"names": format_items, "count": format_count, "p": format_p_value}
    environment.filters["number"] = "{:z.2f}".format
    return environment


def render_paragraphs(template: str, **values: object) -> list[str]:
    """Render a text template. A line of dashes ends a paragraph, and other whitespace is one space."""
    parts = get_environment().get_template(f"{template}.txt.j2").render(values).split("\n----\n")
    return [" ".join(part.split()) for part in parts if part.strip()]
