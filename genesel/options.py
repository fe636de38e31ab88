"""The options of `read`, from which its docstring, a dataset file's keys and the commands follow."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from genesel._utils.errors import InputError, format_unknown_name, parse_flag

OUTCOME_OPTIONS, CLASS_OPTIONS = ("label", "time", "event", "continuous"), ("positive", "negative")
LAYOUT_OPTIONS = (
    "annotation",
    "orientation",
    "id_column",
    "layer",
    "species",
    "transform",
)  # these need no outcome


def declare_option(metavar: str, description: str, default: object = None) -> Any:
    """An option's field. One whose default is `()` takes a name or a list of names."""
    return field(default=default, metadata={"metavar": metavar, "help": description})


@dataclass
class ReadOptions:
    """Column and class names are converted to text, since papermill and YAML parse some as numbers."""

    # fmt: off
    labels: Any = declare_option("FILE",
        "A sample sheet or GEO series matrix, joined by sample id, or a CLS file. Or a DataFrame.")
    label: str | None = declare_option("COLUMN",
        "The annotation with two or more classes. It is not needed where a sheet has only one candidate.")
    positive: tuple[str, ...] = declare_option("CLASS",
        "The class to detect; alone, against all others. For survival, each value that means an event.", ())
    negative: str | None = declare_option("CLASS", "The class to compare it with.")
    time: tuple[str, ...] = declare_option("COLUMN",
        "Survival: the follow-up time, or one column for events and one for the censored.", ())
    event: str | None = declare_option("COLUMN", "Survival: whether the event occurred.")
    continuous: str | None = declare_option("COLUMN", "A continuous outcome.")
    covariates: tuple[str, ...] = declare_option("COLUMN",
        "Clinical annotations. Genes are then ranked by what they add to them.", ())
    keep: Any = declare_option("COLUMN=VALUE",
        "Use only the samples with one of these values in each column. In Python, a dict of lists.", ())
    shared_samples: bool = declare_option("",
        "Use the samples that both the matrix and the sheet have, although each has others.", False)
    group: str | None = declare_option("COLUMN", "Each sample's subject, or none; by default inferred.")
    group_pattern: str | None = declare_option("REGEX",
        "Its first group captures the subject from that column, or else from the sample id.")
    batch: tuple[str, ...] = declare_option("COLUMN",
        "Each sample's batch, or none; by default inferred.", ())
    annotation: Any = declare_option("FILE",
        "A GPL file, a table of feature ids and genes, or GPL80, GPL8300, GPL96 or GPL570.")
    transform: str = declare_option("NAME",
        "auto, counts, intensities, proteins, ct, delta-ct, betas, logs, natural-logs, asinh, log10 "
        "or none.", "auto")
    mygene: bool = declare_option("", "Send gene ids to mygene.info for names and summaries.", False)
    orientation: str = declare_option("NAME", "auto, genes-in-rows or genes-in-columns.", "auto")
    id_column: str | None = declare_option("COLUMN", "The column that names the rows; by default inferred.")
    layer: str | None = declare_option("NAME",
        "An AnnData's layer or raw, or the measure in a table that has several, such as TPM or Cq.")
    species: str | None = declare_option("NAME", "Such as human or mouse; by default inferred.")
    housekeeping: tuple[str, ...] = declare_option("GENE",
        "The reference genes that normalise each sample.", ())
    # fmt: on

    @classmethod
    def parse(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments that differ from their defaults, converted. An unknown name is refused."""
        declared, given = {option.name: option for option in fields(cls)}, {}
        for name, value in arguments.items():
            if name not in declared:
                raise InputError(format_unknown_name("option", name, declared))
            default = declared[name].default
            if value is not None and declared[name].metadata["metavar"] != "FILE":
                value = _convert_value(name, value, default)
            if value is not None and not (isinstance(value, str | tuple | bool) and value in (default, "")):
                given[name] = value
        return given

    def list_columns(self) -> set[str]:
        """The names, in lower case, of the sample annotations that the options refer to."""
        single = [self.label, self.event, self.continuous, self.group]
        names = [*single, *self.time, *self.batch, *self.covariates, *self.keep]
        return {name.lower() for name in names if name and name != "none"}


def _convert_value(name: str, value: Any, default: object) -> Any:
    if isinstance(default, bool):
        return parse_flag(name, value)
    if name == "keep":
        return _convert_conditions(value) or ()
    is_single = isinstance(value, str) or not hasattr(value, "__iter__")
    if default == ():
        return tuple(filter(None, map(str, [value] if is_single else value)))
    if not is_single:
        raise InputError(f"`{name}=` takes one value, not {value!r}.")
    return str(value)


def _convert_conditions(value: Any) -> dict[str, list[str]]:
    """The values by column, from a dict or from texts such as "tissue=liver"."""
    if isinstance(value, Mapping):
        return {str(key): list(_convert_value("", values, ())) for key, values in value.items()}
    conditions: dict[str, list[str]] = {}
    for text in _convert_value("", value, ()):
        column, sign, cell = text.partition("=")
        if not sign:
            raise InputError(f"`keep=` takes a column and a value, as in 'tissue=liver', not {text!r}.")
        conditions.setdefault(column.strip(), []).append(cell.strip())
    return conditions


def document_options[Function: Callable](function: Function) -> Function:
    """Give a function that takes `**options` the signature and the documentation of `ReadOptions`."""
    parameters = dict(inspect.signature(function).parameters)
    del parameters["options"]
    for option in fields(ReadOptions):
        keyword = inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
        parameters.setdefault(option.name, keyword)
    text = "\n".join(f"{option.name}\n    {option.metadata['help']}" for option in fields(ReadOptions))
    vars(function)["__signature__"] = inspect.Signature(list(parameters.values()))
    function.__doc__ = (function.__doc__ or "").replace("**options", text)
    return function
