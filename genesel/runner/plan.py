"""Read and validate a plan: which notebooks to run, on which data sets, with which parameters."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter, ValidationError

from genesel._utils.errors import InputError
from genesel._utils.resources import get_bundled_path
from genesel._utils.yaml_files import read_yaml
from genesel.runner.notebook import Job, Notebook, format_unknown_name, read_notebook


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    notebook: str
    datasets: list[str] | None = Field(None, min_length=1)
    id: object = None  # YAML parses an id such as 2024 as a number
    parameters: dict[str, JsonValue] | None = None


class _Plan(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    version: Literal[1]
    reports: list[_Entry] = Field(min_length=1)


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
    content = read_yaml(path)
    if not isinstance(content, dict) or "version" not in content:
        raise InputError(f"{path} is not a plan: it needs `version: 1` and a list of `reports`.")
    if content["version"] != 1:
        raise InputError(
            f"{path} has version {content['version']!r}; this genesel reads `version: 1`, unquoted."
        )
    try:
        plan = _Plan.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path}, {_format_validation_error(error)}") from None
    jobs: dict[str, Job] = {}
    for number, entry in enumerate(plan.reports, 1):
        try:
            for job in _expand_entry(entry, path.parent):
                if jobs.setdefault(job.key.casefold(), job) is not job:
                    raise InputError(f"Two reports would share the directory {job.key}. Give one an `id`.")
        except InputError as error:
            raise InputError(f"{path}, entry {number}: {error}") from None
    return list(jobs.values())


def _format_validation_error(error: ValidationError) -> str:
    # A misspelt key also makes the intended key missing, so it is reported first.
    first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
    match first["loc"]:
        case ("reports", int(index), *keys):
            location, known_keys = f"entry {index + 1}", _Entry.model_fields
        case _:
            location, known_keys, keys = "top level", _Plan.model_fields, list(first["loc"])
    if first["type"] == "extra_forbidden":
        return f"{location}: {format_unknown_name('key', keys[0], known_keys)}"
    field = f", `{'.'.join(map(str, keys[:2]))}`" if keys else ""
    problem = "Input should be a mapping" if first["type"] == "model_type" else first["msg"]
    return (
        f"{location}{field}: {problem}{'' if first['type'] == 'missing' else f' (got {first["input"]!r})'}."
    )


def _expand_entry(entry: _Entry, directory: Path) -> Iterator[Job]:
    notebook, overrides = read_notebook(entry.notebook, directory), entry.parameters or {}
    if entry.id is not None and not re.fullmatch(r"\w[\w.-]*", str(entry.id)):
        raise InputError(f"The id {entry.id!r} names a directory: use letters, digits, '-', '_' and '.'.")
    if overrides.get("output_directory") and notebook.path.parent == get_paper_plan_path().parent:
        raise InputError("A plan cannot set `output_directory`. Pass `out=`, or give the entry an `id`.")
    variants: list[dict[str, object]]
    if entry.datasets is None:
        variants = [{}]
    elif overrides.keys() & {"dataset", "datasets"}:
        raise InputError("Name the data sets under `datasets` or under `parameters`, not both.")
    elif "datasets" in notebook.defaults:
        variants = [{"datasets": entry.datasets}]
    else:
        variants = [{"dataset": dataset} for dataset in entry.datasets]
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
    if default is None or (name, value) == ("n_genes", "auto"):  # papermill cannot parse a union annotation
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
    candidates = [other for other in paper_jobs if other.notebook.path == job.notebook.path]
    dataset = job.parameters.get("dataset")
    candidates = [other for other in candidates if other.parameters.get("dataset") == dataset] or candidates
    differences = [
        [
            f"{key} = {json.dumps(job.parameters[key])} instead of {json.dumps(value)}"
            for key, value in other.parameters.items()
            if key != "dataset" and job.parameters[key] != value
        ]
        for other in candidates
    ]
    closest = min(differences, key=len, default=[])
    return f"Not the paper's parameters: {'; '.join(closest)}." if closest else ""
