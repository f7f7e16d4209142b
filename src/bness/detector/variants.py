"""Detectors that differ in one key, which is written as the messages on a file write it."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from bness.detector.description import Detector
from bness.detector.surfaces import SET_BY_PITCH
from bness.support.errors import BnessError, suggest
from bness.support.options import Option
from bness.support.settings import validated

_STEP = re.compile(r"(?P<name>\w+)(\[(?P<first>\d+)(-(?P<last>\d+))?\])?")


def key_and_values(text: str) -> tuple[str, list[Any]]:
    """From ``KEY=VALUE,VALUE``, whose values are written as in a detector file.

    >>> key_and_values("tracker.layers[1].radius = 12, 14.5")
    ('tracker.layers[1].radius', [12, 14.5])
    """
    key, _, values = text.partition("=")
    try:
        (listed,) = tomllib.loads(f"values = [{values}]").values()
    except ValueError:
        listed = []
    if not listed:
        raise BnessError(
            Option("vary"),
            f" takes a key and its values, as in field=2,3.5, and not {text!r}. Write numbers "
            "with a point and without a unit, and put words in quotes.",
        )
    return key.strip(), listed


def _rows(table: dict[str, Any], step: re.Match[str], place: str) -> list[Any]:
    """What a step of a key picks: a table, or rows of a list, which count from 1."""
    content = table[step["name"]]
    if not isinstance(content, list):
        return [content]
    first = int(step["first"] or 1)
    last = int(step["last"] or step["first"] or len(content))
    if not 1 <= first <= last <= len(content):
        raise BnessError(f"{place}: {step['name']} has {len(content)} rows, which count from 1.")
    return content[first - 1 : last]


def _tables(table: Any, steps: list[str], place: str) -> Iterator[dict[str, Any]]:
    """Those that hold the last step of a key."""
    step = _STEP.fullmatch(steps[0])
    if not isinstance(table, dict):
        raise BnessError(f"{place}: this detector has no table with the key '{steps[0]}'.")
    if not step or step["name"] not in table:
        raise BnessError(f"{place}: there is no key '{steps[0]}'. {suggest(steps[0], table)}")
    if step["first"] and (len(steps) == 1 or not isinstance(table[step["name"]], list)):
        raise BnessError(f"{place}: name a key in the rows of a list, as in layers[1].radius.")
    if len(steps) == 1:
        yield table
        return
    for row in _rows(table, step, place):
        yield from _tables(row, steps[1:], place)


def with_value(detector: Detector, key: str, value: object) -> Detector:
    """A checked copy. A list without a row, or with a range such as ``[1-3]``, changes in each.

    A pitch takes the place of the resolution and the merging that a row had.

    >>> from bness import load_detector
    >>> thicker = with_value(load_detector("fcc-ee"), "tracker.layers[2-3].material", 0.01)
    >>> [layer.material for layer in thicker.tracker.layers[:4]]
    [0.0033, 0.01, 0.01, 0.0044]
    """
    content = detector.model_dump(mode="json")
    place = f"detector {detector.name}, with {key} = {value}"
    steps = key.split(".")
    for table in _tables(content, steps, place):
        table[steps[-1]] = value
        if steps[0] == "tracker":
            for replaced in SET_BY_PITCH.get(steps[-1], ()):
                del table[replaced]
    return validated(Detector, content, place)
