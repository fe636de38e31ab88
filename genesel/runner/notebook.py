"""Source notebooks, their parameters, and the jobs that execute them."""

import ast
import difflib
import json
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from genesel._utils.errors import InputError, format_items
from genesel._utils.resources import get_bundled_path


@dataclass(frozen=True)
class Notebook:
    """A source notebook, with each parameter's default and the source text of its annotation."""

    path: Path
    text: str
    title: str
    defaults: dict[str, object]
    annotations: dict[str, str]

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
    defaults, annotations = {}, {}
    # papermill's own inspection omits a parameter with a union annotation, or with "=" in its comment.
    code = next((source for _, metadata, source in cells if "parameters" in metadata.get("tags", [])), "")
    try:
        for statement in ast.parse(code).body:
            match statement:
                case ast.Assign([ast.Name(key)], value):
                    defaults[key] = ast.literal_eval(value)
                case ast.AnnAssign(ast.Name(key), annotation, ast.expr() as value):
                    defaults[key], annotations[key] = ast.literal_eval(value), ast.unparse(annotation)
                case _:
                    raise ValueError(ast.unparse(statement))
        defaults = json.loads(json.dumps(defaults))  # papermill passes JSON types only
    except (SyntaxError, ValueError, TypeError) as error:
        raise InputError(f"The parameters cell of {path.name} may contain only `name = literal`.") from error
    markdown = "\n".join(source for cell_type, _, source in cells if cell_type == "markdown")
    title = next(iter(re.findall(r"^# +(.+)", markdown, re.MULTILINE)), path.stem)
    return Notebook(path.resolve(), text, title.strip(), defaults, annotations)


def format_unknown_name(kind: str, name: object, known_names: Collection[str]) -> str:
    """Format the message for an unknown name, with the closest known one."""
    matches = difflib.get_close_matches(str(name), list(known_names), n=1)
    hint = (
        f"Did you mean {matches[0]!r}?" if matches else f"Known: {format_items(known_names, 30) or 'none'}."
    )
    return f"Unknown {kind} {name!r}. {hint}"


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
