import json

import numpy as np
import pytest
from command_line import command

import bness

RADII = np.array([20.0, 40.0, 60.0])
SIGMA = 0.01


def three_layers(material):
    sensor = {"half_length": 100.0, "resolution_rphi": SIGMA, "resolution_z": SIGMA}
    layers = [sensor | {"radius": radius, "material": material} for radius in RADII]
    bare = {"disks": [], "passive_layers": [], "passive_disks": [], "min_hits": 3}
    tracker = bare | {"layers": layers, "beam_pipe_material": material / 2}
    return bness.survey(bness.load_detector("fcc-ee").changed(name="three", tracker=tracker))


def test_resolutions_without_material_are_those_of_a_parabola_and_a_line():
    tracks = three_layers(material=0.0).tracks("three", pt=20.0, eta=0.0)
    covariances = {
        terms: SIGMA**2 * np.linalg.inv(np.vander(RADII, terms).T @ np.vander(RADII, terms))
        for terms in (2, 3)
    }
    assert tracks["d0"] == pytest.approx(np.sqrt(covariances[3][2, 2]), rel=0.01)
    assert tracks["z0"] == pytest.approx(np.sqrt(covariances[2][1, 1]), rel=0.01)
    curvature = 0.3e-3 * 2.0 / 20.0
    assert tracks["pt"] == pytest.approx(2 * np.sqrt(covariances[3][0, 0]) / curvature, rel=0.01)


def test_material_and_hits_follow_the_slant_and_the_ends_of_the_layers():
    eta = np.array([0.0, 1.0, np.arcsinh(100 / 50), np.arcsinh(100 / 30)])
    tracks = three_layers(material=0.01).tracks("three", pt=100.0, eta=eta)
    assert tracks["silicon_hits"].tolist() == [3, 3, 2, 1]
    assert tracks["material"] == pytest.approx(np.cosh(eta) * [0.035, 0.035, 0.025, 0.015])
    assert np.isnan(tracks["d0"]).tolist() == [False, False, True, True]


def test_the_tracks_of_geant4_follow_its_pixels():
    """A stiff track's z0 is that of a weighted line through the finer pixels and the strips."""
    preset = bness.load_detector("pixel4")
    layers = [layer.model_dump() | {"pitch_z": 0.1} for layer in preset.pixels.layers]
    finer = bness.survey(preset.changed(pixels={"layers": layers}))
    strips = preset.tracker.layers
    radii = np.array([layer.radius for layer in (*preset.pixels.layers, *strips)])
    sigmas = np.array([0.1 / np.sqrt(12)] * len(layers) + [strip.resolution_z for strip in strips])
    design = np.vander(radii, 2) / sigmas[:, None]
    expected = np.sqrt(np.linalg.inv(design.T @ design)[1, 1] + preset.tracker.floor_z0**2)
    assert finer.tracks("pixel4", pt=500.0, eta=0.0)["z0"] == pytest.approx(expected, rel=0.01)


def test_the_command_draws_several_and_replaces_only_its_own_files(tmp_path):
    mine = tmp_path / "<b>$x$.toml"
    mine.write_text(command("detectors", "cdf"))
    printed = command("detectors", "lhc", mine, "-o", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("<img") == 5 and "<b>$" not in page and "d0 [um]" in printed
    numbers = json.loads((tmp_path / "out/numbers.json").read_text())
    curve = numbers["detectors"][str(mine)]["against_pt"]["|eta| = 0"]["d0"]
    assert curve[0] is None and 0.02 < curve[-1] < 0.03 and len(curve) == len(numbers["pt"])
    (tmp_path / "out/numbers.json").write_text("{}")
    with pytest.raises(bness.BnessError, match=r"numbers\.json"):
        bness.survey("lhc", tmp_path / "out")


@pytest.mark.parametrize(
    ("detectors", "cause"), [([], "from 1 to 100"), (["lhc", "lhc"], "Two of the detectors")]
)
def test_a_list_that_cannot_be_drawn_is_refused(detectors, cause):
    with pytest.raises(bness.BnessError, match=cause):
        bness.survey(detectors)
