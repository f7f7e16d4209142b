"""A model's performance on the files of other software under BNESS_REFERENCE_DATA.

Usage: accuracy.py MODEL... [--fine-tune]. Jets have pT > 20 GeV and |eta| < 2.5. On
delphes/ttbar.root those that match no parton (Flavor 0) are left out. Fine-tuning is two-fold:
each half of that file's events is scored by a model that was fine-tuned on the other.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

import bness
from bness.events.model import Flavour, flat
from bness.performance.scores import auc
from bness.performance.working_points import by_flavour, describe
from bness.report.evaluation import rate_text

DATA = Path(os.environ["BNESS_REFERENCE_DATA"])
TTBAR = "delphes/ttbar.root"
FILES = {
    TTBAR: {},
    "delphes/ttbar_pileup.root": {},
    "delphes/z_idea.root": {},
    "delphes/stock_card.root": {"smear": "lhc"},
    "atlas/physlite_rntuple.root": {},
}


def counted_flavour(name, events):
    jets, _ = flat(events.jets)
    counted = (jets["pt"] > 20) & (np.abs(jets["eta"]) < 2.5)
    if name == TTBAR:
        counted &= (
            ak.flatten(uproot.open(DATA / name)["Delphes/Jet.Flavor"].array()).to_numpy() != 0
        )
    return np.where(counted, jets["flavour"], Flavour.UNKNOWN)


def report(title, scores, flavour):
    classes = by_flavour(scores, flavour)
    point = describe("70", classes["b"].cut_nearest(0.7), classes)
    print(
        f"{title}: AUC {auc(classes['b'], classes['light']):.4f}; at 70% light rejection "
        f"{rate_text(point, 'light')}, charm {rate_text(point, 'charm')} "
        f"({classes['b'].jets} b and {classes['light'].jets} light jets)",
        flush=True,
    )


def cross_validated(model, events):
    fold = np.arange(len(events)) % 2
    scores = np.empty(ak.sum(ak.num(events.jets)), np.float32)
    with tempfile.TemporaryDirectory() as scratch:
        for k in (0, 1):
            bness.write(events[fold != k], half := Path(scratch) / "half.parquet")
            began = time.process_time()
            tuned = bness.train(half, Path(scratch) / f"{k}.bness", start=model)
            print(f"  fine-tuned in {time.process_time() - began:.0f} CPU seconds")
            own = np.repeat(fold, ak.num(events.jets)) == k
            scores[own] = tuned.judge(events[fold == k]).jets["score"]
    return scores


if __name__ == "__main__":
    for name, options in FILES.items():
        events = bness.read(DATA / name, **options)
        flavour = counted_flavour(name, events)
        for model in (argument for argument in sys.argv[1:] if argument != "--fine-tune"):
            scores = bness.load_model(model).judge(events).jets["score"]
            report(f"{model} on {name}", scores, flavour)
            if name == TTBAR and "--fine-tune" in sys.argv:
                report(f"{model}, fine-tuned", cross_validated(model, events), flavour)
