"""`bness demo`: the shipped models on a small bundled sample."""

from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

import awkward as ak
import numpy as np

from bness.events.flavours import Flavour
from bness.events.model import Events
from bness.io.reading import read
from bness.report.evaluation.result import Evaluation
from bness.support import outputs
from bness.support.files import PathLike
from bness.support.public import public
from bness.support.runner import Runner
from bness.taggers.registry import DEFAULT_MODEL, load_model
from bness.workflows.evaluate.run import evaluate, files_in, report_folder
from bness.workflows.tag.run import tag

if TYPE_CHECKING:
    from bness.report.page import Page

MODELS = tuple(dict.fromkeys((DEFAULT_MODEL, "bness-lhc")))
_JETS = "jets.parquet"


def demo_sample() -> Path:
    """The path of the bundled events: 1,000 top-quark pairs at 13 TeV in the `lhc` detector.

    To stay small, the file keeps only the tracks near jets.

    >>> import bness
    >>> len(bness.read(bness.demo_sample()))
    1000
    """
    return Path(str(resources.files("bness.studies") / "demo-ttbar.parquet"))


def _add_picture(page: "Page", events: Events) -> None:
    """The best-scored b jet among those whose vertex is easy to see."""
    from bness.report.jet_picture import jet_picture

    details = load_model("bness-lhc").details(events)
    clear = (events.jets.flavour == int(Flavour.B)) & (details.vertex_tracks > 3)
    clear = clear & (events.jets.pt < 100) & (details.vertex_lxy > 3) & (details.vertex_lxy < 8)
    clear = clear & (ak.num(details.tracks, axis=2) > details.vertex_tracks + 3)
    ranked = ak.where(clear, details.score, -np.inf)
    event = int(ak.argmax(ak.max(ranked, axis=1)))
    jet = int(ak.argmax(ranked[event]))
    result = details[event, jet]
    page.heading("One tagged jet").figure(
        jet_picture(events[event], jet, result),
        f"Jet {jet} of event {event}, seen along the beam and turned to point right. bness-lhc "
        f"gives it {result.score:.3f}. It scores each track first, and fits a vertex to the "
        "b-like ones. Dashed lines continue those tracks back past the collision.",
    )


@public
def demo(
    output: PathLike | None = None, *, overwrite: bool = False, runner: Runner = Runner()
) -> Evaluation:
    """Evaluate two shipped models on a small bundled sample.

    Args:
        output: A folder for the files of `evaluate`, and for the tagged ``jets.parquet``.
        overwrite: Replace files in `output` that are not from an earlier demo.
        runner: Where the work runs.

    >>> import bness
    >>> list(bness.demo())
    ['origin-lhc', 'bness-lhc']
    """
    if output is None:
        return evaluate(demo_sample(), models=MODELS, runner=runner)
    from bness.report.evaluation.page import write_evaluation  # Matplotlib is slow to import.
    from bness.report.page import Page

    page = Page("bness demo").text(
        "These are simulated top-quark pairs at 13 TeV, from the toolkit's own fast simulation. "
        "For your own events, run: bness tag FILE -o jets.parquet"
    )
    with report_folder(output, [demo_sample()], overwrite, {_JETS: outputs.TAGGED_JETS}) as folder:
        tag(demo_sample(), folder / _JETS, runner=runner)
        _add_picture(page, read(demo_sample()))
        result = evaluate(demo_sample(), models=MODELS, runner=runner)
        write_evaluation(result, folder, page)
        return replace(result, outputs=files_in(folder, output))
