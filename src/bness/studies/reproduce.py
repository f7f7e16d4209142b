"""`bness reproduce`: a paper's figures and tables."""

import json
import pkgutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from html import escape
from pathlib import Path

from bness.support import outputs
from bness.support.display import Block, Displayed
from bness.support.errors import BnessError, suggest
from bness.support.files import PathLike, cache_folder
from bness.support.public import public
from bness.support.runner import Runner

PAPERS = {
    "cdf": "bness.studies.cdf:reproduce",
    "multiplicity-jump": "bness.studies.jump:reproduce",
    "jump-follow-up": "bness.studies.jump.follow_up:reproduce",
}


def samples_folder(samples: PathLike | None) -> Path:
    """Where studies keep their simulated samples, so that a stopped run resumes."""
    return cache_folder() / "samples" if samples is None else Path(samples)


@dataclass(frozen=True, repr=False)
class Reproduction(Displayed):
    """A paper's study: its numbers, its report and its figures. A notebook shows the report.

    >>> import bness
    >>> bness.Reproduction("cdf", {"findings": []}, "<p>A report</p>", {"figure-01": b"%PDF"})
    The study cdf, with the figures figure-01.
    Its numbers are under the keys findings.
    """

    paper: str
    numbers: Mapping[str, object]
    """The content of ``numbers.json``."""
    report: str
    """A self-contained HTML page."""
    figures: Mapping[str, bytes]
    """PDF files, by name."""

    def _blocks(self) -> Iterator[Block]:
        yield f"The study {self.paper}, with the figures {', '.join(self.figures)}."
        yield f"Its numbers are under the keys {', '.join(self.numbers)}."

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{escape(self.report)}" width="100%" height="700"></iframe>'


@public
def reproduce(
    paper: str,
    output: PathLike | None = None,
    *,
    quick: bool = False,
    samples: PathLike | None = None,
    overwrite: bool = False,
    runner: Runner = Runner(),
) -> Reproduction:
    """Remake a paper's figures and tables.

    Args:
        paper: ``cdf``, ``multiplicity-jump``, or ``jump-follow-up`` for the second paper's premise
            and its open ends.
        output: A folder for ``report.html``, ``numbers.json`` and a PDF of each figure.
        quick: Use small samples.
        samples: A folder that keeps the simulated samples; by default one in the user's cache.
        overwrite: Replace files in `output` that are not from an earlier study.
        runner: Where the work runs.

    >>> import bness
    >>> bness.reproduce("cfd", quick=True)  # A real study takes minutes.
    Traceback (most recent call last):
    bness.support.errors.BnessError: There is no study of 'cfd'. Did you mean cdf?
    """
    if paper not in PAPERS:
        raise BnessError(f"There is no study of '{paper}'. {suggest(paper, PAPERS)}")
    study = pkgutil.resolve_name(PAPERS[paper])
    with tempfile.TemporaryDirectory() if output is None else nullcontext(output) as name:
        folder = Path(name).expanduser()
        study(
            folder, quick=quick, runner=runner, samples=samples_folder(samples), overwrite=overwrite
        )
        figures = filter(outputs.FIGURE.matches, sorted(folder.glob("*.pdf")))
        return Reproduction(
            paper,
            json.loads((folder / "numbers.json").read_bytes()),
            (folder / "report.html").read_text(encoding="utf-8"),
            {file.stem: file.read_bytes() for file in figures},
        )
