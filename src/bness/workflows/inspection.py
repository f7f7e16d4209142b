"""`bness inspect`: what files hold, whether their physics is sound, and which models can run."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from bness.events.flavours import Flavour
from bness.events.metadata import Metadata, with_metadata
from bness.events.model import PARTS, Events, flat, name_of
from bness.io.checks import FailedCheck
from bness.io.checks.audit import Audit, Counts
from bness.io.checks.physics import CHECKS, findings_of, thinning
from bness.io.checks.stretches import Stretch
from bness.io.checks.sums import SUMS, added
from bness.io.checks.verdict import Finding
from bness.io.chunks import Chunk, chunks_of
from bness.io.formats.mapped.draft import draft_map
from bness.io.formats.native import Memory
from bness.io.formats.registry import UnknownFormatError, open_source
from bness.io.inputs import InMemory, Input, Inputs, expand, local_files
from bness.io.options import ReadKeywords, ReadOptions
from bness.io.source import Source
from bness.support.display import TextTable, as_html
from bness.support.errors import BnessError
from bness.support.files import PathLike, check_outputs, whole_file
from bness.support.options import Option
from bness.support.outputs import NEW_FILE
from bness.support.public import public
from bness.support.runner import Runner
from bness.taggers.default import DEFAULT_MODELS
from bness.taggers.registry import PURPOSES, load_model, shipped_models

_SAMPLE_EVENTS = 200
"""These show which fields a file fills."""


def _by_purpose(models: list[str]) -> Iterator[str]:
    for purpose, names in PURPOSES.items():
        title = "other defaults" if purpose == "default" else purpose
        if listed := [name for name in names if name in models]:
            yield f"{title}: {', '.join(listed)}"


@dataclass(repr=False)
class Inspection:
    """What one file holds, and what the checks found in it.

    Args:
        file: Its name.
        format: Its format, which is ``unknown`` if it needs a map, and None if it did not open.
        simulated: Whether it has truth.
        events: How many entries it has.
        jets: How many jets.
        flavours: The jets by flavour.
        fields: The event model's fields that it fills, by collection.
        conventions: How its units, signs and collections were understood.
        scores: Its stored scores, by the names that ``--score`` takes.
        notes: What its reader had to assume.
        findings: What each check measured, up to the first fault.
        faults: Why other commands would refuse it, with the remedy.
        models: For each shipped model, None if it can run, and else what stands in the way.
        draft: For an unknown format, a map as TOML. All else is then as that map reads the file.
        default_model: The model that commands take for its kind of jet.

    >>> import bness
    >>> bness.Inspection("a.root", faults=["holds no events."])
    a.root
      FAULT           holds no events.
    """

    file: str
    format: str | None = None
    simulated: bool | None = None
    events: int = 0
    jets: int = 0
    flavours: Counter[str] = field(default_factory=Counter)
    fields: dict[str, list[str]] = field(default_factory=dict)
    conventions: dict[str, str] = field(default_factory=dict)
    scores: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    models: dict[str, str | None] = field(default_factory=dict)
    draft: str | None = None
    default_model: str | None = None

    def _model_rows(self) -> Iterator[tuple[str, str]]:
        if able := [name for name, obstacle in self.models.items() if obstacle is None]:
            proviso = " (once the fault is mended)" if self.faults else ""
            if self.default_model in able:
                able.remove(self.default_model)
                yield "default model", self.default_model + proviso
            yield "models", "; ".join(_by_purpose(able)) + proviso
        elif self.models:
            yield (
                "models",
                f"none; stored scores work with {Option('score')}" if self.scores else "none",
            )
        causes = defaultdict(list)
        for name, obstacle in self.models.items():
            if obstacle:
                causes[obstacle.split(f", and {name}")[0]].append(name)
        for cause, names in causes.items():
            why = "see the fault" if cause in self.faults else f"the file {cause}"
            yield "cannot run", f"{', '.join(names)}: {why.replace('the file its', 'its')}"

    def _rows(self) -> Iterator[tuple[str, str]]:
        if self.format:
            kind = "simulation" if self.simulated else "no truth, as in collision data"
            by_draft = "; read by the draft below" if self.draft else ""
            yield "format", f"{self.format}; {kind}{by_draft}"
            yield "counts", f"{self.events:,} entries, {self.jets:,} jets"
        if self.flavours:
            yield "flavours", ", ".join(f"{n:,} {k}" for k, n in sorted(self.flavours.items()))
        yield from self.conventions.items()
        for part, names in self.fields.items():
            plain = [name for name in names if not name.startswith("corr_")]
            more = [f"{len(names) - len(plain)} correlations"] if len(plain) < len(names) else []
            yield f"{part} fields", ", ".join(plain + more)
        if self.scores:
            yield "stored scores", ", ".join(self.scores)
        for finding in self.findings:
            yield finding.check, f"{finding.text} (fault)" if finding.fault else finding.text
        yield from self._model_rows()
        yield from (("note", note) for note in self.notes)
        yield from (("FAULT", fault) for fault in self.faults)
        if not self.faults:
            yield "verdict", "no fault found"

    def __repr__(self) -> str:
        lines = [self.file]
        for label, text in self._rows():
            plain = "".join(letter if letter.isprintable() else " " for letter in text)
            wrapped = textwrap.wrap(plain, 82, break_long_words=False, break_on_hyphens=False)
            lines.append(f"  {label:<15} " + ("\n" + " " * 18).join(wrapped))
        if self.draft:
            lines += [
                "",
                f"# A draft map for {Option('map')}. Check each guess.",
                self.draft.rstrip(),
            ]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        rows = [*self._rows(), *(("draft", line) for line in (self.draft or "").splitlines())]
        return as_html([TextTable((self.file, ""), rows)])


def _count(inspection: Inspection, source: Source) -> None:
    inspection.format = source.format
    inspection.simulated = source.simulated
    inspection.events = source.entries
    inspection.scores = source.stored_scores()
    names = {flavour.value: flavour.name.lower() for flavour in Flavour}
    for chunk in chunks_of(source):
        jets, offsets = flat(chunk.read()["jets"], ("pt", "flavour"))
        inspection.jets += int(offsets[-1])
        codes, counts = np.unique(jets.get("flavour", []), return_counts=True)
        for code, count in zip(codes.tolist(), counts.tolist(), strict=True):
            inspection.flavours[names.get(code, "unknown")] += count


def _obstacle(model: str, events: Events) -> str | None:
    try:
        load_model(model).check(events)
    except BnessError as error:
        return str(error).removeprefix(f"{name_of(events)}: ")
    return None


def _describe(inspection: Inspection, source: Source) -> Events:
    events = Chunk(source, 0, min(source.entries, _SAMPLE_EVENTS)).read()
    metadata = Metadata.of(events)
    inspection.notes = list(metadata.notes)
    inspection.conventions = {"units": source.units} | source.conventions
    if "field" in events.fields:
        inspection.conventions["field"] = f"{events['field', 0]:g} T"
    inspection.conventions["setting"] = str(source.setting)
    inspection.default_model = DEFAULT_MODELS[source.setting.assumed_jets]
    if metadata.labels:
        inspection.conventions["labels"] = metadata.labels
    of_events = [name for name in events.fields if not events[name].fields and name != "entry"]
    inspection.fields = {"event": of_events} | {
        k: events[k].fields for k in events.fields if events[k].fields
    }
    return events


def _check(inspection: Inspection, file: Input, source: Source, is_thinned: bool) -> Stretch | None:
    """Judge the file as any command would. One that passes gives its sums."""
    checks = (thinning, *CHECKS) if is_thinned else CHECKS
    audit = Audit(checks)
    sums = np.zeros(1, SUMS)
    try:
        for chunk in chunks_of(source):
            counts = Counts.of(chunk.read(), chunk.start)
            sums = added(sums, counts.sums)
            audit.add(file, counts, source.entries, chunk.stop == source.entries)
    except FailedCheck as error:
        inspection.faults.append(error.cause)
    inspection.findings = list(findings_of(sums, checks))
    return None if inspection.faults else audit.file_total


def _opener(
    inspection: Inspection, file: Input, options: ReadOptions
) -> Callable[[Collection[str]], Source]:
    if isinstance(file, InMemory):
        return partial(Memory, file.events, options)
    try:
        open_source(file, options, ())
    except UnknownFormatError:
        draft = draft_map(file, options)
        inspection.draft = draft.text()
        return draft.source
    return partial(open_source, file, options)


def _inspect(options: ReadOptions, file: Input) -> tuple[Inspection, Stretch | None]:
    inspection = Inspection(str(file))
    total = None
    try:
        opened = _opener(inspection, file, options)
        _count(inspection, opened(()))
        if inspection.draft:
            inspection.format = "unknown"
        if not inspection.events:
            raise BnessError("holds no events.")
        sample = _describe(inspection, opened(PARTS))
        total = _check(
            inspection, file, opened({"tracks", "neutrals"}), bool(Metadata.of(sample).thinned)
        )
        if any(finding.check == "thinning" and finding.fault for finding in inspection.findings):
            sample = with_metadata(sample, unfit_tracks=inspection.faults[0])
        inspection.models = {name: _obstacle(name, sample) for name in shipped_models()}
    except BnessError as error:
        inspection.faults.append(str(error).removeprefix(f"{inspection.file}: "))
    return inspection, total


def _check_together(inspections: dict[Input, Inspection], totals: dict[Input, Stretch]) -> None:
    for format in {inspection.format for inspection in inspections.values()}:
        audit = Audit(CHECKS)
        try:
            for file, total in totals.items():
                if inspections[file].format == format:
                    audit.pool(file, total)
            audit.finish()
        except FailedCheck as error:
            for file in error.inputs:
                inspections[file].faults.append(f"with the other files {error.cause}")


@public
def inspect(
    inputs: Inputs,
    *,
    draft: PathLike | None = None,
    overwrite: bool = False,
    options: ReadOptions | None = None,
    runner: Runner = Runner(),
    **reading: Unpack[ReadKeywords],
) -> list[Inspection]:
    """Describe and check each input. A fault is reported in its `Inspection`, and never raised.

    Args:
        inputs: Files, globs, folders, ``.txt`` lists of files, URLs, or events in memory.
        draft: Where to write the map that is drafted for the first file of an unknown format.
        overwrite: Let `draft` replace a file.
        options: How to read. A selection is not applied.
        runner: Where the work runs.
        **reading: Any field of `ReadOptions`, as in ``smear="lhc"``.

    >>> import bness
    >>> (found,) = bness.inspect(bness.demo_sample())
    >>> found.events, found.faults, found.models["bness-lhc"]
    (1000, [], None)
    """
    options = ReadOptions.of(options, **reading)
    named = expand(inputs)
    if draft is not None:
        check_outputs({Path(draft).expanduser(): NEW_FILE}, local_files(named), overwrite)
    inspections: dict[Input, Inspection] = {}
    totals: dict[Input, Stretch] = {}
    results = runner.map(partial(_inspect, options), named)
    for (inspection, total), file in zip(results, named, strict=True):
        inspections[file] = inspection
        if total is not None:
            totals[file] = total
        if len(named) > 1:
            runner.progress(
                "inspecting", len(inspections) / len(named), f"{len(inspections):,} files"
            )
    _check_together(inspections, totals)
    text = next(filter(None, (inspection.draft for inspection in inspections.values())), None)
    if draft is not None and text:
        with whole_file(draft, kind=NEW_FILE, overwrite=overwrite) as written:
            written.write_text(text, encoding="utf-8")
    return list(inspections.values())
