from itertools import pairwise
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bness
from bness import BnessError, ReadOptions
from bness.io.checks.audit import Audit, Counts
from bness.io.checks.counting import counted
from bness.io.checks.physics import CHECKS, findings
from bness.io.checks.pulls import peak_width
from bness.io.checks.sums import SIZE_EDGES, SUMS, added
from bness.reco.jet_tracks import select_tracks

LENGTHS = ("d0", "z0", "d0_err", "z0_err")


def scaled(events, part, factor, *names):
    for name in names:
        events = ak.with_field(events, events[part][name] * factor, (part, name))
    return events


def without_a_quadrant(events):
    tracks = events.tracks
    prompt = np.sin(1e4 * tracks.pt) * tracks.d0_err
    return ak.with_field(
        events, ak.where(tracks.phi < -np.pi / 2, prompt, tracks.d0), ("tracks", "d0")
    )


def from_the_origin(events, xy=0.0, z=0.0):
    """Collisions that are spread this far, with tracks that were not moved to them."""
    x, y, along = np.random.default_rng(1).normal(0, [xy, xy, z], (len(events), 3)).T
    tracks = events.tracks
    d0 = tracks.d0 - np.sin(tracks.phi) * x + np.cos(tracks.phi) * y
    tracks = ak.with_field(ak.with_field(tracks, d0, "d0"), tracks.z0 + along, "z0")
    return ak.with_field(events, tracks, "tracks")


