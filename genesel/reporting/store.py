"""Write a report without replacing its inputs, another notebook's report, or a file of the user's."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TypedDict, cast

from filelock import FileLock

from genesel._utils.errors import InputError, format_items
from genesel._utils.resources import compute_checksum, write_atomically

RECORD_FILE = "report.json"
PAGE_FILE = "index.html"
SEARCH_FILE = "search.gz"
GENERATOR_MARK = "Written by genesel"  # near the start of every page and README
STAGING_VARIABLE = "GENESEL_STAGING_DIRECTORY"  # set by the runner, which publishes that directory itself
COMMAND_VARIABLE = "GENESEL_COMMAND"  # set for the notebook of a command, whose messages name options
_FORMAT = "genesel-report-1"
_LOCK_FILE = ".genesel.lock"
_JOURNAL_FILE = ".pending.json"  # lists the files of a `publish` call that has not finished


class Record(TypedDict, total=False):
    """The content of `report.json`. A notebook run without the runner has only the first seven keys."""

    format: str
    finding: str
    details: str  # what qualifies the finding
    cover: str | None
    files: dict[str, str]
    private: list[str]  # the files and parameters that name samples, which the page omits
    experiment: str  # only a run of the same name replaces the report
    fingerprint: str | None
    title: str
    notice: str
    notebook: str
    command: str
    parameters: dict[str, object]
    seed: object
    versions: dict[str, str]
    inputs: dict[str, str]


def read_record(directory: Path) -> Record:
    """Return the record of the report in `directory`, or an empty one if there is no report."""
    try:
        record = json.loads((directory / RECORD_FILE).read_bytes())
    except OSError, ValueError:
        return {}
    return cast(Record, record) if isinstance(record, dict) and record.get("format") == _FORMAT else {}


def lock_directory(directory: Path) -> FileLock:
    """Create `directory`, and return the reentrant lock that every writer holds."""
    directory.mkdir(parents=True, exist_ok=True)
    return FileLock(directory.resolve() / _LOCK_FILE, is_singleton=True)


def check_replaceable(directory: Path, names: Iterable[str]) -> None:
    """Raise `InputError` if one of `names` exists, and genesel did not write it or it was edited since."""
    ancestor = _find_ancestor(directory)
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise InputError(f"Cannot write the report: {ancestor} is not a writable directory.")
    # Without a lock file there is no other writer, and a refused directory stays unchanged.
    with lock_directory(directory) if (directory / _LOCK_FILE).exists() else nullcontext():
        generated = _list_generated_files(directory)
        existing = sorted({name for name in names if (directory / name).exists()})
        conflicts = [name for name in existing if not _is_generated_file(directory / name, generated)]
    if conflicts:
        raise InputError(
            f"{directory} contains {format_items(conflicts)}, which genesel did not write or which was "
            "edited since. Nothing was replaced: move the file, or choose another output directory."
        )


def check_directory(directory: Path, experiment: str, names: Iterable[str], inputs: Iterable[Path]) -> None:
    """Raise `InputError` unless the report of `experiment`, with the files `names`, can be written."""
    record = read_record(directory)
    owner = record.get("experiment") or Path(record.get("notebook", "")).stem
    if owner not in ("", experiment):
        raise InputError(
            f"{directory} contains a report of {owner!r}, which this run would replace. "
            "Nothing was replaced: choose another output directory."
        )
    replaced, input_paths = [RECORD_FILE, *record.get("files", {}), *names], set(map(Path.resolve, inputs))
    if used := sorted({name for name in replaced if (directory / name).resolve() in input_paths}):
        raise InputError(
            f"{directory} contains {format_items(used)}, which this run reads and would replace. "
            "Nothing was replaced: choose another output directory."
        )
    check_replaceable(directory, replaced if experiment else [RECORD_FILE, *names])
    try:
        with tempfile.TemporaryDirectory(prefix=".genesel-", dir=_find_ancestor(directory)) as scratch:
            lock_directory(Path(scratch)).acquire().lock.release()
        for path in filter(Path.is_file, (directory / name for name in replaced)):
            path.open("r+b").close()  # Windows refuses this for a file that is open in Excel
    except OSError as error:
        raise InputError(f"Cannot lock or write the files in {directory}: {error}.") from error


def publish(
    directory: Path, files: Mapping[str, bytes], record: Record, *, keep_others: bool = False
) -> None:
    """Write `files` and `record` into `directory`. The next call repairs an interrupted one.

    Nothing is replaced until all files are on the disk. The previous page and executed notebook are deleted
    first, and the previous report's other unedited files last, unless `keep_others` is set.
    """
    with lock_directory(directory):
        check_replaceable(directory, [RECORD_FILE, *files])
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        generated = _list_generated_files(directory) | checksums.items()
        others = {directory / Path(name).name for name, _ in generated if name not in files}
        others = {path for path in (*others, directory / PAGE_FILE) if _is_generated_file(path, generated)}
        pages = {path for path in others if path.name == PAGE_FILE or path.suffix == ".ipynb"}
        kept = others - pages if keep_others else set()
        checksums |= {path.name: compute_checksum(path) for path in kept}
        text = json.dumps({"format": _FORMAT, **record, "files": dict(sorted(checksums.items()))}, indent=1)
        files = {**files, RECORD_FILE: f"{text}\n".encode()}
        with tempfile.TemporaryDirectory(prefix=".genesel-", dir=directory) as partial:
            for name, content in files.items():
                Path(partial, name).write_bytes(content)
            write_atomically(directory / _JOURNAL_FILE, json.dumps(sorted(generated)).encode())
            for path in pages:
                path.unlink()
            for name in files:
                Path(partial, name).replace(directory / name)
        for path in others - pages - kept:
            path.unlink()
        (directory / _JOURNAL_FILE).unlink()


def is_complete(directory: Path) -> bool:
    """Return whether every recorded file is intact. SVG files may be absent, as in a fresh clone."""
    files = read_record(directory).get("files", {})
    return not (directory / _JOURNAL_FILE).exists() and all(
        compute_checksum(directory / name) == checksum
        if (directory / name).is_file()
        else name.endswith(".svg")
        for name, checksum in files.items()
    )


def read_header(path: Path) -> str:
    """Return the first 200 characters of a file, or "" if it does not exist."""
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(200)


def _list_generated_files(directory: Path) -> set[tuple[str, str]]:
    """Return the name and checksum of each file that genesel wrote into `directory`."""
    journal_path = directory / _JOURNAL_FILE
    journal = json.loads(journal_path.read_bytes()) if journal_path.is_file() else []
    return {*map(tuple, journal), *read_record(directory).get("files", {}).items()}


def _is_generated_file(path: Path, generated: set[tuple[str, str]]) -> bool:
    if path.name == RECORD_FILE:
        return bool(read_record(path.parent))
    if path.name in (PAGE_FILE, "README.md") and GENERATOR_MARK in read_header(path):
        return True
    return path.is_file() and (path.name, compute_checksum(path)) in generated


def _find_ancestor(directory: Path) -> Path:
    return next(path for path in (directory, *directory.absolute().parents) if path.exists())
