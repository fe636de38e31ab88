"""Under the runner, a second process exports figures and long tables while the notebook continues.

The notebook's output has a token for each image, which the runner replaces when the notebook has ended.
"""

import base64
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from genesel._utils import parallel

type Exporter = Callable[[Any], Sequence[bytes]]

_pools: list[ProcessPoolExecutor] = []
_pending: dict[str, tuple[Future, Sequence[Path]]] = {}
_images: dict[str, str] = {}


def start_worker(warm_up: Callable[[], object]) -> None:
    """Fork the worker, if there is a core for it. It calls `warm_up` while the notebook reads its input."""
    if not _pools and parallel.CAN_FORK and parallel.count_cores() > 1:
        _pools.append(parallel.fork_workers(1, lambda function, value: function(pickle.loads(value))))
        _pools[0].submit(warm_up)


def submit_export(function: Exporter, value: object, paths: Sequence[Path]) -> str | None:
    """Have the contents `function(value)` written to `paths`. Returns the first one's token, or None."""
    with suppress(pickle.PicklingError, AttributeError, TypeError):  # such as a figure with a lambda
        for pool in _pools:
            token = f"GENESELIMAGE{len(_pending) + len(_images)}X"
            _pending[token] = pool.submit(parallel.run_forked, function, pickle.dumps(value)), paths
            return token
    return None


def wait_for_files(path: Path | None = None) -> dict[str, str]:
    """Write the pending files, or only `path`. Returns the images so far in base64, by token."""
    for token, (future, paths) in list(_pending.items()):
        if path is None or path in paths:
            for target, content in zip(paths, future.result(), strict=True):
                target.write_bytes(content)
            _images[token] = (
                base64.b64encode(future.result()[0]).decode() if paths[0].suffix == ".png" else ""
            )
            del _pending[token]
    return _images