DAMAGE = {
    "MeV": (lambda e: scaled(scaled(e, "jets", 1e3, "pt"), "tracks", 1e3, "pt"), "in MeV"),
    "TeV": (lambda e: scaled(scaled(e, "jets", 1e-3, "pt"), "tracks", 1e-3, "pt"), "larger unit"),
    "tracks in MeV": (lambda e: scaled(e, "tracks", 1e3, "pt"), "different units"),
    "degrees": (lambda e: scaled(e, "tracks", 57.3, "phi"), "radians"),
    "cm as mm": (lambda e: scaled(e, "tracks", 0.1, *LENGTHS), "lengths are in a larger unit"),
    "mm as cm": (lambda e: scaled(e, "tracks", 10, *LENGTHS), "lengths are in a smaller unit"),
    "um as mm": (lambda e: scaled(e, "tracks", 1e3, *LENGTHS), "lengths are in a smaller unit"),
    "small errors": (lambda e: scaled(e, "tracks", 0.1, "d0_err"), "d0 pulls have width"),
    "large errors": (lambda e: scaled(e, "tracks", 10, "d0_err"), "d0 pulls have width 0"),
    "small z0 errors": (lambda e: scaled(e, "tracks", 0.3, "z0_err"), "z0 pulls have width"),
    "z0 errors in cm": (lambda e: scaled(e, "tracks", 0.1, "z0_err"), "z0 pulls have"),
    "errors in m": (lambda e: scaled(e, "tracks", 1e-3, "d0_err"), "d0 pulls have width"),
    "z0 from the origin": (lambda e: from_the_origin(e, z=50), "z0 is not from the primary vertex"),
    "a wide beam": (lambda e: from_the_origin(e, xy=0.3), "d0 is not from the primary vertex"),
    "a wrong vertex": (lambda e: from_the_origin(e, xy=20), "not from the primary vertex"),
    "no errors": (lambda e: scaled(e, "tracks", 0, "d0_err"), "errors that are zero"),
    "sign": (lambda e: scaled(e, "tracks", -1, "d0"), "sign of d0 is reversed"),
    "quadrant": (without_a_quadrant, "Delphes 3.5.1"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_each_fault_is_named(plain, name):
    damage, cause = DAMAGE[name]
    with pytest.raises(BnessError, match=f"(?s){cause}.*skip_checks=True"):
        bness.read(damage(plain))


@pytest.mark.parametrize("name", ["cms/pfnano_2020", "delphes/z_idea"])
def test_a_reversed_sign_shows_in_real_files(data, name):
    with pytest.raises(BnessError, match="sign of d0 is reversed"):
        bness.read(scaled(bness.read(data / f"{name}.root"), "tracks", -1, "d0"))


def faults(events):
    return [finding.fault for finding in findings(events) if finding.fault]


@pytest.mark.parametrize("name", ["delphes/z_idea", "edm4hep/fcc_winter2023", "cms/pfnano_2020"])
def test_small_and_one_sided_healthy_samples_pass(data, name):
    events = bness.read(data / f"{name}.root")
    samples = [events[start : start + size] for size in (1, 4, 20) for start in range(0, 80, 8)]
    choices = [events.jets.flavour == code for code in (0, 4, 5)]
    choices += [events.jets.phi > 0, events.jets.pt < 20, events.jets.pt < 0]
    samples += [ak.with_field(events, events.jets[chosen], "jets") for chosen in choices]
    samples.append(ak.with_field(events, events.tracks[:, :0], "tracks"))
    assert not [fault for sample in samples for fault in faults(sample)]


def test_a_placeholder_for_the_vertex_error_is_no_error_of_a_millimetre(demo_file):
    events = bness.read(demo_file)
    events["vertex", "xy_err"] = np.full(len(events), -1.0)
    assert not faults(events)


def test_jets_of_a_100_tev_collider_pass(plain):
    hard = ak.where(plain.tracks.pt > 2, 400 * plain.tracks.pt, plain.tracks.pt)
    assert not faults(ak.with_field(scaled(plain, "jets", 400, "pt"), hard, ("tracks", "pt")))


def test_every_command_is_guarded_whatever_the_chunk_size(plain, tmp_path):
    path = tmp_path / "reversed.parquet"
    bness.write(scaled(plain, "tracks", -1, "d0"), path)
    (tmp_path / "config.toml").write_text(
        'model = "bness-lhc"\n[data]\nfiles = "reversed.parquet"\nluminosity = 1\n'
        '[simulation.top]\nfiles = "reversed.parquet"\ncross_section = 1\nuncertainty = 0.1\n'
    )
    for command in (
        lambda: bness.tag(path, tmp_path / "out.parquet", "bness-lhc", chunk_size=2),
        lambda: bness.train(path, tmp_path / "out.bness", "jetprob"),
        lambda: bness.calibrate(tmp_path / "config.toml", tmp_path / "out"),
    ):
        with pytest.raises(BnessError, match=r"reversed.parquet: .*sign of d0 is reversed"):
            command()
    options = ReadOptions(skip_checks=True)
    bness.tag(path, tmp_path / "out.parquet", "bness-lhc", options=options)
    assert pq.read_table(tmp_path / "out.parquet").num_rows == ak.count(plain.jets.pt)


@pytest.mark.parametrize("width", [0.5, 1.0, 2.0, 7.0, 300.0])
def test_the_peak_width_is_a_gaussians_under_a_wide_tail(width):
    rng = np.random.default_rng(3)
    pulls = width * np.concatenate([rng.normal(size=80_000), rng.normal(0, 100, 40_000)])
    assert peak_width(np.histogram(abs(pulls), SIZE_EDGES)[0]) == pytest.approx(width, rel=0.03)


@given(st.lists(st.integers(1, 149), max_size=4, unique=True))
def test_the_sums_of_each_block_do_not_depend_on_the_split(plain, cuts):
    edges, found = [0, *sorted(cuts), len(plain)], np.zeros((2, SUMS.itemsize // 8), np.int64)
    for start, stop in pairwise(edges):
        sums = counted(plain[start:stop], start)
        found[start // 100 :][: len(sums)] += sums.view(np.int64).reshape(len(sums), -1)
    assert np.array_equal(found.ravel(), counted(plain).view(np.int64))


def test_the_tail_is_counted_as_the_taggers_sign_it(plain):
    signed = select_tracks(plain, 1.0, 0.4).lifetime["d0_significance"]
    sums = added(counted(plain))[0]
    assert (sums["ahead"], sums["behind"]) == ((signed > 3).sum(), (signed < -3).sum())
    assert sums["in_range"].sum() == 3 * len(signed)


@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf, 1e38, -1e38, 0.0])
def test_junk_in_any_column_is_counted_without_harm(plain, junk):
    for part in ("jets", "tracks"):
        for name in {"pt", "eta", "phi", *LENGTHS} & set(plain[part].fields):
            column = plain[part][name]
            spoilt = ak.where(ak.local_index(column) == 0, np.float32(junk), column)
            sums = added(counted(ak.with_field(plain, spoilt, (part, name))))[0]
            assert sums["jets"] == ak.count(plain.jets.pt)
            assert sums["tracks"] == ak.count(plain.tracks.pt)


def test_many_looks_at_jets_without_lifetime_raise_no_false_alarm():
    """Random signs leave the tail symmetric, which is as near to a reversed one as physics gets."""
    rng, audit = np.random.default_rng(5), Audit(CHECKS)
    jets = np.zeros(1000, SUMS)
    jets["tail_variance"] = 200
    for start in range(0, 2_000_000, 100 * len(jets)):
        trials = jets["tail_variance"] // 4
        heads = rng.binomial(trials, 0.5)
        jets["ahead"], jets["behind"] = 2 * heads, 2 * (trials - heads)
        counts = Counts(start, start + 100 * len(jets), jets.copy(), frozenset())
        audit.add(Path("light.root"), counts, 2_000_000, last=counts.stop == 2_000_000)
    assert audit.file_total.stop == 2_000_000
