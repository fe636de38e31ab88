"""JIT compilation of hot loops: serial, without the GIL, on first call, and cached on disk."""

import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, update_wrapper
from types import FunctionType
from typing import Any

import numpy as np

# A kernel's loop over independent elements. Without compilation it runs once, on a slice of them all.
vector_range = range
INTERPRETED_SECONDS = 0.5  # about what loading numba and the cached kernels takes
_kernels: list[_LazyKernel] = []
_remaining_seconds: ContextVar[float] = ContextVar("remaining_seconds", default=0.0)


@contextmanager
def defer_compilation() -> Iterator[None]:
    """For a process that fits once: kernels with a `vector_range` run in numpy until that takes too long."""
    with _remaining_seconds.set(INTERPRETED_SECONDS):
        yield


class _LazyKernel:
    """A numba function that imports numba on its first call, so that importing its module is cheap."""

    def __init__(self, function: Callable[..., Any], **options: object) -> None:
        update_wrapper(self, function)
        self._function = function
        _kernels.append(self)
        self._options: dict[str, Any] = options | {"nogil": True, "error_model": "numpy"}

    @cached_property
    def dispatcher(self) -> Any:
        import numba

        try:
            return numba.njit(cache=True, **self._options)(self._function)
        except RuntimeError:  # no writable cache directory
            return numba.njit(**self._options)(self._function)

    @property
    def _numba_type_(self) -> object:
        """Lets one kernel call another."""
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: object) -> Any:
        if _remaining_seconds.get() <= 0 or "vector_range" not in self._function.__code__.co_names:
            try:
                return self.dispatcher(*arguments)
            except EOFError, pickle.UnpicklingError:  # a truncated cache file, of any kernel that this calls
                for other in _kernels:
                    other.dispatcher.recompile()  # this also empties its cache
                return self.dispatcher(*arguments)
        started = time.perf_counter()
        names = self._function.__globals__ | {"vector_range": lambda *bounds: [slice(*bounds)]}
        with np.errstate(all="ignore"):
            result = FunctionType(self._function.__code__, names)(*arguments)
        _remaining_seconds.set(_remaining_seconds.get() - (time.perf_counter() - started))
        return result


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile with exact floating-point order. Call the result with positional arguments.

    numba checks a cached kernel against its own file only, so kernels that call each other share a file.
    """
    return _LazyKernel(function)  # type: ignore[return-value]


def fastmath_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile with reassociation of sums, which lets dot products use vector instructions."""
    return _LazyKernel(function, fastmath={"reassoc", "contract", "nsz"})  # type: ignore[return-value]
