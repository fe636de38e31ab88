"""Source notebooks, the jobs that execute them, and whether a job's report is up to date."""

import ast
import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import genesel
from genesel._utils.errors import InputError, format_unknown_name
from genesel._utils.resources import compute_checksum, get_bundled_path, load_registry
from genesel._utils.text import TEMPLATE_DIRECTORY
from genesel.reporting import store

CODE_FILE = ".genesel-code"


@dataclass(frozen=True)
class Notebook:
    """A source notebook, with each parameter's default and the source text of its annotation."""

    path: Path
    text: str
    title: str
    defaults: dict[str, object]
    annotations: dict[str, str]
    is_paper: bool  # it reproduces a paper, whose parameters are those of the bundled plan

    def check_parameter_names(self, names: Iterable[str]) -> None:
        """Raise `InputError` for the first name that is not a parameter."""
        for name in names:
            if name not in self.defaults:
                raise InputError(format_unknown_name(f"{self.path.name} parameter", name, self.defaults))


@dataclass(frozen=True)
class Job:
    """One report to generate.

    `notice` lists the parameters that differ from the paper's, and `command` reproduces the report.
    """

    notebook: Notebook
    experiment: str
    name: str
    parameters: dict[str, object]
    notice: str = ""
    command: str = ""

    @property
    def key(self) -> str:
        return f"{self.experiment}/{self.name}"

    def find_input_paths(self, working_directory: Path) -> list[Path]:
        """Return the existing paths that the parameters name, and those that a dataset file names."""
        paths = _find_paths(list(self.parameters.values()), working_directory)
        for path in [path for path in paths if path.suffix.lower() in (".yml", ".yaml")]:
            import yaml

            try:
                paths += _find_paths(yaml.safe_load(path.read_bytes()), path.parent)
            except OSError, yaml.YAMLError:
                continue  # the notebook reports the error when it reads the file
        return paths


def read_notebook(name: str, directory: Path | None = None) -> Notebook:
    """Read the notebook at a path relative to `directory`, or else the bundled one of that name."""
    file_name = name if name.endswith(".ipynb") else f"{name}.ipynb"
    search_path = [parent for parent in (directory, get_bundled_path("notebooks")) if parent]
    path = next((parent / file_name for parent in search_path if (parent / file_name).is_file()), None)
    if path is None:
        known_names = sorted({other.stem for parent in search_path for other in parent.glob("*.ipynb")})
        raise InputError(format_unknown_name("notebook", name, known_names))
    try:
        text = path.read_text(encoding="utf-8")
        cells = [(c["cell_type"], c["metadata"], "".join(c["source"])) for c in json.loads(text)["cells"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a notebook: {error}") from error
    code = next((source for _, metadata, source in cells if "parameters" in metadata.get("tags", [])), "")
    markdown = "\n".join(source for cell_type, _, source in cells if cell_type == "markdown")
    title = next(iter(re.findall(r"^# +(.+)", markdown, re.MULTILINE)), path.stem)
    return Notebook(
        path.resolve(),
        text,
        title.strip(),
        *_parse_parameters(code, path.name),
        "genesel" in json.loads(text).get("metadata", {}),
    )


def _parse_parameters(code: str, file_name: str) -> tuple[dict[str, object], dict[str, str]]:
    """papermill's own inspection omits a parameter with a union annotation, or with "=" in its comment."""
    defaults, annotations = {}, {}
    try:
        for statement in ast.parse(code).body:
            match statement:
                case ast.Assign([ast.Name(key)], value):
                    defaults[key] = ast.literal_eval(value)
                case ast.AnnAssign(ast.Name(key), annotation, ast.expr() as value):
                    defaults[key], annotations[key] = ast.literal_eval(value), ast.unparse(annotation)
                case _:
                    raise ValueError(ast.unparse(statement))
        return json.loads(json.dumps(defaults)), annotations  # papermill passes JSON types only
    except (SyntaxError, ValueError, TypeError) as error:
        raise InputError(f"The parameters cell of {file_name} may contain only `name = literal`.") from error


def _find_paths(value: object, directory: Path) -> list[Path]:
    """Return the existing paths among the strings of a nested value."""
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return [path for item in items for path in _find_paths(item, directory)]
    if not isinstance(value, str) or not value:
        return []
    names = dict.fromkeys([value, value.rpartition("#")[0] or value])  # book.xlsx#Sheet2 names a sheet
    paths = [directory / os.path.expanduser(name) for name in names]  # noqa: PTH111 (pathlib may raise)
    return [path for path in paths if path.exists()]


class Checksums:
    """Decides whether a report is up to date. `working_directory` is that of a user's plan, if any.

    A report records its notebook, its inputs and genesel's version. The code's checksum is in a file
    that is not committed, so that only a local rerun notices changed code.
    """

    def __init__(self, working_directory: Path | None) -> None:
        code = [*Path(genesel.__file__).parent.rglob("*.py"), *TEMPLATE_DIRECTORY.glob("*.txt.j2")]
        tables = [
            path for path in get_bundled_path("data").rglob("[!.]*.*") if path.suffix not in (".py", ".pyc")
        ]
        self.code = _hash_json(sorted(map(compute_checksum, code)))
        self._tables, self._working_directory = sorted(map(compute_checksum, tables)), working_directory

    def compute_fingerprint(self, job: Job) -> str:
        """Return the hash of the version, the bundled data, the notebook, its parameters and their files."""
        return _hash_json(
            [
                genesel.__version__,
                self._tables,
                job.notebook.text,
                job.parameters,
                job.notice,
                self._hash_inputs(job),
            ]
        )

    def is_current(self, job: Job, directory: Path) -> bool:
        """Return whether `directory` contains the job's complete report, made from the current inputs."""
        record = store.read_record(directory)
        if record.get("fingerprint") != self.compute_fingerprint(job) or not store.is_complete(directory):
            return False
        # The fingerprint covers these, so a registered file need not be on this machine.
        covered = {
            *self._tables,
            *self._hash_inputs(job),
            *(row["sha256"] for row in load_registry().values()),
        }
        for name, recorded in record["inputs"].items():
            path = self._working_directory / name if self._working_directory else None
            if recorded not in ({compute_checksum(path)} if path and path.is_file() else covered):
                return False
        if not (directory / CODE_FILE).exists():  # a fresh clone
            (directory / CODE_FILE).write_text(self.code)
        return (directory / CODE_FILE).read_text() == self.code

    def _hash_inputs(self, job: Job) -> list[str]:
        paths = job.find_input_paths(self._working_directory) if self._working_directory else []
        return [compute_checksum(path) for path in paths if path.is_file()]


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
