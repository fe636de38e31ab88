"""Turn the parameters of a notebook or a command into a `Study`."""

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import genesel
from genesel._utils.errors import InputError
from genesel.datasets import DATASETS, load
from genesel.options import ReadOptions
from genesel.readers import read
from genesel.readers.dataset_file import is_dataset_file
from genesel.study import Study


def load_study(parameters: Mapping[str, Any]) -> Study:
    """Load the study that a notebook's parameters describe, as in `gs.load_study(globals())`.

    Parameters
    ----------
    parameters
        `expression`, or if that is empty `dataset`: an expression file, a dataset file or the name of a
        registered data set. Several dataset files or names, in a list, are combined as cohorts. Keys named
        like arguments of `gs.read` apply to an expression file. Other keys and empty values are ignored.
    """
    source = parameters.get("expression") or parameters.get("dataset")
    sources = [str(item) for item in (source if isinstance(source, list | tuple) else [source]) if item]
    if not sources:
        raise InputError("No input: give an expression file, a dataset file or the name of a data set.")
    options = ReadOptions.parse({option.name: parameters.get(option.name) for option in fields(ReadOptions)})
    expression_files = [source for source in sources if not _is_dataset(source)]
    if expression_files and not parameters.get("expression"):
        return load(expression_files[0])  # raises the error that lists the registered names
    if expression_files and len(sources) > 1:
        raise InputError(
            f"{expression_files[0]} is not a dataset file. To combine cohorts, describe each one in a "
            "dataset file (.yml), and pass those."
        )
    if expression_files:
        return read(sources[0], **options)
    return _load_datasets(sources, options.keys() - {"mygene"})  # `mygene` also applies to the annotation


def _load_datasets(sources: list[str], unused: set[str]) -> Study:
    if name := min(unused, default=None):
        raise InputError(
            f"`{name}=` applies only to an expression file, but {sources[0]} is a data set. "
            f"Give it as the key `{name}` of a dataset file."
        )
    if len(sources) == 1:
        return load(sources[0])
    if len({os.path.realpath(source) for source in sources}) < len(sources):
        raise InputError("The same data set is given twice.")
    stems = [Path(source).stem for source in sources]
    names = stems if len(set(stems)) == len(stems) else sources
    return genesel.combine({name: load(source) for name, source in zip(names, sources, strict=True)})


def _is_dataset(source: str) -> bool:
    return is_dataset_file(source) or (source in DATASETS and not Path(source).is_file())
