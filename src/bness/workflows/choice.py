"""The model of a command: the one that was named, or the one that suits the inputs' jets."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from bness.io.formats.base import TableSource
from bness.io.formats.registry import open_source
from bness.io.inputs import InMemory, Input
from bness.io.options import ReadOptions
from bness.support.errors import BnessError
from bness.support.files import PathLike
from bness.taggers.base import Tagger
from bness.taggers.default import JETS, kind_of_jets, model_for_kind, remark_if_unlike, trained_on
from bness.taggers.registry import load_model

log = logging.getLogger("bness")

_EVENTS_SEEN, _FILES_TRIED = 200, 5


class ModelChoice:
    """Looks at the first events of some inputs, once and only if it has to."""

    def __init__(self, found: Sequence[Input], options: ReadOptions) -> None:
        self._found, self._options = found, replace(options, scores=(), smear=None)

    @cached_property
    def kind(self) -> str | None:
        """Of the jets. What is wrong with a file is left for the real reading to say."""
        for one in self._found[:_FILES_TRIED]:
            if isinstance(one, InMemory):
                return kind_of_jets(one.events[:_EVENTS_SEEN])
            with suppress(BnessError):
                source = open_source(one, self._options, {"neutrals"})
                if source.entries:
                    events = source.read(0, min(source.entries, _EVENTS_SEEN))
                    if isinstance(source, TableSource):
                        source.table.hand_over()
                    return kind_of_jets(events)
        return None

    def model(self, named: Tagger | PathLike | None = None) -> Tagger:
        """The named model, or else the default. It warns of a model that does not suit the jets."""
        tagger = load_model(model_for_kind(self.kind) if named is None else named)
        if (own := trained_on(tagger)) is None:
            return tagger
        if not remark_if_unlike(tagger, self.kind) and named is None and own != "narrow":
            log.warning("These are %s, so the model is %s.", JETS[own], tagger.name)
        return tagger
