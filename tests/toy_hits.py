"""Events of one jet each, with chosen numbers of hits in its narrow cone."""

import numpy as np

from bness.detector.description import load_detector
from bness.events.model import collection, make_events
from bness.support.arrays import offsets_of

PIXEL4 = load_detector("pixel4")


def attrs_of(detector):
    geometry = {"field": detector.field} | detector.pixels.geometry
    return {"geometry": geometry, "hit_cone": detector.pixels.stored_cone, "labels": "toy"}


def with_counts(counts, detector=PIXEL4, **jet):
    counts = np.array(counts)
    size, layers = counts.shape
    jets = {"pt": 800.0, "eta": 0.0, "phi": 0.0, "mass": 40.0} | jet
    jets = {name: np.broadcast_to(value, size) for name, value in jets.items()}
    hits = {name: np.repeat(jets[name], counts.sum(axis=1)) + 0.01 for name in ("eta", "phi")}
    hits["layer"] = np.repeat(np.tile(np.arange(layers), size), counts.ravel())
    return make_events(
        collection(jets, np.arange(size + 1)),
        field=np.float32(2),
        hits=collection(hits, offsets_of(counts.sum(axis=1))),
        attrs=attrs_of(detector) if detector else {},
    )


def toy_sample(size, seed, detector=PIXEL4, noise=0.5):
    """A B hadron adds five hits to each layer past its decay, and a charm hadron two."""
    rng = np.random.default_rng(seed)
    flavour = rng.choice([0, 4, 5], size, p=[0.4, 0.2, 0.4])
    radius = np.where(flavour > 0, rng.exponential(70, size), np.nan)
    jet = {"pt": 350 + rng.exponential(900, size), "eta": rng.uniform(-1, 1, size)}
    past = np.array([layer.radius for layer in detector.pixels.layers]) > radius[:, None]
    counts = 2 + rng.poisson(3, (size, 1)) + past * np.where(flavour == 5, 5, 2)[:, None]
    counts += rng.poisson(noise, past.shape)
    return with_counts(counts, detector, flavour=flavour, decay_radius=radius, **jet)
