"""The `genesel` command. Each subcommand imports what it needs, so that `--help` is instant."""

import atexit
import functools
import gc
import inspect
import io
import itertools
import shlex
import sys
from collections.abc import Callable, Iterable
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from genesel import __version__
from genesel._utils.errors import DownloadError, InputError, format_command_options
from genesel.options import LAYOUT_OPTIONS, ReadOptions, declare_option
from genesel.runner import GC_THRESHOLD, NotebookError

INTERRUPTED_STATUS = 130  # typer's exit status after Ctrl-C
app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)


# Options that pass through to the library, under the names of their Python arguments.
READ_OPTIONS = {option.name: option for option in fields(ReadOptions)}
PREDICT_OPTIONS = {
    "covariates": declare_option("FILE", "A sample sheet with the panel's covariates."),
    "recenter": declare_option("", "Centre each gene on these samples, as for another platform.", False),
    **{name: READ_OPTIONS[name] for name in LAYOUT_OPTIONS},
}
HORIZON = declare_option("TIME", "Survival: the time by which the risk of an event is given.", 0.0)
PREDICT_OPTIONS["horizon"] = HORIZON
ANALYZE_OPTIONS = {
    "genes": declare_option("FILE", "Test this fixed signature."),
    "sensitivity": declare_option("P", "Two classes: choose the cut-off that reaches this sensitivity.", 0.0),
    "specificity": declare_option("P", "Or the one that reaches this specificity.", 0.0),
    "prevalence": declare_option("P", "The share of positives in the population that is to be tested.", 0.0),
    "horizon": HORIZON,
    "gene_sets": declare_option(
        "NAME|FILE", "go (the default), hallmark, reactome, wikipathways or a GMT file."
    ),
}
CONSTRAINT_OPTIONS = {
    "candidates": declare_option("FILE", "Select only among the genes in this file."),
    "include": declare_option("GENE", "A gene that is always selected.", ()),
    "exclude": declare_option("GENE", "A gene that is never selected.", ()),
}

_EXPRESSION_HELP = "An expression file, a dataset file (.yml) or the name of a data set."
Expression = Annotated[str, typer.Argument(metavar="EXPR", help=_EXPRESSION_HELP)]
Cohorts = Annotated[
    list[str], typer.Argument(metavar="EXPR...", help=f"{_EXPRESSION_HELP} Several data sets are combined.")
]
PanelFile = Annotated[str, typer.Argument(metavar="PANEL", help="The panel.json of an analysis.")]
OutputDirectory = Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")]
Method = Annotated[str, typer.Option(metavar="NAME", help="The selection method.")]
_GENE_COUNT_HELP = "The number of genes, or auto. By default, those of the best 15 that the data support."
GeneCount = Annotated[str | None, typer.Option("-n", "--n-genes", metavar="N", help=_GENE_COUNT_HELP)]
Seed = Annotated[int, typer.Option(min=0, help="The random seed.")]
Jobs = Annotated[int | None, typer.Option(min=1, metavar="N", help="Cores to use; by default all.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this dask scheduler's workers.")
]
Force = Annotated[bool, typer.Option("--force", help="Also run reports that are up to date.")]
Only = Annotated[str | None, typer.Option(metavar="PATTERN", help="Such as 'chen-*' or '*/colon'.")]


def _register_command(options: dict[str, Field]) -> Callable[[Callable[..., None]], object]:
    """Register a command whose `**options` receives those of `options` that the user passed."""

    def register(function: Callable[..., None]) -> object:
        @functools.wraps(function)
        def run_command(**arguments: object) -> None:
            function(**{k: v for k, v in arguments.items() if k not in options or v not in (None, [])})

        *parameters, _ = inspect.signature(function).parameters.values()
        parameters += itertools.starmap(_declare_parameter, options.items())
        vars(run_command)["__signature__"] = inspect.Signature(parameters)
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return app.command()(run_command)

    return register


