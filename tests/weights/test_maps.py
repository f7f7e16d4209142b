"""Efficiency maps, and truth tagging with them."""

import itertools

import awkward as ak
import numpy as np
import pytest
from calibration_toys import calibration_of, factors
from hypothesis import given
from hypothesis import strategies as st

import bness
from bness.events.model import make_events
from bness.scoring.scorer import Score
from bness.weights.maps import EfficiencyMaps

CUT = {"score": "tagger", "cuts": {"M": 0.5}}


def rate(pt, eta):
    return 0.8 * (1 - np.exp(-pt / 25)) * (1 - 0.1 * eta**2) * (abs(eta) < 2.5)


def b_jets(rng, count):
    pt, eta = 20 + rng.exponential(50, count), rng.uniform(-3, 3, count)
    score = (rng.random(count) < rate(pt, eta)) * 1.0
    jets = ak.zip({"pt": pt, "eta": eta, "flavour": np.full(count, 5), "tagger": score})
    return ak.unflatten(jets, 1 * np.ones(count, int))


def test_bins_are_as_fine_as_the_sample_allows():
    rng = np.random.default_rng(1)
    small, large = (
        bness.efficiency_maps(b_jets(rng, n), **CUT).table("M")[2] for n in (400, 10**5)
    )
    assert 2 < len(np.unique(small)) < 12 and len(np.unique(large)) > 150


def test_the_mean_weight_does_not_move_with_pt():
    rng, calibration = (
        np.random.default_rng(2),
        calibration_of([[factors(1, 0.8)]], (20, 500), (0, 2.5)),
    )
    maps = bness.efficiency_maps(b_jets(rng, 200_000), calibration)
    jets = b_jets(rng, 200_000)
    weights = bness.event_weights(jets, calibration, maps, variations=["central"])["central"]
    where = np.digitize(jets.pt[:, 0], [25, 30, 40, 60, 100, 200])
    assert np.bincount(where, weights) / np.bincount(where) == pytest.approx(1, abs=0.012)


def test_maps_take_weights_add_up_over_chunks_and_are_saved(tmp_path):
    rng = np.random.default_rng(3)
    jets, weights = b_jets(rng, 5000), rng.normal(1, 0.7, 5000)
    maps = bness.efficiency_maps(jets, weights=weights, **CUT)
    assert maps.mean("M")[2] == pytest.approx(np.average(jets.tagger[:, 0], weights=weights))
    events = make_events(ak.with_field(jets, 0.0, "phi"), weight=weights, attrs={"labels": "toy"})
    bness.write(events, tmp_path / "b.parquet")
    read = bness.efficiency_maps(tmp_path / "b.parquet", chunk_size=700, **CUT)
    assert read.table("M")[2] == pytest.approx(maps.table("M")[2])
    chosen = bness.efficiency_maps(events, select=lambda events: events.jets.pt > 80, **CUT)
    assert np.sum(chosen.jets) == pytest.approx(weights[jets.pt[:, 0] > 80].sum())

    (tmp_path / "mine.json").write_text("{}")
    with pytest.raises(bness.BnessError, match="overwrite=True"):
        maps.save(tmp_path / "mine.json")
    maps.save(tmp_path / "mine.json", overwrite=True)
    maps.save(tmp_path / "mine.json")
    assert bness.truth_tags(jets, tmp_path / "mine.json", tags=1).chance == pytest.approx(
        bness.truth_tags(jets, maps, tags=1).chance
    )
    with pytest.raises(bness.BnessError, match="maps have no charm jet"):
        bness.truth_tags(ak.with_field(jets, 4, "flavour"), maps, tags=1)


def test_a_placeholder_passes_no_cut_and_taus_have_a_map_of_their_own():
    rows = [(0, np.nan), (0, 0.2), (15, 0.3)]
    jets = ak.Array([[{"pt": 50, "eta": 0, "flavour": f, "tagger": x} for f, x in rows]])
    maps = bness.efficiency_maps(jets, score="tagger", cuts={"all": -1e30})
    assert maps.mean("all")[[0, 3]].tolist() == [0.5, 1.0]


def one_event(rates):
    """A jet in each pT bin of maps that hold these rates."""
    edges = [20.0 * k for k in range(len(rates) + 1)]
    table = [[[own] for own in (*rates, 0)]] * 4
    maps = EfficiencyMaps(
        score=Score(name="tagger"),
        pt_edges=edges,
        abs_eta_edges=[0, 3],
        cuts={"M": 0.5},
        efficiencies={"M": table},
    )
    return np.array(edges[:-1]) + 5, maps


def outcomes(rates, tags, exactly):
    return {
        flags: np.prod(np.where(flags, rates, 1 - np.array(rates)))
        for flags in itertools.product([False, True], repeat=len(rates))
        if sum(flags) == tags or (sum(flags) > tags and not exactly)
    }


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6), st.integers(0, 4), st.booleans())
def test_the_chance_is_the_sum_over_every_way_to_tag(rates, tags, exactly):
    pt, maps = one_event(rates)
    jets = ak.Array([[], [{"pt": own, "eta": 0.0, "flavour": 5} for own in pt]])
    found = bness.truth_tags(jets, maps, tags=tags, exactly=exactly)
    assert found.chance == pytest.approx(
        [float(tags == 0), sum(outcomes(rates, tags, exactly).values())]
    )


