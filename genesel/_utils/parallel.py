"""Run independent tasks on all cores, or on a dask cluster. Results never depend on which."""

import multiprocessing
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from genesel._utils.errors import InputError, check_integer

if TYPE_CHECKING:
    from distributed import Client

BATCHES_PER_WORKER = 12
# Matrix sizes from which threads help, and from which they scale: nearly all time is then outside the GIL.
MIN_THREADED_VALUES, MIN_SCALING_VALUES = 1_000_000, 5_000_000
# The work that justifies starting worker processes, and using started ones.
STARTUP_SECONDS, DISPATCH_SECONDS = 8.0, 0.5
_accumulated_seconds = 0.0
_progress_bar: ContextVar[tqdm | None] = ContextVar("progress_bar", default=None)


@contextmanager
def show_progress(label: str, task_count: int) -> Iterator[tqdm]:
    """A progress bar that appears if the work is slow. Nested calls share the outermost one."""
    if (bar := _progress_bar.get()) is not None:
        bar.total = max(bar.total, bar.n + task_count)
        bar.set_description(label, refresh=False)
        yield bar
        return
    layout = "{desc}{percentage:3.0f}% |{bar:30}| {elapsed}, {remaining} left"
    options = {"delay": 2, "leave": False, "mininterval": 1, "smoothing": 0, "bar_format": layout}
    with tqdm(total=task_count, **options) as bar, _progress_bar.set(bar):
        bar.set_description(label, refresh=False)
        yield bar


def run_tasks[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], *, jobs: int | None, value_count: int, label: str
) -> list[Result]:
    """`[task(item) for item in items]`, where `task` works on a matrix of `value_count` values."""
    if jobs is not None and jobs != -1:
        check_integer("jobs", jobs, 1)
    results: list[Result] = []
    with limit_blas_threads(), show_progress(label, len(items)) as bar:
        client = None if jobs == 1 else _get_open_client()
        for batch in (
            _run_on_cluster(client, task, items) if client else _run_locally(task, items, jobs, value_count)
        ):
            results += batch
            bar.update(len(batch))
    return results


def connect_scheduler(address: str) -> Client:
    """A dask client for the scheduler at `address`. While it is open, its cluster runs the tasks."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("A scheduler needs dask: install genesel with its `dask` extra.") from error
    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a dask scheduler at {address}: {error}") from error


def stop_workers() -> None:
    """End joblib's worker processes. On Windows they would outlive a killed kernel, and hold its files."""
    for process in multiprocessing.active_children():
        process.terminate()


def limit_blas_threads() -> AbstractContextManager[object]:
    """A context in which BLAS uses one thread, so that tasks do not compete for the cores."""
    return _get_thread_pools("scipy.linalg" in sys.modules).limit(limits=1)


@cache
def _get_thread_pools(has_scipy_blas: bool) -> ThreadpoolController:
    """The argument is the cache key: scipy loads a second BLAS library, which an earlier scan lacks."""
    return ThreadpoolController()


def _run_locally[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], jobs: int | None, value_count: int
) -> Iterator[list[Result]]:
    backend, seconds = "threading", 0.0
    if jobs != 1 and value_count < MIN_SCALING_VALUES:
        # The first item compiles the kernels, once for all workers. The second is timed.
        for item in items[:2]:
            started = time.perf_counter()
            result = _run_batch(task, [item])
            seconds = time.perf_counter() - started
            yield result
        items = items[2:]
        if jobs is not None or _should_use_processes(seconds * len(items)):
            backend = "loky"
        elif value_count < MIN_THREADED_VALUES:
            jobs = 1
    if jobs == 1 or not items:
        yield from (_run_batch(task, batch) for batch in _make_batches(items, 8))
        return
    import joblib

    worker_count = joblib.effective_n_jobs(jobs or -1)
    parallel = joblib.Parallel(
        worker_count, backend, batch_size=1, return_as="generator"
    )  # memory-maps arrays
    yield from parallel(
        joblib.delayed(_run_batch)(task, batch) for batch in _make_batches(items, worker_count)
    )


def _run_on_cluster[Item, Result](
    client: Client, task: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[list[Result]]:
    from dask import delayed

    client.wait_for_workers(1)
    # As a graph node, unlike scattered data, the matrix is sent once and survives the loss of a worker.
    shared = delayed(task, traverse=False)
    batches = _make_batches(items, sum(client.nthreads().values()))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        futures = client.compute([delayed(_run_batch)(shared, delayed(b, traverse=False)) for b in batches])
    yield from (future.result() for future in futures)


def _make_batches[Item](items: Sequence[Item], worker_count: int) -> list[Sequence[Item]]:
    size = max(1, len(items) // (worker_count * BATCHES_PER_WORKER))
    return [items[start : start + size] for start in range(0, len(items), size)]


def _should_use_processes(seconds: float) -> bool:
    """Whether work of this duration justifies processes. Short calls add up, since processes are reused."""
    global _accumulated_seconds
    if seconds > DISPATCH_SECONDS:
        _accumulated_seconds += seconds
    return seconds > DISPATCH_SECONDS and _accumulated_seconds > STARTUP_SECONDS


def _get_open_client() -> Client | None:
    try:
        return sys.modules["distributed"].default_client()
    except KeyError, ValueError:
        return None


def _run_batch[Item, Result](task: Callable[[Item], Result], batch: Sequence[Item]) -> list[Result]:
    # Once glibc has freed a block this large, it reuses the memory of smaller ones without new page faults.
    np.empty(30_000_000, np.uint8)
    return [task(item) for item in batch]
