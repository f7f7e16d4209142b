"""Maps a function over the events of many files."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import TypeVar

from bness.events.model import Events
from bness.readers.files import CHUNK_EVENTS, Chunk, Inputs, plan
from bness.readers.source import ReadOptions
from bness.support.runner import Runner

R = TypeVar("R")


def _on_chunk(function: Callable[[Events], R], chunk: Chunk) -> R:
    return function(chunk.read())


def map_events(
    function: Callable[[Events], R],
    inputs: Inputs,
    parts: Collection[str],
    options: ReadOptions,
    runner: Runner,
    stage: str,
    chunk_size: int = CHUNK_EVENTS,
) -> Iterator[R]:
    """The function's result for each chunk, in input order. Workers get it by pickle."""
    waiting: deque[Chunk] = deque()

    def chunks() -> Iterator[Chunk]:
        for chunk in plan(inputs, options, parts, chunk_size):
            waiting.append(chunk)
            yield chunk

    events = 0
    runner.progress(stage, 0.0, "")
    for result in runner.map(partial(_on_chunk, function), chunks()):
        chunk = waiting.popleft()
        events += chunk.stop - chunk.start
        runner.progress(stage, chunk.done, f"{events:,} events")
        yield result