@pytest.mark.parametrize("exactly", [True, False])
def test_the_draw_follows_those_chances_and_depends_on_the_seed_and_the_event_alone(exactly):
    rates, count = [0.7, 0.5, 0.2, 0.05], 20000
    pt, maps = one_event(rates)
    eta = np.random.default_rng(4).random((count, 4))
    jets = ak.zip({"pt": np.tile(pt, (count, 1)), "eta": eta, "flavour": np.full(eta.shape, 5)})

    def draw(jets, seed=0):
        return ak.to_numpy(bness.truth_tags(jets, maps, tags=2, exactly=exactly, seed=seed).tagged)

    drawn, ways = draw(jets), outcomes(rates, 2, exactly)
    seen = np.array([(drawn == flags).all(axis=1).sum() for flags in ways])
    expected = count * np.array(list(ways.values())) / sum(ways.values())
    assert seen.sum() == count and np.all(np.abs(seen - expected) < 4 * np.sqrt(expected))
    assert np.array_equal(draw(jets[100:200]), drawn[100:200])
    assert not np.array_equal(draw(jets[:100], seed=1), drawn[:100])


def test_three_b_jets_with_two_decays_never_give_three_tags():
    """Each event has a lone b jet and a pair, of which at most one is tagged."""
    rng, count = np.random.default_rng(5), 4000
    holds = rng.random(count) < 0.8
    tagged = np.column_stack([holds, np.ones(count, bool), ~holds]) & (rng.random((count, 3)) < 0.7)
    columns = {
        "pt": rng.uniform(30, 90, (count, 3)),
        "phi": np.tile([3.0, 0, -3.0], (count, 1)),
        "flavour": np.full((count, 3), 5),
    }
    jets = ak.zip({"eta": rng.random((count, 3)) / 10, "tagger": tagged * 1.0} | columns)
    maps = bness.efficiency_maps(jets, **CUT)
    assert bness.truth_tags(jets, maps, tags=3).chance.mean() < 0.001
    two = bness.truth_tags(jets, maps, tags=2)
    assert two.chance.mean() == pytest.approx(0.49, abs=0.02)
    assert ak.mean(ak.sum(two.tagged, axis=1) == 2) > 0.998


@pytest.fixture(scope="module")
def delphes(data):
    events = bness.read(data / "delphes" / "ttbar.root", parts=["tracks"], scores=["BTag"])
    events["jets"] = events.jets[(events.jets.pt > 20) & (abs(events.jets.eta) < 2.5)]
    return events


def gain_with_exactly_three(jets, tagged, maps, point):
    """The direct yield's relative error over that of truth tagging, once the yields agree."""
    tags = ak.to_numpy(ak.sum(tagged, axis=1))
    for count, exactly in itertools.product((2, 3), (False, True)):
        direct = np.sum(tags == count if exactly else tags >= count)
        chance = bness.truth_tags(jets, maps, point, tags=count, exactly=exactly).chance
        gain = chance.sum() / np.linalg.norm(chance) / np.sqrt(direct)
        print(f"{point}, {count} {exactly=}: {direct}, {chance.sum():.0f}, gain {gain:.2f}")
        assert abs(chance.sum() - direct) < max(2 * np.sqrt(direct), 0.05 * direct)
    return gain


def test_truth_tagging_gives_the_direct_yields_of_the_cards_own_tag(delphes):
    """The card tags each jet on its own, so truth tagging is exact, and can gain no more."""
    maps = bness.efficiency_maps(delphes.jets, score="BTag", cuts={"card": 0.5})
    assert gain_with_exactly_three(delphes.jets, delphes.jets.stored.BTag, maps, "card") > 2


@pytest.mark.parametrize(("name", "least_gain"), [("bness-lhc", 3), ("transformer-lhc", 2)])
def test_truth_tagging_gives_the_direct_yields_of_a_model(delphes, name, least_gain):
    """The transformer's three tags are mostly of three real b jets, whose number sets the error."""
    model = bness.load_model(name)
    jets = ak.with_field(delphes.jets, model(delphes), "score")
    maps = bness.efficiency_maps(jets, model=model)
    gains = {
        point: gain_with_exactly_three(
            jets, jets.score >= np.float32(model.cuts[point]), maps, point
        )
        for point in ("70", "77", "M")
    }
    assert gains["70"] > least_gain


def test_scored_lists_of_jets_get_the_cuts_of_the_model_that_suits_them():
    fields = {"pt": [[45.0]], "eta": [[0.0]], "phi": [[0.0]], "flavour": [[5]]}
    events = bness.from_arrays(fields, jet_algorithm="durham")
    maps = bness.efficiency_maps(ak.with_field(events.jets, 1.0, "score"))
    assert maps.cuts == bness.load_model("origin-ee").cuts
