"""Run a plan's notebooks into a directory of reports, or one notebook into its own directory."""

import io
import json
import os
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from genesel._utils.errors import (
    DownloadError,
    InputError,
    check_integer,
    format_command_options,
    format_items,
)
from genesel._utils.resources import PathLike, is_offline, register_input_file
from genesel.reporting import store
from genesel.runner import NotebookError, kernel, pages
from genesel.runner.notebook import CODE_FILE, Checksums, Job, read_notebook

type JobFuture = Future[tuple[dict[str, bytes], store.Record]]
_THREAD_VARIABLES = (
    "LOKY_MAX_CPU_COUNT",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def run_plan(
    plan: PathLike | None = None,
    *,
    only: str | None = None,
    out: PathLike | None = None,
    jobs: int | None = None,
    force: bool = False,
    scheduler: str | None = None,
) -> Path:
    """Generate the reports of a plan that are out of date, and return the path of their index page.

    The parameters are the options of `genesel run`.

    Raises
    ------
    InputError
        Before anything runs, for an invalid plan or a file that would be overwritten.
    NotebookError
        After all other notebooks have finished, if any failed.
    """
    from genesel.runner.plan import get_paper_plan_path, read_plan  # `run_notebook` does not need pydantic

    if jobs is not None:
        check_integer("jobs", jobs, 1)
    paper_plan = get_paper_plan_path()
    path = Path(plan).expanduser().absolute() if plan else paper_plan
    planned_jobs = read_plan(path)
    default_directory = Path("reports") if path.resolve() == paper_plan else Path("out", path.stem)
    directory = Path(out).expanduser() if out else default_directory
    working_directory = None if path.parent.resolve() == paper_plan.parent else path.parent
    selected_jobs, checksums = _filter_jobs(planned_jobs, only), Checksums(working_directory)
    stale_jobs = [job for job in selected_jobs if force or not checksums.is_current(job, directory / job.key)]
    store.check_replaceable(directory, [store.PAGE_FILE, "README.md"])
    for job in stale_jobs:
        _check_output_directory(job, directory / job.key, working_directory)
    # Computed first, since an input may change while its notebook runs.
    initial_fingerprints = {job.key: checksums.compute_fingerprint(job) for job in stale_jobs}

    print(f"{len(stale_jobs)} to run, {len(selected_jobs) - len(stale_jobs)} up to date.", file=sys.stderr)
    with _submit_jobs(stale_jobs, working_directory, jobs, scheduler) as jobs_by_future:
        failures = _collect_reports(jobs_by_future, directory, initial_fingerprints, checksums.code)
    index = pages.write_index(directory, [job.key for job in planned_jobs])
    if failures:
        summary = f"{len(failures)} of {len(stale_jobs)} notebooks failed; their previous reports are kept."
        raise NotebookError("\n\n".join([*(failures[key] for key in sorted(failures)), summary]))
    return index


def _collect_reports(
    jobs: dict[JobFuture, Job], directory: Path, fingerprints: dict[str, str], code: str
) -> dict[str, str]:
    """Publish each report as it finishes. Returns the failures by key; the other notebooks continue."""
    failures = {}
    for count, future in enumerate(as_completed(jobs), 1):
        key = jobs[future].key
        try:
            files, record = future.result()
            _publish_report(
                jobs[future],
                directory / key,
                files,
                record | {"fingerprint": fingerprints[key]},
                in_index=True,
            )
            (directory / key / CODE_FILE).write_text(code)
        except Exception as error:  # also a kernel that cannot start
            kind = "" if isinstance(error, NotebookError | InputError) else f"{type(error).__name__}: "
            failures[key] = f"{key} failed: {kind}{error}"
        print(f"[{count}/{len(jobs)}] {key}{' FAILED' if key in failures else ''}", file=sys.stderr)
    return failures


def run_notebook(
    name: str,
    parameters: Mapping[str, object],
    out: PathLike,
    *,
    command: str = "",
    expected_files: Iterable[str] = (),
    source: str = "",
) -> tuple[Path, str]:
    """Run a bundled notebook, or its copy `source`, into `out`. Returns the page's path and the finding.

    The kernel starts in the current directory, and its stderr is forwarded. The page shows `command`. A
    user's file among `expected_files` is refused before the run, and any other when the report is published.
    A cell's `InputError`, `DownloadError` or `MemoryError` is re-raised, any other as `NotebookError`.
    """
    notebook = read_notebook(str(register_input_file(source).absolute()) if source else name)
    directory = Path(out).expanduser()
    notebook.check_parameter_names(parameters)
    overrides = json.loads(json.dumps(dict(parameters), default=os.fspath))
    job = Job(notebook, name, directory.name, notebook.defaults | overrides, command=command)
    _check_output_directory(job, directory, Path.cwd(), expected_files)
    # PYTHONSAFEPATH keeps a user's own pandas.py from being imported.
    environment = _get_settings() | {"PYTHONSAFEPATH": "1", store.COMMAND_VARIABLE: "1"}
    try:
        # In the main thread nbclient would handle Ctrl-C itself, and report it as a dead kernel.
        with _open_executor(1) as (executor, run_id):
            future = executor.submit(
                kernel.execute_job, job, Path.cwd(), environment, run_id, _CommandStderr()
            )
            files, record = future.result()
    except NotebookError as error:
        if isinstance(error.__cause__, InputError | DownloadError | MemoryError):
            raise error.__cause__ from None
        raise
    _publish_report(job, directory, files, record, in_index=False)
    return directory / store.PAGE_FILE, f"{record['finding']} {record.get('details', '')}".strip()


class _CommandStderr(io.StringIO):
    """Forwards text to stderr, with Python arguments rewritten as command options."""

    def write(self, text: str) -> int:
        print(format_command_options(text), end="", file=sys.stderr, flush=True)
        return len(text)


def _check_output_directory(
    job: Job, directory: Path, working_directory: Path | None, expected_files: Iterable[str] = ()
) -> None:
    inputs = [job.notebook.path, *(job.find_input_paths(working_directory) if working_directory else ())]
    names = [store.PAGE_FILE, job.notebook.path.name, *expected_files]
    store.check_directory(directory, job.experiment, names, inputs)


def _publish_report(
    job: Job, directory: Path, files: dict[str, bytes], record: store.Record, *, in_index: bool
) -> None:
    """If `directory` cannot take the finished report, it is saved elsewhere, and `InputError` says where."""
    try:
        with store.lock_directory(directory):
            store.check_directory(directory, job.experiment, [store.PAGE_FILE], [])
            store.publish(directory, files, record)
            pages.write_page(directory, in_index=in_index)
    except (InputError, OSError) as error:
        fallback_directory = Path(tempfile.mkdtemp(prefix="genesel-report-"))
        store.publish(fallback_directory, files, record)
        pages.write_page(fallback_directory, in_index=in_index)
        raise InputError(f"{error}\nThe finished report is in {fallback_directory} instead.") from error


def _filter_jobs(jobs: list[Job], only: str | None) -> list[Job]:
    pattern = (only or "*").rstrip("/")
    matches = [
        job for job in jobs if any(fnmatchcase(part, pattern) for part in (job.key, *job.key.split("/")))
    ]
    if not matches:
        raise InputError(
            f"No report matches {only!r}. The plan has {format_items((j.key for j in jobs), 60)}."
        )
    return matches


def _get_settings() -> dict[str, str]:
    """Return genesel's environment variables, in a form that is valid in another directory or on a worker."""
    directories = {name: os.environ.get(name) for name in ("GENESEL_CACHE", "GENESEL_MIRROR")}
    settings = {name: str(Path(value).absolute()) for name, value in directories.items() if value}
    return settings | ({"GENESEL_OFFLINE": "1"} if is_offline() else {})


@contextmanager
def _submit_jobs(
    jobs: list[Job], working_directory: Path | None, max_workers: int | None, scheduler: str | None
) -> Iterator[dict[JobFuture, Job]]:
    """Start the jobs, and yield them by their futures."""
    if not jobs:
        yield {}
        return
    from joblib import cpu_count

    worker_count = min(max_workers or cpu_count(), len(jobs))
    core_count = 1 if scheduler else max(1, cpu_count() // worker_count)  # dask has one thread per core
    environment = _get_settings() | dict.fromkeys(_THREAD_VARIABLES, str(core_count))
    with _open_executor(worker_count, scheduler) as (executor, run_id), ExitStack() as stack:
        jobs_by_future = {}
        for job in jobs:
            future = executor.submit(kernel.execute_job, job, working_directory, environment, run_id)
            stack.callback(future.cancel)
            jobs_by_future[future] = job
        yield jobs_by_future


@contextmanager
def _open_executor(worker_count: int, scheduler: str | None = None) -> Iterator[tuple[Executor, str]]:
    """Yield an executor and a new run id. No kernel of that run outlives the block."""
    run_id = uuid.uuid4().hex
    with ExitStack() as stack:
        if scheduler:
            from genesel._utils.parallel import connect_scheduler

            client = stack.enter_context(connect_scheduler(scheduler))
            print(f"Workers on the cluster so far: {len(client.nthreads())}.", file=sys.stderr)
            stack.callback(client.run, kernel.cancel_run, run_id, on_error="ignore")
            yield client.get_executor(pure=False), run_id
        else:  # threads suffice, since the kernels do the work
            executor = stack.enter_context(ThreadPoolExecutor(worker_count))
            stack.callback(kernel.cancel_run, run_id)
            yield executor, run_id
