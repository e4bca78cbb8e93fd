"""Keeping many slow calls, such as requests to a server, in flight at once."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

Key = TypeVar("Key")
Result = TypeVar("Result")


def in_flight(calls: Iterable[tuple[Key, Callable[[], Result]]], most: int) -> Iterator[dict[Key, Result]]:
    """Run up to `most` calls at once, and yield the results by key as they come.

    After a failure no call starts. Those under way are still yielded, and then the first failure is raised.
    The threads are daemons, since a ThreadPoolExecutor would make Ctrl-C wait for each call to end.
    """
    ended: SimpleQueue[dict[Key, Result]] = SimpleQueue()
    failures: list[BaseException] = []
    waiting, running = iter(calls), 0
    results: dict[Key, Result] = {}

    def run(key: Key, call: Callable[[], Result]) -> None:
        try:
            ended.put({key: call()})
        except BaseException as error:
            failures.append(error)
            ended.put({})

    while True:
        try:
            for keyed_call in islice(waiting, 0 if failures else most - running):
                Thread(target=run, args=keyed_call, daemon=True).start()
                running += 1
        except Exception as error:
            failures.append(error)
        if results:
            yield results
        if not running:
            break
        arrived = [ended.get() for _ in range(max(1, ended.qsize()))]
        running -= len(arrived)
        results = {key: result for one in arrived for key, result in one.items()}
    if failures:
        raise failures[0]
