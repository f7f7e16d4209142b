"""The geometry of a Delphes card. tests/real_delphes has the comparison with Delphes itself."""

import numpy as np
import pytest
from command_line import command

import bness
from bness.detector.delphes_card import detector_of_card

WIRES = "\n".join(
    f"1 DCH -2 2 {0.4 + 0.01 * k:.2f} 0.01 500 1 {0.05 * (-1) ** k} 0 0.0001 0 1" for k in range(16)
)
CARD = f"""\
set B 3.0
module TrackCovariance Smearing {{
  # set Bz 9.0
  set Bz $B ;# in tesla
  set DetectorGeometry {{
    # type label zmin zmax r w X0 n_meas th_up th_down reso_up reso_down flag
    1 PIPE -100 100 0.01 0.001 0.25 0 0 0 0 0 0
    1 PIXEL -0.1 0.1 0.015 0.0003 0.1 2 0 1.5708 3e-06 5e-06 1
    1 PIXEL -0.3 0.3 0.05 0.0003 0.1 2 0 1.5708 3e-06 5e-06 1
    1 STRIP -0.5 0.5 0.2 0.0003 0.1 1 0.02 0 2e-05 0 1
    1 STRIP -0.5 0.5 0.202 0.0003 0.1 1 -0.02 0 2e-05 0 1
    1 WALL -2 2 0.39 0.002 0.2 0 0 0 0 0 0
    {WIRES}
    2 DISK 0.03 0.1 0.4 0.0003 0.1 2 0 1.5708 7e-06 9e-06 1
    2 DISK 0.099 0.3 0.4 0.0003 0.1 2 0 1.5708 7e-06 9e-06 1
    2 DISK 0.03 0.1 -0.4 0.0003 0.1 2 0 1.5708 7e-06 9e-06 1
    2 DISK 0.099 0.3 -0.4 0.0003 0.1 2 0 1.5708 7e-06 9e-06 1
  }}
}}
module FastJetFinder Jets {{
  set JetAlgorithm 11
}}
"""


def card(tmp_path, text=CARD):
    path = tmp_path / "card.tcl"
    path.write_text(text, encoding="utf-8", newline="")
    return path


def test_each_kind_of_row_gets_its_closed_form(tmp_path):
    """N strips at stereo angles of +-a measure to sigma / sqrt(N), over cos(a) and over sin(a)."""
    detector = detector_of_card(card(tmp_path))
    tracker = detector.tracker
    assert (detector.field, tracker.beam_pipe_radius, tracker.beam_pipe_material) == (3, 10, 0.004)
    assert [layer.radius for layer in tracker.layers] == [15, 50, 201, 435, 515]
    assert [layer.silicon for layer in tracker.layers] == [True, True, True, False, False]
    pixel, _, strips, wires, _ = tracker.layers
    assert (pixel.resolution_rphi, pixel.resolution_z, pixel.material) == (0.003, 0.005, 0.003)
    for layer, sigma, count, angle in ((strips, 0.02, 2, 0.02), (wires, 0.1, 8, 0.05)):
        expected = sigma / np.sqrt(count) / np.array([np.cos(angle), np.sin(angle)])
        assert [layer.resolution_rphi, layer.resolution_z] == pytest.approx(expected, rel=1e-3)
    assert wires.material == pytest.approx(8 * 0.01 / 500)
    assert [wall.material for wall in tracker.passive_layers] == [0.01]
    # The two rings join, and part again where they pass through the strips.
    assert [(disk.inner_radius, disk.outer_radius) for disk in tracker.disks] == [
        (30, 201),
        (201, 300),
    ]


def test_the_printed_file_is_the_same_detector_and_simulates(tmp_path):
    (tmp_path / "mine.toml").write_text(command("detectors", card(tmp_path)))
    assert bness.load_detector(tmp_path / "mine.toml") == detector_of_card(card(tmp_path))
    events = bness.simulate("z-pole", tmp_path / "mine.toml", events=5).read()
    assert len(events.tracks[0]) > 2 and "dndx" not in events.tracks.fields


def test_the_jets_tell_the_beams(tmp_path):
    assert detector_of_card(card(tmp_path)).beams.particles == "ee"
    with_cones = card(tmp_path, CARD.replace("JetAlgorithm 11", "JetAlgorithm 6"))
    assert detector_of_card(with_cones).beams.particles == "pp"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CARD,
        CARD.replace("\n", "\r\n"),
        CARD.replace(" ", "\t"),
        CARD.replace("$B", "${B}"),
    ],
    ids=["byte order mark", "Windows", "tabs", "braces"],
)
def test_another_spelling_gives_the_same_detector(tmp_path, text):
    assert detector_of_card(card(tmp_path, text)) == detector_of_card(card(tmp_path))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("TrackCovariance", "TrackSmearing", "has 0 modules TrackCovariance"),
        ("DetectorGeometry", "Geometry", "sets no DetectorGeometry"),
        ("$B ", "[expr 2 * $B] ", "Bz must be a number"),
        ("set B 3.0", "", "Bz must be a number"),
        ("0.015 0.0003", "0,015 0.0003", "needs its type of 1 or 2"),
        ("0.015 0.0003", "0.015", "needs its type of 1 or 2"),
        ("-0.1 0.1 0.015", "-0.05 0.1 0.015", "barrel at r = 0.015 m is not the same on both"),
        ("0.099 0.3 -0.4", "0.099 0.3 -0.5", "is not the same on both sides"),
        ("0.01 0.001 0.25", "0.02 0.001 0.25", "must be a beam pipe"),
    ],
)
def test_a_faulty_card_is_refused_with_its_cause(tmp_path, old, new, cause):
    with pytest.raises(bness.BnessError, match=cause):
        detector_of_card(card(tmp_path, CARD.replace(old, new)))


def test_a_card_in_place_of_a_detector_is_told_how_to_become_one(tmp_path):
    (tmp_path / "card.tcl").write_text(CARD)
    with pytest.raises(bness.BnessError, match=r"is a Delphes card.*bness detectors"):
        bness.scan([tmp_path / "card.tcl", "fcc-ee"], process="z-pole", events=10)
