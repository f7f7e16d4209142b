"""Pseudo-data through the how-to's commands: the true factors come back, and the weights work."""

import contextlib
import re
import shlex
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.stats import chi2
from typer.testing import CliRunner

import bness
from bness.calibration.config import load_config
from bness.cli import app
from bness.studies.closure import MOST_TAGS, Closure
from bness.studies.pseudo_data import degraded, make_example, misaligned

HOWTO = (Path(__file__).parents[2] / "docs" / "how-to/calibrate.md").read_text()
TTBAR = "simulation/ttbar.parquet"
EXAMPLE, *COMMANDS = (shlex.split(line)[1:] for line in re.findall(r"```bash\n(.*)\n", HOWTO))


def run_in(folder, *words):
    with contextlib.chdir(folder):
        assert CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).exit_code == 0


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A smaller example, after the how-to's other commands.

    A worse detector keeps its factors clear of 1.
    """
    folder = tmp_path_factory.mktemp("howto") / "study"
    worse = misaligned("lhc").changed(tracker={"efficiency": 0.5, "error_scale": 1.3})
    make_example(
        folder, 0.4, detector="lhc", data_detector=worse, jet_scale=1.06, seed=1, keep_truth=True
    )
    for command in COMMANDS:
        run_in(folder.parent, *command)
    return folder


@pytest.fixture(scope="module")
def closures(study):
    return {"cuts": Closure.of(study), "categories": Closure.of(study, study / "categories.bness")}


@pytest.fixture(scope="module")
def calibrations(study):
    config = load_config(study / "calibration.toml").model_copy(update={"working_points": None})
    return {
        "cuts": bness.load_calibration(study / "results"),
        "categories": bness.calibrate(config, folder=study, model=study / "categories.bness"),
    }


@pytest.mark.parametrize("kind", ["cuts", "categories"])
def test_each_flavours_true_factor_comes_back_at_every_point(calibrations, closures, kind):
    """Of two dozen factors, one lies beyond three errors by chance in up to 6% of the samples."""
    calibration = calibrations[kind]
    assert list(calibration.joint.regions) == ["z_plus_jet", "top", "top_dilepton", "w_charm"]
    assert calibration.joint.p_value > 0.01
    for name, point in calibration.working_points.items():
        for flavour, true in closures[kind].true_factors(calibration, name).items():
            fitted = getattr(point.methods["joint"], flavour)
            print(name, flavour, true, fitted)
            width = fitted.error / fitted.value
            if width < 0.3 or true == 0:
                assert abs(fitted.value - true) < 3 * fitted.error
            else:  # A wide error holds in the logarithm.
                assert abs(np.log(fitted.value / true)) < 3 * width
    b = calibration.working_points["70" if kind == "cuts" else "b70"].methods["joint"].b
    assert b.value < 1 - 4 * b.error


def test_the_jet_energy_scale_of_the_pseudo_data_comes_back_in_its_own_pull(calibrations):
    """It is two of the config's standard deviations."""
    pull = calibrations["cuts"].joint.pulls["jet_energy_scale"]
    print(pull)
    assert pull.error < 0.8
    # The prior draws a pull towards 0 by the share of its variance that is left.
    assert abs(pull.value - 2 * (1 - pull.error**2)) < 2.5 * pull.error * np.sqrt(1 - pull.error**2)


@pytest.mark.parametrize("kind", ["cuts", "categories"])
def test_one_weight_brings_the_tags_per_event_onto_the_pseudo_datas_at_every_point(
    calibrations, closures, kind
):
    calibration = calibrations[kind]
    by_point = {
        point: closures[kind].chi2(calibration, point) for point in calibration.working_points
    }
    print(by_point)
    assert all(weighted < chi2.isf(0.001, MOST_TAGS) for _, weighted in by_point.values())
    plain, weighted = by_point["70" if kind == "cuts" else "b70"]
    assert weighted < chi2.isf(0.01, MOST_TAGS) < chi2.isf(0.001, MOST_TAGS) < plain


