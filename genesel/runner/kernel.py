"""Execute one notebook with papermill, and return its files without time stamps or machine paths."""

import json
import logging
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterable
from html import escape
from importlib.metadata import version
from pathlib import Path
from subprocess import DEVNULL
from textwrap import indent
from typing import TYPE_CHECKING, Any, TextIO

from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner
from jupyter_core.utils import run_sync

import genesel
from genesel._utils.errors import DownloadError, InputError
from genesel._utils.resources import compute_checksum
from genesel.reporting.store import RECORD_FILE, STAGING_VARIABLE, Record
from genesel.runner import GC_THRESHOLD, NotebookError
from genesel.runner.notebook import Job

if TYPE_CHECKING:
    from nbformat import NotebookNode

_LIBRARIES = ("goatools", "matplotlib", "numba", "numpy", "pandas", "scikit-learn", "scipy", "seaborn")
# Runs after the notebook's own cells, and is then removed.
_LAST_CELL = """import json, pathlib, genesel._utils.resources, genesel.reporting.background
state = [genesel._utils.resources.inputs_read, genesel.reporting.background.wait_for_files()]
genesel._utils.parallel.stop_workers()
pathlib.Path({!r}).write_text(json.dumps(state, default=str))"""
# The errors of a cell that a command prints without the cell. joblib raises the last if a worker is killed.
_USER_ERRORS = {
    "InputError": InputError,
    "DownloadError": DownloadError,
    "MemoryError": MemoryError,
    "TerminatedWorkerError": MemoryError,
}
_run_ids_by_kernel: dict[_KernelManager, str] = {}  # the running kernels of this process
_cancelled_run_ids: set[str] = set()


class _KernelManager(AsyncKernelManager):
    """Keeps its client, whose channels papermill leaves open on a kernel that it did not start."""

    last_client: AsyncKernelClient | None = None

    def client(self, **options: object) -> AsyncKernelClient:  # type: ignore[override]
        self.last_client = super().client(**options)
        return self.last_client


def cancel_run(run_id: str) -> None:
    """Kill the kernels that this process has started for a run, with their child processes."""
    _cancelled_run_ids.add(run_id)  # for a kernel that is still starting
    for kernel, kernel_run_id in list(_run_ids_by_kernel.items()):
        if kernel_run_id == run_id and isinstance(kernel.provisioner, LocalProvisioner):
            run_sync(kernel.provisioner.kill)()


def execute_job(
    job: Job,
    working_directory: Path | None,
    environment: dict[str, str],
    run_id: str,
    stderr: TextIO | None = None,
) -> tuple[dict[str, bytes], Record]:
    """Run a job in a temporary directory, and return the report's files and its record.

    The kernel's stderr is copied to `stderr`.

    Raises
    ------
    NotebookError
        If a cell fails. Its cause is the cell's `InputError`, `DownloadError` or `MemoryError`, if any.
    """
    with tempfile.TemporaryDirectory(prefix="genesel-", ignore_cleanup_errors=True) as temporary_name:
        temporary = Path(temporary_name)
        staging, working_directory = temporary / "report", working_directory or temporary
        staging.mkdir()
        notebook = _run_kernel(job, staging, working_directory, environment, run_id, stderr)
        paths, images = json.loads((temporary / "inputs").read_text())
        inputs = {name: Path(path) for name, path in paths.items()}
        files = {path.name: path.read_bytes() for path in sorted(staging.iterdir()) if path.is_file()}
        input_paths = [*inputs.values(), *job.find_input_paths(working_directory)]
        redactor = _PathRedactor(
            [staging, temporary, working_directory, *(path.parent for path in input_paths)]
        )
        checksums: dict[str, str] = {}
        for name, path in sorted(inputs.items()):
            name, checksum = redactor.redact(name), compute_checksum(path)
            checksums[name if checksums.get(name, checksum) == checksum else f"{name} ({checksum[:8]})"] = (
                checksum
            )
    for name, content in files.items():
        if name.endswith((".tsv", ".txt", ".json")):
            text = redactor.redact(content.decode(errors="surrogateescape"))
            files[name] = text.encode(errors="surrogateescape")
    record = redactor.redact(
        {"title": job.notebook.title, "finding": "", "cover": None}
        | json.loads(files.pop(RECORD_FILE, b"{}"))
        | {
            "experiment": job.experiment,
            "notice": job.notice,
            "notebook": job.notebook.path.name,
            "command": job.command,
            "parameters": job.parameters,
            "seed": job.parameters.get("seed"),
            "versions": {"python": platform.python_version(), "genesel": genesel.__version__}
            | {name: version(name) for name in _LIBRARIES},
            "inputs": checksums,
        }
    )
    normalized = redactor.redact(_normalize_notebook(notebook, record))
    text = _insert_images(json.dumps(normalized, indent=1, sort_keys=True, ensure_ascii=False), images)
    return files | {job.notebook.path.name: f"{text}\n".encode(errors="replace")}, record


