from pathlib import Path

import numpy as np
import pytest

import bness
from bness.detector.description import presets, tracker_of
from bness.detector.variants import with_value
from bness.events.model import Origin
from bness.tracking.charged import Charged
from bness.tracking.tracker import measure, prompt_errors


def d0_error(detector):
    return prompt_errors(np.array([1 / 100]), np.zeros(1), detector)["d0_err"][0]


def test_an_edit_of_the_pixels_reaches_the_fast_engine(tmp_path):
    path = tmp_path / "fine.toml"
    text = presets()["pixel-full"].read_text()
    path.write_text(text.replace("pitch_phi = 0.05", "pitch_phi = 0.025"))
    layers = tracker_of(bness.load_detector(path)).layers
    assert [layer.across for layer in layers[:5]] == [(0.005, 0.025)] * 4 + [(0.017, 0.12)]
    errors = []
    for number, detector in enumerate(("pixel-full", path)):
        output = tmp_path / f"{number}.parquet"
        bness.simulate("bb-tev", detector, output, events=5, engine="fast")
        errors.append(np.min(bness.read(output).tracks.d0_err))
    assert errors[1] < 0.85 * errors[0]


def test_a_file_with_both_descriptions_keeps_its_own_rows(data):
    stored = bness.load_detector(Path(data).parent / "released/1a8463f/pixel-full.toml")
    assert tracker_of(stored) == stored.tracker
    assert stored.tracker.layers[0].along == (0.072, 0.25)
    assert d0_error(stored) == pytest.approx(d0_error(bness.load_detector("pixel-full")), rel=0.01)


def test_a_pitch_takes_the_place_of_a_resolution_and_both_are_refused():
    fcc = bness.load_detector("fcc-ee")
    coarse = with_value(fcc, "tracker.layers[1-3].pitch_phi", 0.05)
    assert coarse.tracker.layers[0].across == (0.01, 0.05)
    assert coarse.tracker.layers[0].along == fcc.tracker.layers[0].along
    assert d0_error(coarse) > 2 * d0_error(fcc)
    with pytest.raises(bness.BnessError, match="pitch_phi sets resolution_rphi"):
        with_value(coarse, "tracker.layers[1].resolution_rphi", 0.003)
    with pytest.raises(bness.BnessError, match="resolution_z or pitch_z is required"):
        with_value(fcc, "tracker.layers[1].resolution_z", None)


def moved_by_background(detector):
    """The share of soft muons' tracks that take one of its hits."""
    count = 40_000
    phi = np.linspace(-3, 3, count)
    muons = Charged(
        event=np.arange(count),
        pdg=np.full(count, 13),
        charge=-np.ones(count),
        momentum=0.8 * np.column_stack([np.cos(phi), np.sin(phi), np.zeros(count)]),
        position=np.zeros((count, 3)),
        end_radius=np.full(count, np.inf),
        origin=np.full(count, Origin.PROMPT),
        truth_vertex=np.zeros(count, int),
    )
    quiet = detector.changed(tracker={"background": None})
    busy, clean = (measure(muons, one, np.random.default_rng(0))[0] for one in (detector, quiet))
    return np.mean(~np.isin(busy["d0"], clean["d0"]))


@pytest.mark.parametrize("preset", ["fcc-ee", "muon-collider"])
def test_a_smaller_vertex_detector_takes_more_hits_of_the_background(preset):
    """In the same layout, the chance of a wrong hit goes as the density of hits."""
    detector = bness.load_detector(preset)
    background = detector.tracker.background
    shifted = background.model_dump() | {"radius": background.radius * 1.5}
    rates = [
        moved_by_background(one)
        for one in (detector, detector.changed(tracker={"background": shifted}))
    ]
    assert rates[1] / rates[0] == pytest.approx(1.5**background.falloff, rel=0.5)
