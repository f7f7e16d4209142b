"""`bness reproduce`: a paper's figures and tables."""

import pkgutil
from pathlib import Path

from bness.support.errors import BnessError, suggest
from bness.support.files import PathLike, cache_folder
from bness.support.runner import Runner

PAPERS = {
    "cdf": "bness.studies.cdf:reproduce",
    "multiplicity-jump": "bness.studies.jump:reproduce",
}


def samples_folder(samples: PathLike | None) -> Path:
    """Where studies keep their simulated samples, so that a stopped run resumes."""
    return cache_folder() / "samples" if samples is None else Path(samples)


def reproduce(
    paper: str,
    output: PathLike,
    *,
    quick: bool = False,
    samples: PathLike | None = None,
    runner: Runner = Runner(),
) -> None:
    """Write ``report.html``, a PDF for each figure and a JSON of the numbers into a folder."""
    if paper not in PAPERS:
        raise BnessError(f"There is no study of '{paper}'. {suggest(paper, PAPERS)}")
    study = pkgutil.resolve_name(PAPERS[paper])
    study(Path(output), quick=quick, runner=runner, samples=samples_folder(samples))
