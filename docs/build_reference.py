"""Write reference.md from the docstrings and the commands' help."""

import inspect
import pkgutil
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import typer

import genesel as gs
from genesel.cli import app

FURTHER_NAMES = """
analysis.result:Analysis validation.evaluation:Evaluation validation.permutation:PermutationTest
validation.performance:Performance panel.validation:Validation design:Confounder selection.base:Selector
selection.stable:StableRanker methods:variant analysis:assess_signal ranking:ranked_genes
validation.replicability:replicability analysis.planning:compute_learning_curve
analysis.planning:extrapolate_curve analysis.planning:estimate_confirmation_sizes cohorts:estimate_by_cohort
cohorts:estimate_gene_effects cohorts:split_subjects readers:read_matrix imputation:FuzzyGOImputer
knowledge.genes:resolve knowledge.ontology:load_ontology knowledge.mygene:genes_of biology.annotation:annotate
biology.annotation:describe_sources biology.enrichment:enrich biology.enrichment:compute_enrichment
biology.relevance:relevance biology.relevance:cancermine biology.relevance:match_cancers
biology.interactions:interactions reporting.theme:new_figure reporting.theme:method_colour
"""
# Methods that only other modules call.
INTERNAL_MEMBERS = {
    "Continuous": None,
    "Survival": None,
    "StableRanker": None,
    "Study": {"list_sources", "get_group_codes", "replace"},
    "Evaluation": {"assess", "get_predictions", "get_estimate"},
}


def format_signature(value):
    """The parameters and their defaults; the docstring has the types."""
    try:
        parameters = inspect.signature(value, annotation_format=Format.STRING).parameters.values()
    except TypeError, ValueError:
        return ""
    plain = [item.replace(annotation=item.empty) for item in parameters if item.name not in ("self", "cls")]
    return str(inspect.Signature(plain))


def format_entry(name, value, level):
    signature = format_signature(value) if callable(value) else ""
    head = f"{name}{signature}\n\n" if signature else ""
    return f"{'#' * level} {name}\n\n```text\n{head}{inspect.cleandoc(value.__doc__)}\n```\n"


def describe_object(name, value) -> Iterator[str]:
    yield format_entry(name, value, 3)
    hidden = INTERNAL_MEMBERS.get(value.__name__, set())
    for key, member in vars(value).items() if inspect.isclass(value) and hidden is not None else ():
        is_member = inspect.isfunction(member) or isinstance(member, property | cached_property | classmethod)
        if is_member and member.__doc__ and not key.startswith("_") and key not in hidden:
            yield format_entry(f"{value.__name__}.{key}", getattr(value, key), 4)


def describe_command(name, command):
    rows = []
    for item in command.params:
        is_argument = item.param_type_name == "argument"
        flags = "" if is_argument else ", ".join(item.opts)
        usage = f"{flags} {item.metavar or (item.name.upper() if is_argument else '')}".strip().replace(
            "|", "\\|"
        )
        default = "" if item.default in (None, False, "") else f" Default: {item.default}."
        rows.append(f"| `{usage}` | {item.help or ''}{default} |\n")
    table = "\n| Option | Meaning |\n|---|---|\n" + "".join(rows) if rows else ""
    return f"### genesel {name}\n\n{command.help}\n{table}"


def build_reference():
    parts = [
        "# API and commands\n\n`python docs/build_reference.py` writes this page from the docstrings. `gs` "
        "is `import genesel as gs`. A mistake\nraises `gs.InputError`, a `ValueError`; a command then ends "
        "with its message and a non-zero status.\n",
        "## Commands\n",
        *(describe_command(*item) for item in typer.main.get_command(app).commands.items()),
        "## Python\n",
    ]
    for name in gs.__all__:
        parts += describe_object(f"gs.{name}", getattr(gs, name))
    parts.append("## Results and further names\n")
    for name in FURTHER_NAMES.split():
        parts += describe_object(f"genesel.{name.replace(':', '.')}", pkgutil.resolve_name(f"genesel.{name}"))
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(build_reference(), encoding="utf-8")