def _declare_parameter(name: str, option: Field) -> inspect.Parameter:
    kind: Any = {tuple: list[str], bool: bool, float: float}.get(type(option.default), str)
    suffix = " Repeatable." if option.default == () else ""
    flag = "--" + (name.removesuffix("s") if suffix else name).replace("_", "-")
    details = typer.Option(
        flag, metavar=option.metadata["metavar"] or None, help=option.metadata["help"] + suffix
    )
    annotation: Any = Annotated[kind | None, details]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


@app.callback(invoke_without_command=True)
def _show_version(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Find marker genes in expression data, with honest estimates of how well they predict."""
    if version:
        print(__version__)
        raise typer.Exit


@app.command()
def demo(
    out: OutputDirectory = Path("out/demo"), only: Only = None, jobs: Jobs = None, force: Force = False
) -> None:
    """Run the experiments on the bundled data, offline."""
    from genesel._utils.resources import get_bundled_path

    run(get_bundled_path("notebooks/demo.yml"), only, out, jobs, force)


@app.command()
def run(
    plan: Annotated[Path | None, typer.Argument(help="By default, every experiment of both papers.")] = None,
    only: Only = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default reports, or out/PLAN for your own plan.")
    ] = None,
    jobs: Jobs = None,
    force: Force = False,
    scheduler: Scheduler = None,
) -> None:
    """Execute a plan's notebooks into reports."""
    from genesel.runner.batch import run_plan

    print("Open", run_plan(plan, only=only, out=out, jobs=jobs, force=force, scheduler=scheduler))


@app.command()
def fetch() -> None:
    """Download every registered file, for later use offline."""
    from genesel._utils import resources

    failures = []
    for number, name in enumerate(names := resources.load_registry(), 1):
        print(f"[{number}/{len(names)}] {name}", file=sys.stderr)
        try:
            resources.fetch(name)
        except DownloadError as error:
            failures.append(str(error))
    if failures:
        raise DownloadError("\n".join([*failures, f"{len(failures)} of {len(names)} files are missing."]))
    print(f"All {len(names)} files are on this machine.")


@_register_command(READ_OPTIONS | ANALYZE_OPTIONS | CONSTRAINT_OPTIONS)
def analyze(
    context: typer.Context,
    expression: Cohorts,
    out: OutputDirectory,
    method: Method = "stable",
    n_genes: GeneCount = None,
    permutations: Annotated[int, typer.Option(min=19, help="The number of label permutations.")] = 199,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    notebook: Annotated[str, typer.Option(metavar="FILE", help="Your edited copy of analyze.ipynb.")] = "",
    **options: object,
) -> None:
    """Make a gene panel from your data, with a report on how far to trust it."""
    if not all(expression):
        raise InputError("EXPR is empty.")
    parameters = options | {
        "expression": expression if len(expression) > 1 else expression[0],
        "method": method,
        "n_genes": _parse_gene_count(n_genes),
        "permutations": permutations,
        "seed": seed,
        "jobs": jobs,
        "scheduler": scheduler,
    }
    _run_report(
        context,
        "analyze",
        parameters,
        out,
        ["panel.json", "genes.tsv", "samples.tsv", "summary.tsv"],
        notebook,
    )


@_register_command(READ_OPTIONS)
def validate(
    context: typer.Context, panel: PanelFile, expression: Expression, out: OutputDirectory, **options: object
) -> None:
    """Test a frozen panel on an independent labelled cohort, and write a report."""
    if not (panel and expression):
        raise InputError("PANEL or EXPR is empty.")
    parameters = options | {"panel": panel, "expression": expression}
    _run_report(context, "external", parameters, out, ["predictions.tsv", "summary.tsv"])


@_register_command(READ_OPTIONS | CONSTRAINT_OPTIONS)
def select(
    expression: Cohorts,
    method: Method = "stable",
    n_genes: GeneCount = None,
    seed: Seed = 0,
    **options: object,
) -> None:
    """Print the ranked genes as TSV, without validating them."""
    from genesel._utils.jit import defer_compilation
    from genesel.inputs import load_study
    from genesel.methods import variant
    from genesel.ranking import select_genes
    from genesel.reporting.tables import to_tsv

    variant(method)  # an unknown method is refused before a large file is read
    gene_count = _parse_gene_count(n_genes)
    study = load_study(options | {"expression": expression})
    _print_messages([str(study)])
    constraints: dict[str, Any] = {name: options[name] for name in CONSTRAINT_OPTIONS.keys() & options}
    with defer_compilation():
        selection = select_genes(study, method, gene_count, seed=seed, as_panel=True, **constraints)
        table = selection.table()
    _print_messages(selection.notes)
    sys.stdout.write(to_tsv(table))


@_register_command(PREDICT_OPTIONS)
def predict(panel: PanelFile, expression: Expression, **options: Any) -> None:
    """Apply a panel to new samples, and print one row for each as TSV."""
    from genesel.panel.model import Panel
    from genesel.reporting.tables import to_tsv

    result = Panel.load(panel).predict(expression, **options)
    _print_messages(result.attrs["notes"])
    sys.stdout.write(to_tsv(result))


@_register_command(READ_OPTIONS)
def recalibrate(
    panel: PanelFile,
    expression: Expression,
    out: Annotated[Path, typer.Option(metavar="NEW.json", help="The new panel's file.")],
    **options: Any,
) -> None:
    """Adapt a panel to another laboratory or assay, from a few labelled samples."""
    from genesel.inputs import load_study
    from genesel.panel.model import Panel

    if out.expanduser().exists():
        raise InputError(f"{out} exists. Nothing was replaced: choose another name for the new panel.")
    original, study = Panel.load(panel), load_study(options | {"expression": expression})
    _print_messages([str(study)])
    new = original.recalibrate(study)
    new.save(out)
    print(new.about["recalibration"], f"Saved {out}", sep="\n")


def _run_report(
    context: typer.Context,
    name: str,
    parameters: dict[str, object],
    out: Path,
    files: list[str],
    source: str = "",
) -> None:
    from genesel.runner.batch import run_notebook

    command = _format_command(context)
    page, finding = run_notebook(name, parameters, out, command=command, expected_files=files, source=source)
    print(finding)
    print("Open", page)


def _format_command(context: typer.Context) -> str:
    """Format the current command without defaults, and without the options that cannot affect results."""
    words = ["genesel", str(context.info_name)]
    for parameter in context.command.params:
        value = context.params[str(parameter.name)]
        if parameter.name in ("out", "jobs", "scheduler") or value in (None, parameter.default):
            continue
        option = [] if parameter.param_type_name == "argument" else [parameter.opts[-1]]
        for item in value if isinstance(value, list | tuple) else [value]:
            words += option if item is True else [*option, str(item)]
    return shlex.join([*words, "--out", "report"])


def _parse_gene_count(text: str | None) -> int | Literal["auto"] | None:
    if text is None:
        return None
    if text != "auto" and not (text.isdecimal() and int(text)):
        raise InputError(f"-n takes a number of genes, or auto, not {text!r}.")
    return "auto" if text == "auto" else int(text)


def _print_messages(messages: Iterable[str]) -> None:
    for message in messages:
        print(format_command_options(message), file=sys.stderr)


def main() -> None:
    """Run the command. An error that the user can act on ends it with a message instead of a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # skips the collection of all modules at exit
    # jsonschema, which nbformat imports, would spend a second on this optional parser of IRIs.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    try:
        app()
        return
    except SystemExit as error:
        if error.code != INTERRUPTED_STATUS:
            raise
        message, status = "interrupted.", INTERRUPTED_STATUS
    except MemoryError as error:
        details = f" ({str(error).splitlines()[0].rstrip('.')})" if str(error) else ""
        message, status = f"out of memory{details}. Use fewer --jobs or features, or more memory.", 1
    except NotebookError as error:
        message, status = str(error), 1  # contains a cell's source, which must stay as written
    except (InputError, OSError) as error:
        message, status = format_command_options(str(error)), 1
    # A progress bar may have left the current line unfinished.
    line_start = "\r\x1b[K" if sys.stderr.isatty() else "\n" * (status == INTERRUPTED_STATUS)
    print(f"{line_start}genesel: {message}", file=sys.stderr)
    sys.exit(status)
