"""The follow-up's analysis, on toy jets whose hits tell their flavour and whose tracks do not."""

import json

import awkward as ak
import numpy as np
from toy_hits import toy_sample

import bness
from bness.events.fields import HIT_COUNTS
from bness.events.model import collection
from bness.nn import fit as mlp
from bness.studies.jump import fitted, measuring, open_ends

TRACKS = 3


def toy_file(detector, folder, seed, size=900):
    events = toy_sample(size, seed, detector, noise=4)
    events["jets", "pt"] = events.jets.pt + 150
    events["hits", "eta"] = events.jets.eta[:, 0] + 0.003
    events["hits", "phi"] = 0.003
    rng = np.random.default_rng(seed)
    count = size * TRACKS
    tracks = {name: rng.normal(0, 0.02, count) for name in ("phi", "d0", "z0")}
    tracks["eta"] = np.repeat(ak.to_numpy(events.jets.eta[:, 0]), TRACKS) + tracks["phi"]
    tracks |= {"pt": rng.uniform(5, 50, count), "charge": rng.choice([-1, 1], count)}
    tracks |= {name: np.full(count, 0.02) for name in ("d0_err", "z0_err")}
    tracks |= {name: rng.integers(1, 4, count) for name in ("silicon_hits", *HIT_COUNTS)}
    events["tracks"] = collection(tracks, TRACKS * np.arange(size + 1))
    path = folder / f"{len(list(folder.iterdir()))}.parquet"
    bness.write(events, path)
    return path


def test_the_gain_from_hits_is_large_where_only_the_hits_know(tmp_path, monkeypatch):
    made = {}

    def dijets(process, detector, folder, *, seed, tracking, **_):
        if (seed, tracking) not in made:
            made[seed, tracking] = toy_file(detector, folder, seed)
        return made[seed, tracking]

    def runs(run, detectors, folder, runner):
        return {name: [toy_file(one, folder, run.seed)] for name, one in detectors.items()}

    monkeypatch.setattr(fitted, "sample", dijets)
    monkeypatch.setattr(open_ends, "sampled", runs)
    for module in (fitted, open_ends, measuring):
        monkeypatch.setattr(module, "SEEDS", (0, 1))
    monkeypatch.setattr(measuring, "REPLICAS", 4)
    monkeypatch.setattr(mlp, "DEFAULT_EPOCHS", 4)
    monkeypatch.setitem(fitted._NETWORK, "blocks", 1)
    (tmp_path / "samples").mkdir()
    bness.reproduce("jump-follow-up", tmp_path / "out", quick=True, samples=tmp_path / "samples")

    findings = json.loads((tmp_path / "out/numbers.json").read_text())["findings"]
    answer = findings["fitted tracks at 70%"]["0.5 to 4 TeV"]
    # A score that knows nothing passes 70% of the light jets, to 0.035 with 360 of each flavour.
    assert 1.2 < answer["tracks"]["value"] < 1.7
    assert answer["gain from hits"]["value"] > 1.5
    assert findings["ratios"]["1 to 2 TeV"]["(N4 - N1) / N1"]["value"] > 0.7
    assert (tmp_path / "out/rejection.pdf").exists()
