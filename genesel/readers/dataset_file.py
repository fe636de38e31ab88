"""Dataset files: the arguments of `read` as versioned YAML."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from genesel._utils.errors import InputError, parse_flag
from genesel._utils.resources import register_input_file
from genesel.options import CLASS_OPTIONS, OUTCOME_OPTIONS, ReadOptions
from genesel.readers.annotation import is_platform_name

_FLAGS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


def is_dataset_file(source: object) -> bool:
    """Whether `source` is the path of a YAML dataset file."""
    return isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith((".yml", ".yaml"))


def resolve_options(source: Any, arguments: Mapping[str, Any]) -> tuple[Any, ReadOptions, dict[str, Any]]:
    """The matrix, its options and any steps of its recipe. The arguments override a dataset file's keys."""
    given = ReadOptions.parse(arguments)
    if not is_dataset_file(source):
        return source, ReadOptions(**given), {}
    file = register_input_file(source)
    try:
        source, stored, steps = _parse_keys(file)
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from error
    # The file's classes belong to its own outcome, and one of its two classes to the other.
    is_other_outcome = any(stored.get(key) != given[key] for key in given.keys() & OUTCOME_OPTIONS)
    replaced = (
        OUTCOME_OPTIONS + CLASS_OPTIONS
        if is_other_outcome
        else CLASS_OPTIONS
        if given.keys() & CLASS_OPTIONS
        else ()
    )
    return (
        source,
        ReadOptions(**{key: value for key, value in stored.items() if key not in replaced} | given),
        steps,
    )


def _parse_keys(file: Path) -> tuple[str, dict[str, Any], dict[str, Any]]:
    from genesel._utils.yaml_files import read_yaml

    if not isinstance(content := read_yaml(file, as_text=True), dict) or content.pop("version", None) != "1":
        raise InputError(
            "this release reads dataset files with lines such as 'version: 1' and 'path: expr.csv'."
        )
    keys = {k: v for k, v in content.items() if v not in ("", "~") and (v != "null" or k in CLASS_OPTIONS)}
    keys["path"] = keys.pop("expression", keys.get("path"))
    for key in keys.keys() & {"mygene", "standardise"}:
        keys[key] = parse_flag(key, _FLAGS.get(str(keys[key]).lower(), keys[key]))
    for key in keys.keys() & {"path", "labels", "annotation"}:
        if not isinstance(keys[key], str) or is_dataset_file(keys[key]):
            raise InputError(f"{key!r} must name a file, and not another dataset file.")
        if (resolved := file.parent / Path(keys[key]).expanduser()).exists() or not is_platform_name(
            keys[key]
        ):
            keys[key] = os.fspath(resolved)
    steps = {
        key: str(keys.pop(key)) if key == "impute" else keys.pop(key)
        for key in keys.keys() & {"standardise", "impute"}
    }
    return keys.pop("path"), ReadOptions.parse(keys), steps
