"""Read and validate a plan: which notebooks to run, on which data sets, with which parameters."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter, ValidationError

from genesel._utils.errors import InputError, format_unknown_name, format_validation_error
from genesel._utils.resources import get_bundled_path
from genesel._utils.yaml_files import read_yaml
from genesel.runner.notebook import Job, Notebook, read_notebook


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    notebook: str
    datasets: list[str] | None = Field(None, min_length=1)
    id: object = None  # YAML parses an id such as 2024 as a number
    parameters: dict[str, JsonValue] | None = None


def get_paper_plan_path() -> Path:
    """Return the path of the bundled plan, whose parameters count as the papers' own."""
    return get_bundled_path("notebooks/plan.yml").resolve()


def read_plan(path: Path) -> list[Job]:
    """Return the jobs of a plan. An invalid plan raises `InputError`."""
    jobs, paper_plan = _read_jobs(path), get_paper_plan_path()
    paper_jobs = jobs if path.resolve() == paper_plan else _read_jobs(paper_plan)
    commands = {paper_plan: ["run"], paper_plan.with_name("demo.yml"): ["demo"]}
    command = ["genesel", *commands.get(path.resolve(), ["run", path.name])]
    return [
        replace(
            job,
            notice=_format_notice(job, paper_jobs),
            command=shlex.join([*command, "--only", job.key, "--force"]),
        )
        for job in jobs
    ]


def _read_jobs(path: Path) -> list[Job]:
    content: Any = read_yaml(path)
    is_plan = (
        isinstance(content, dict) and content.get("version") == 1 and content.keys() == {"version", "reports"}
    )
    if not (is_plan and isinstance(content["reports"], list) and content["reports"]):
        raise InputError(
            f"{path} is not a plan: it needs `version: 1`, a list of `reports`, and no other key."
        )
    jobs: dict[str, Job] = {}
    for number, entry in enumerate(content["reports"], 1):
        try:
            for job in _expand_entry(_Entry.model_validate(entry), path.parent):
                if jobs.setdefault(job.key.casefold(), job) is not job:
                    raise InputError(f"Two reports would share the directory {job.key}. Give one an `id`.")
        except (InputError, ValidationError) as error:
            reason = (
                error
                if isinstance(error, InputError)
                else format_validation_error(error, _Entry.model_fields)
            )
            raise InputError(f"{path}, entry {number}: {reason}") from None
    return list(jobs.values())


def _expand_entry(entry: _Entry, directory: Path) -> Iterator[Job]:
    notebook, overrides = read_notebook(entry.notebook, directory), entry.parameters or {}
    if entry.id is not None and not re.fullmatch(r"\w[\w.-]*", str(entry.id)):
        raise InputError(f"The id {entry.id!r} names a directory: use letters, digits, '-', '_' and '.'.")
    if overrides.get("output_directory") and notebook.path.parent == get_paper_plan_path().parent:
        raise InputError("A plan cannot set `output_directory`. Pass `out=`, or give the entry an `id`.")
    variants = _list_variants(entry, notebook)
    for variant in variants:
        notebook.check_parameter_names([*overrides, *variant])
        for name, value in (overrides | variant).items():
            _check_type(notebook, name, value)
        parameters = notebook.defaults | overrides | variant
        dataset = None if overrides.get("expression") and not variant else parameters.get("dataset")
        datasets = parameters.get("datasets")
        for other in datasets if isinstance(datasets, list) else []:
            _get_dataset_name(other, directory)
        name = _get_dataset_name(dataset, directory) if dataset else "all"
        if entry.id is not None:
            name = f"{entry.id}-{name}" if len(variants) > 1 else str(entry.id)
        yield Job(notebook, notebook.path.stem, name, parameters)


def _list_variants(entry: _Entry, notebook: Notebook) -> list[dict[str, object]]:
    """The data set parameters of each of an entry's reports."""
    if entry.datasets is None:
        return [{}]
    if {"dataset", "datasets"} & set(entry.parameters or {}):
        raise InputError("Name the data sets under `datasets` or under `parameters`, not both.")
    if "datasets" in notebook.defaults:
        return [{"datasets": entry.datasets}]
    return [{"dataset": dataset} for dataset in entry.datasets]


def _get_dataset_name(dataset: object, directory: Path) -> str:
    """Return a registered data set's name, or a dataset file's name without its suffix."""
    from genesel.datasets import DATASETS

    if str(dataset) in DATASETS:
        return str(dataset)
    path = directory / Path(str(dataset)).expanduser()
    if path.suffix.lower() not in (".yml", ".yaml"):
        raise InputError(format_unknown_name("data set", dataset, DATASETS))
    if not path.is_file():
        raise InputError(f"Dataset file not found: {path}")
    return re.sub(r"^\W|[^\w.-]", "_", path.stem)


def _check_type(notebook: Notebook, name: str, value: object) -> None:
    """Raise `InputError` unless `value` has the parameter's annotated type, or else its default's type."""
    default = notebook.defaults[name]
    # papermill cannot parse a union annotation, which these would need.
    is_unchecked = value in ("auto", None) if name == "n_genes" else default is None
    if is_unchecked:
        return
    inferred = type(default).__name__
    if isinstance(default, list) and default and None not in default:
        inferred = f"list[{' | '.join(sorted({type(item).__name__ for item in default}))}]"
    expected = notebook.annotations.get(name, inferred)
    try:
        adapter = TypeAdapter(eval(expected, {}))  # the notebook is about to be executed in any case
    except NameError:  # the annotation names a type that the notebook imports
        return
    try:
        adapter.validate_json(json.dumps(value), strict=True)
    except ValidationError:
        raise InputError(f"`{name}` must have type {expected}, not {value!r}.") from None


def _format_notice(job: Job, paper_jobs: list[Job]) -> str:
    """List the differences from the closest job of the bundled plan that has the same notebook."""
    candidates = [
        other for other in paper_jobs if other.notebook.path == job.notebook.path and job.notebook.is_paper
    ]
    dataset = job.parameters.get("dataset")
    candidates = [other for other in candidates if other.parameters.get("dataset") == dataset] or candidates
    differences = [
        [
            f"{key} = {json.dumps(job.parameters[key])} instead of {json.dumps(value)}"
            for key, value in other.parameters.items()
            if key not in ("dataset", "datasets") and job.parameters[key] != value
        ]
        for other in candidates
    ]
    closest = min(differences, key=len, default=[])
    return f"Not the paper's parameters: {'; '.join(closest)}." if closest else ""