def _run_kernel(
    job: Job,
    staging: Path,
    working_directory: Path,
    environment: dict[str, str],
    run_id: str,
    stderr: TextIO | None,
) -> NotebookNode:
    temporary = staging.parent
    # With no directories to search, "python3" is this interpreter, whatever kernels are installed.
    kernel = _KernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    kernel.connection_file = str(temporary / "kernel.json")
    if os.name == "posix" and len(bytes(temporary)) < 90:  # a socket path is limited to about 100 bytes
        kernel.transport, kernel.ip = "ipc", str(temporary / "ipc")
    variables = {STAGING_VARIABLE: str(staging), "IPYTHONDIR": str(temporary), "PYTHONHASHSEED": "0"}
    _run_ids_by_kernel[kernel] = run_id
    try:
        run_sync(kernel.start_kernel)(
            extra_arguments=[
                "--HistoryManager.enabled=False",
                f"--IPKernelApp.exec_lines=__import__('gc').set_threshold({GC_THRESHOLD})",
                "--IPKernelApp.exec_lines=__import__('pandas')",  # while this process imports papermill
            ],
            cwd=str(working_directory),
            # A killed kernel cannot delete joblib's memory-mapped files.
            env={"JOBLIB_TEMP_FOLDER": str(temporary)} | dict(os.environ) | environment | variables,
            stdout=DEVNULL,
            stderr=DEVNULL,
        )
        if run_id in _cancelled_run_ids:
            raise NotebookError("the run was cancelled.")
        return _run_papermill(job, kernel, staging, stderr)
    finally:
        if kernel.last_client:
            kernel.last_client.stop_channels()
        if kernel.has_kernel:
            run_sync(kernel.shutdown_kernel)(now=True)
        del _run_ids_by_kernel[kernel]


def _run_papermill(job: Job, kernel: _KernelManager, staging: Path, stderr: TextIO | None) -> NotebookNode:
    # These import slowly, which is why the kernel is started first.
    import nbformat
    import papermill
    from nbclient.exceptions import DeadKernelError

    logging.getLogger("papermill").setLevel("ERROR")  # it warns about a parameter with a union annotation
    source, inputs_path = nbformat.reads(job.notebook.text, as_version=4), staging.with_name("inputs")
    source.cells.append(nbformat.v4.new_code_cell(_LAST_CELL.format(str(inputs_path))))
    parameters = dict(job.parameters)
    if parameters.get("output_directory", "absent") in ("", None):
        parameters["output_directory"] = str(staging)
    started_cells: list[NotebookNode] = []

    def create_error(problem: str) -> NotebookError:
        cells = [cell for cell in started_cells if "injected-parameters" not in cell.metadata.tags]
        return NotebookError(f"cell {len(cells)}: {problem}\n{indent(cells[-1].source, '  | ', bool)}")

    try:
        notebook = papermill.execute_notebook(
            source,
            None,
            parameters,
            kernel_name="python3",
            language="python",
            progress_bar=False,
            stderr_file=stderr,
            km=kernel,
            on_cell_start=lambda cell, cell_index: started_cells.append(cell),
        )
    except papermill.PapermillExecutionError as error:
        cause = _USER_ERRORS[error.ename](error.evalue) if error.ename in _USER_ERRORS else error
        raise create_error(f"{error.ename}: {error.evalue}") from cause
    except DeadKernelError:
        problem = "the kernel died, which usually means that the system killed it for lack of memory"
        raise create_error(f"{problem}.") from MemoryError(problem)
    if not inputs_path.exists():  # papermill counts sys.exit(0) as success
        raise create_error("SystemExit: the notebook exited before its last cell.")
    notebook.cells.pop()
    return notebook


def _normalize_notebook(notebook: NotebookNode, record: Record) -> dict[str, object]:
    """Add the notice to an executed notebook, and remove everything that varies between runs."""
    cells = notebook.cells
    if record["notice"]:
        notice = f'<div class="notice"><strong>{escape(record["notice"], quote=False)}</strong></div>'
        cells.insert(0, {"cell_type": "markdown", "metadata": {"tags": ["notice"]}, "source": notice})
    for index, cell in enumerate(cells):
        tags = cell["metadata"].get("tags")
        cell.update(id=f"cell-{index}", metadata={"tags": tags} if tags else {})
        if tags == ["injected-parameters"]:
            cell["source"] = "\n".join(f"{name} = {value!r}" for name, value in record["parameters"].items())
        if cell["cell_type"] == "code":
            cell["outputs"] = _normalize_outputs(cell["outputs"])
    kernelspec = {"display_name": "Python 3", "language": "python", "name": "python3"}
    metadata = {"kernelspec": kernelspec, "language_info": {"name": "python"}}
    return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}


def _normalize_outputs(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """Drop progress bars and warnings, and merge stdout, whose chunks depend on timing."""
    normalized: list[NotebookNode] = []
    for output in outputs:
        data = output.get("data", {})
        if output.get("name") == "stderr" or "application/vnd.jupyter.widget-view+json" in data:
            continue
        if len(data) > 1:
            data.pop("text/plain", None)  # never displayed beside a richer type, and may contain an address
        if "text" in output and normalized and "text" in normalized[-1]:
            normalized[-1]["text"] += output["text"]
        else:
            normalized.append(output)
    return normalized


def _insert_images(text: str, images: dict[str, str]) -> str:
    """Replace the tokens of `reporting.background`."""
    return re.sub(r"GENESELIMAGE\d+X", lambda match: images.get(match[0], match[0]), text)


class _PathRedactor:
    """Removes this machine's directories from the start of paths."""

    def __init__(self, directories: Iterable[Path]) -> None:
        directories = (*directories, Path(genesel.__file__).parents[1], Path(sys.prefix), Path.home())
        names = {f"{form}{os.sep}" for path in directories if path.name for form in (path, path.resolve())}
        prefixes = {form for name in names for form in (name, escape(name), json.dumps(name)[1:-1])}
        self._prefixes = sorted(prefixes, key=len, reverse=True)
        self._pattern = re.compile(rf"(?<![\w./+])(?:{'|'.join(map(re.escape, self._prefixes))})")

    def redact(self, value: Any) -> Any:
        """Redact every string in a JSON value, except for images."""
        if isinstance(value, dict):
            return {
                key: item if key.startswith("image/") else self.redact(item) for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.redact(item) for item in value]
        has_prefix = isinstance(value, str) and any(prefix in value for prefix in self._prefixes)
        return self._pattern.sub("", value) if has_prefix else value
