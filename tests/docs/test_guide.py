"""The examples of the pages on tagging, evaluating, working points and detectors."""

import json

import pytest
from layouts import blocks, follow


def run_example(page):
    (example,) = blocks(page, "python")
    exec(example, made := {})
    return made


def test_the_example_of_evaluate():
    made = run_example("guide/evaluate.md")
    jets = made["scores"]["b", :].sum().value
    assert made["tagged"].sum().value / jets == pytest.approx(made["rate"].value)


def test_the_example_of_points():
    rate = run_example("guide/working-points.md")["rate"]
    assert abs(rate.value - 0.9) < 3 * 2**0.5 * rate.error


def test_the_example_of_tag():
    made = run_example("guide/outputs.md")
    assert made["efficiency"] == pytest.approx(0.7, abs=0.04)
    assert 250 < len(made["weights"]) < 500


def test_the_example_of_scan():
    differences = run_example("guide/scan.md")["result"].differences["AUC against charm"]
    assert [one.paired_error > 0 for one in differences.values()] == [False, True]


def test_the_how_to_finds_that_a_first_layer_further_out_tags_worse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("how-to/detector.md")
    *_, outermost = json.loads((tmp_path / "radius/metrics.json").read_text()).values()
    area = outermost["differences"]["AUC against light"]
    assert area["difference"] < -area["paired_error"]
