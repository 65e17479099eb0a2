"""Sharing work out: over the processes of a distributed run, and between a reading thread and a computing one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import track
from torch import distributed

from jointseg.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def place() -> tuple[int, int]:
    """This process's rank, and how many processes there are."""
    running = distributed.is_available() and distributed.is_initialized()
    return (distributed.get_rank(), distributed.get_world_size()) if running else (0, 1)


def is_first() -> bool:
    return place()[0] == 0


def wait_for_all() -> None:
    if place()[1] > 1:
        distributed.barrier()


def sharded(work: Callable[[Sequence[Item]], Iterable[Result]], items: Sequence[Item]) -> list[Result]:
    """Give each process its share of the items, and all of them every result, one per item and in order."""
    rank, count = place()
    if count == 1:
        return list(work(items))
    own: list[Result] | InputError
    try:
        own = list(work(items[rank::count]))
    except InputError as error:  # the others would wait for this process for ever
        own = error
    shares: list[Any] = [None] * count
    distributed.all_gather_object(shares, own)
    for share in shares:
        if isinstance(share, InputError):
            raise share
    return [shares[index % count][index // count] for index in range(len(items))]


def ahead(function: Callable[[Item], Result], items: Iterable[Item], threads: int = 1) -> Iterator[Result]:
    """`map` on other threads, which run only a little ahead of the consumer so that memory stays bounded."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def alongside(function: Callable[[], Result], threaded: bool) -> Iterator[Callable[[], Result]]:
    """Yields a call that gives `function`'s result. If `threaded`, that is worked out meanwhile on another thread."""
    if not threaded:
        yield function
        return
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(copy_context().run, function).result


def progress(items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    console = Console(stderr=True)
    return track(items, description, total, console=console, disable=not (is_first() and console.is_terminal))
