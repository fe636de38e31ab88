"""Run independent tasks on all cores, or on a dask cluster. Results never depend on which."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from genesel._utils.errors import InputError, check_integer

if TYPE_CHECKING:
    from distributed import Client

BATCHES_PER_WORKER = 12
# From this matrix size on, nearly all time is outside the GIL, so threads scale and share their memory.
MIN_THREADED_VALUES = 5_000_000
FORK_SECONDS, SPAWN_SECONDS = 0.06, 2.0  # the work that justifies one forked, or one new, process
CAN_FORK = sys.platform == "linux"  # macOS's system libraries do not survive a fork
_forked_task: ContextVar[Callable] = ContextVar("forked_task")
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
    task: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    jobs: int | None,
    value_count: int,
    label: str,
    can_fork: bool = True,
) -> list[Result]:
    """`[task(item) for item in items]`, where `task` works on a matrix of `value_count` values.

    `can_fork` must be False if the task runs a user's estimator, whose OpenMP threads would hang in a fork.
    """
    jobs = None if jobs == -1 else jobs
    if jobs is not None:
        check_integer("jobs", jobs, 1)
    results: list[Result] = []
    with limit_blas_threads(), show_progress(label, len(items)) as bar:
        client = None if jobs == 1 else _get_open_client()
        for batch in (
            _run_on_cluster(client, task, items)
            if client
            else _run_locally(task, items, jobs, value_count, can_fork and CAN_FORK)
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
    """End the worker processes. On Windows they would outlive a killed kernel, and hold its files."""
    for process in multiprocessing.active_children():
        process.terminate()


def limit_blas_threads() -> AbstractContextManager[object]:
    """A context in which BLAS uses one thread, so that tasks do not compete for the cores."""
    return _get_thread_pools("scipy.linalg" in sys.modules).limit(limits=1)


@cache
def _get_thread_pools(has_scipy_blas: bool) -> ThreadpoolController:
    """The argument is the cache key: scipy loads a second BLAS library, which an earlier scan lacks."""
    return ThreadpoolController()


def count_cores() -> int:
    """The cores that this process may use. A daemonic process has one, since it may not start others."""
    from joblib import cpu_count

    return 1 if multiprocessing.current_process().daemon else cpu_count()


def fork_workers(count: int, task: Callable) -> ProcessPoolExecutor:
    """A pool of copies of this process, in which `run_forked` calls `task`. Nothing of it is pickled."""
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start_worker, (task,))
    with warnings.catch_warnings():  # the workers use none of the other threads' locks
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
        pool.submit(int)  # the first call forks
    return pool


def run_forked(*arguments: object) -> Any:
    """In a worker of `fork_workers`, call its task."""
    return _forked_task.get()(*arguments)


def _start_worker(task: Callable) -> None:
    def exit_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    gc.freeze()  # a collection would copy every page of the parent's objects
    _forked_task.set(task)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _run_locally[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], jobs: int | None, value_count: int, can_fork: bool
) -> Iterator[list[Result]]:
    count, uses_threads = jobs or count_cores(), value_count >= MIN_THREADED_VALUES
    if count > 1 and not uses_threads:
        started = time.perf_counter()
        yield _run_batch(task, items[:1])  # also loads the kernels, once for all forks
        items, seconds = items[1:], time.perf_counter() - started
        count = jobs or min(count, int(seconds * len(items) / (FORK_SECONDS if can_fork else SPAWN_SECONDS)))
    batches = _make_batches(items, max(count, 2))
    if min(count, len(items)) <= 1:
        yield from (_run_batch(task, batch) for batch in batches)
    elif can_fork and not uses_threads:
        pool = fork_workers(count, partial(_run_batch, task))
        try:
            yield from pool.map(run_forked, batches)
        except BrokenProcessPool as error:
            raise MemoryError("a worker process was killed") from error
        finally:
            pool.kill_workers()
    else:
        from joblib import Parallel, delayed

        parallel = Parallel(
            count, "threading" if uses_threads else "loky", batch_size=1, return_as="generator"
        )
        yield from parallel(delayed(_run_batch)(task, batch) for batch in batches)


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


def _get_open_client() -> Client | None:
    try:
        return sys.modules["distributed"].default_client()
    except KeyError, ValueError:
        return None


def _run_batch[Item, Result](task: Callable[[Item], Result], batch: Sequence[Item]) -> list[Result]:
    # Once glibc has freed a block this large, it reuses the memory of smaller ones without new page faults.
    np.empty(30_000_000, np.uint8)
    return [task(item) for item in batch]
