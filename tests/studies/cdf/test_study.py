import json

import numpy as np
import pytest

import bness
from bness import Runner
from bness.studies.cdf import findings, gap, regions, secvtx, study
from bness.studies.cdf.variants import Variant
from bness.studies.demo import demo_sample
from bness.taggers.cdf.tagger import JET_INPUTS

BLIND = Variant("jet inputs", "all", without_jet=tuple(JET_INPUTS))


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cdf")
    size = study.Size(
        "tiny", (700, 400), 240, 0.035, (500, 150), 2, (BLIND,), gap.TRAININGS[-1:], 1, 1
    )
    study.run(size, folder / "out", Runner(), folder / "samples")
    return folder / "out"


@pytest.fixture(scope="module")
def numbers(output):
    return json.loads((output / "numbers.json").read_text())


def test_every_figure_and_table_is_a_pdf_and_in_the_report(output):
    report = (output / "report.html").read_text()
    for kind, names in (("figure", [f"{n:02}" for n in range(1, 13)]), ("table", ["2", "3"])):
        for name in names:
            assert (output / f"{kind}-{name}.pdf").read_bytes().startswith(b"%PDF")
            assert f"{kind.capitalize()} {int(name)}. " in report
    assert "No collision data is used" in report


def test_the_numbers_agree_with_the_paper_where_they_should(numbers):
    found = {own["quantity"]: (own["value"], own["error"]) for own in numbers["findings"]}
    for quantity, paper in (
        ("z0 resolution without silicon [mm]", 5),
        ("b jets with an electron or muon (ours: reconstructed)", 0.2),
        ("Of those, with three silicon hits", 0.91),
    ):
        value, error = found[quantity]
        assert 0 < error < 0.3 * paper and abs(value - paper) < 3.5 * error
    for row in numbers["table_2"]:
        spread = np.hypot(row["simulation"] ** 0.5, row["statistical_error"])
        assert abs(row["pseudo_data"] - row["simulation"]) < 4 * spread


def test_a_wider_met_resolution_costs_the_electron_channel_more(numbers):
    ratios = [own["value"] for own in numbers["findings"] if "MET resolutions" in own["quantity"]]
    assert len(ratios) == 4 and ratios[-1] < 0.85 * ratios[0]


def test_a_jet_network_without_its_inputs_is_seen_to_be_worse(numbers):
    reference, blind = numbers["variants"]
    assert reference["values"]["auc"] > 0.7  # Forward jets have no tracks, and tie.
    assert blind["values"]["auc"] < -3 * blind["errors"]["auc"]


def test_the_errors_of_a_median_and_of_a_placed_cut_cover():
    rng, pulls = np.random.default_rng(3), []
    for _ in range(300):
        value, error = findings.median(rng.normal(size=400))
        is_b = np.arange(6000) < 2000
        jets = {"is_b": is_b, "score": rng.normal(2.0 * is_b), "weight": np.ones(6000)}
        others = regions.non_b(jets | {"measured": np.ones(6000, bool)})
        rate, sigma = regions.at_mistag(jets, is_b, others, 0.02275)
        pulls.append((value / error, (rate - 0.5) / sigma))
    assert np.mean(np.abs(pulls) < 1, axis=0) == pytest.approx([0.68, 0.68], abs=0.08)


def test_the_cuts_have_the_papers_mistag_rates_in_z_plus_jet_events(numbers):
    assert 0.070 < numbers["table_3"][0]["simulation"] <= 0.072
    assert numbers["cuts"]["tight"] > numbers["cuts"]["loose"]


def test_equation_4_gives_the_calibration_as_it_stands_and_the_truth_with_true_inputs(numbers):
    measured, *_, mended = numbers["assumptions"]
    loose = numbers["table_3"][2]
    assert measured["Loose, second jet"][0] == pytest.approx(loose["pseudo_data"], abs=1e-3)
    assert mended["Loose, second jet"][0] == pytest.approx(loose["true"], abs=1e-3)


def test_secvtx_tags_no_jet_that_lacks_the_tracks_of_a_pass():
    events = bness.read(demo_sample())
    tagged, possible = secvtx.secvtx_scores(events) > -100, secvtx.has_the_tracks(events)
    assert not (tagged & ~possible).any()
    assert 0.7 * possible.sum() < tagged.sum() < possible.sum()


def test_each_variant_of_the_detector_differs_from_the_others():
    variants = [detector.model_dump_json() for _, detector in gap.detectors()]
    assert len(set(variants)) == len(variants) > 5
