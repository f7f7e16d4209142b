"""The paper's choices of training, on smaller samples than those of `bness reproduce cdf`.

python benchmarks/cdf_training.py SAMPLES
"""

import sys
from pathlib import Path

import bness
from bness.simulation.generators.processes import NO_UNDERLYING_EVENT, PROCESSES
from bness.studies.cdf import dijets, gap, study, zz
from bness.studies.cdf.variants import Trainer
from bness.workflows.simulate import sample

Z_AND_TOP_EVENTS = (24_000, 4_000)
SEEDS = 3


def main(samples):
    runner = bness.Runner()
    tagger = bness.load_model("bness-cdf")

    def shipped(events):
        return tagger.judge(events, per_track=False).jets["score"]

    process = PROCESSES["zz"].plus(NO_UNDERLYING_EVENT)
    training = sample(process, "cdf", samples, events=study.FULL.zz_events[0], seed=11)
    _, detector = next(gap.detectors())
    table = gap.by_training(
        gap.regions_in(detector, Z_AND_TOP_EVENTS, samples, runner),
        dijets.dijet_samples(study.QUICK.dijet_events, samples, runner),
        shipped,
        Trainer(zz.Prepared.of(training, tagger.settings), study.FULL.epochs),
        (gap.TRAININGS[0], *gap.TRAININGS[-3:]),
        SEEDS,
    )
    for row in (table.columns, *table.rows):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
