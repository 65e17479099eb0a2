"""How CPU kernels use several cores.

Kernels are serial and release the GIL, and `spread` runs them on plain threads. Numba's own `parallel=True` compiles
slower, ignores `torch.set_num_threads`, and is unsafe after a fork or, on some platforms, between threads.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")

_reserved_threads: ContextVar[int] = ContextVar("reserved_threads", default=0)


def thread_count() -> int:
    """How many threads a kernel may use: torch's number, or what that was before `serial_torch`."""
    return _reserved_threads.get() or torch.get_num_threads()


@contextmanager
def serial_torch() -> Iterator[None]:
    """Run torch on one thread, and leave its threads to the kernels.

    After each parallel operation torch's OpenMP threads spin for milliseconds, on the cores that a kernel needs next.
    Between kernels, small tensors lose more to that than they gain.
    """
    before = torch.get_num_threads()
    token = _reserved_threads.set(thread_count())
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        _reserved_threads.reset(token)


def spread(function: Callable[..., Result], count: int, *arguments: Any, shares_per_thread: int = 1) -> list[Result]:
    """Call `function(start, stop, *arguments)` on shares of range(count) in parallel, and list the results in order.

    Threads take shares as they become free, so several shares for each thread even out uneven work.
    """
    threads = max(1, min(thread_count(), count))
    shares = max(1, min(threads * shares_per_thread, count))
    waiting = iter(range(shares))
    results: dict[int, Result] = {}

    def work() -> None:
        for share in waiting:
            results[share] = function(count * share // shares, count * (share + 1) // shares, *arguments)

    helping = [worker.submit(work) for worker in _placed_workers(threads - 1)]
    work()
    for future in helping:
        if not future.cancel():  # a worker that is busy for another caller is not waited for
            future.result()
    return [results[share] for share in range(shares)]


def _placed_workers(count: int) -> list[ThreadPoolExecutor]:
    """Workers that are kept off the caller's core and each other's.

    Virtual machines often wake a thread on its waker's core, and move it only after a kernel would have finished.
    """
    workers = [_worker(number) for number in range(count)]
    if sys.platform == "linux" and workers:
        others = sorted(os.sched_getaffinity(0) - {_libc().sched_getcpu()})
        for number, (_, thread_id) in enumerate(workers):
            with suppress(OSError):  # no other core, or a sandbox: the scheduler's choice stands
                os.sched_setaffinity(thread_id, others[number::count] or others)
    return [worker for worker, _ in workers]


@cache
def _worker(number: int) -> tuple[ThreadPoolExecutor, int]:
    worker = ThreadPoolExecutor(1, thread_name_prefix=f"jointseg-kernel-{number}")
    return worker, worker.submit(threading.get_native_id).result()


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.PyDLL(None)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_worker.cache_clear)  # threads do not survive a fork