def test_the_report_has_the_fit_the_cut_flows_and_the_papers_methods(study):
    report = (study / "results" / "report.html").read_text()
    for part in (
        *("goodness of fit", "before and after the fit", "The nuisance parameters", "correlations"),
        *(
            "flipped to real mistags",
            "A muon above 4 GeV",
            "paper, second jet",
            "Errors by source",
            "pT balance in z_plus_jet",
        ),
    ):
        assert part in report
    assert report.count("<img") >= 16


def test_the_howtos_python_runs_and_tag_writes_the_same_weights(study):
    made = {}
    with contextlib.chdir(study.parent):
        exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", HOWTO)), made)
    assert (study.parent / "tags.png").stat().st_size > 0
    noise = np.linalg.norm(made["weights"]["central"] - 1)
    assert made["histograms"]["central"].sum() == pytest.approx(len(made["events"]), abs=3 * noise)
    assert made["b_jet"] == pytest.approx(bness.scale_factors(study / "results", 5, 0.4, 55, "77"))
    rows, events = pq.read_table(study.parent / "ttbar-tags.parquet"), bness.read(study / TTBAR)
    together = bness.event_weights(events, study / "results")
    alone = bness.event_weights(
        events, study / "results", bness.efficiency_maps(events, study / "results"), "L"
    )
    for weights, column in (
        (together["central"], "btag_weight"),
        (together["down_eigen_20"], "btag_weight_down_eigen_20"),
        (alone["up"], "btag_weight_L_up"),
    ):
        assert rows[column].to_numpy() == pytest.approx(weights[rows["event"].to_numpy()], rel=1e-5)


def test_tag_refuses_another_model_and_collision_data(study, tmp_path):
    options = {"calibration": study / "results", "working_points": ["L"]}
    with pytest.raises(bness.BnessError, match="measured for the model origin-lhc"):
        bness.tag(
            study / "truth/ttbar.parquet", tmp_path / "out.parquet", model="bness-lhc", **options
        )
    with pytest.raises(bness.BnessError, match="not for collision data"):
        bness.tag(study / "data/top.parquet", tmp_path / "out.parquet", **options)


def test_the_example_command_writes_data_without_truth_and_keeps_an_edited_config(tmp_path):
    run_in(tmp_path, *EXAMPLE, "--size", 0.01)
    config = tmp_path / "study" / "calibration.toml"
    events = bness.read(config.parent / load_config(config).data_of("top").files[0])
    assert not {"flavour", "origin"} & {*events.jets.fields, *events.tracks.fields}
    assert {path.name for path in config.parent.iterdir()} == {config.name, "data", "simulation"}
    with pytest.raises(bness.BnessError, match=r"calibration.toml"):
        make_example(config.parent)
    with pytest.raises(bness.BnessError, match="for hadron colliders, and fcc-ee has ee beams"):
        make_example(tmp_path / "other", detector="fcc-ee")


def test_the_released_config_still_runs_on_cdfs_example_with_its_own_method(tmp_path):
    """Wider lepton coverage makes it cheaper, and a worse detector keeps its factors clear of 1."""
    study = tmp_path / "study"
    wide = bness.load_detector("cdf").changed(muons={"max_eta": 2.0}, electrons={"max_eta": 2.0})
    make_example(
        study,
        detector=wide,
        data_detector=degraded(wide).changed(tracker={"efficiency": 0.4}),
        luminosities={"z_plus_jet": 0.04, "top": 0.25},
        seed=1,
    )
    released = Path(__file__).parents[1] / "released" / "7db1afd" / "calibration.toml"
    config, today = load_config(released), load_config(study / "calibration.toml").simulation
    samples = {  # Its cross-sections are those of files with another filter.
        name: sample.model_copy(update={"cross_section": today[name].cross_section})
        for name, sample in config.simulation.items()
    }
    found = bness.calibrate(config.model_copy(update={"simulation": samples}), folder=study)
    assert found.method == "direct" and list(found.controls.cut_flows) == ["z_plus_jet", "top"]
    assert 0.4 < bness.scale_factors(found, 5, 0.3, 60.0, "L") < 0.95
    assert "one factor" in found.notes[-1]
