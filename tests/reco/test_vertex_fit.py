import json

import numpy as np
import pytest
from builders import PION, PROTON, b_like, jet_events, track, two_body
from hypothesis import given
from hypothesis import strategies as st

from bness.reco.helix import curvature, delta_r2, transport
from bness.reco.jet_tracks import select_tracks
from bness.reco.v0 import find_v0s
from bness.reco.vertex import fit_vertices, jet_vertices


def vertex_of(events):
    tracks = select_tracks(events, 0.4, 0.4)
    vertex, inside = jet_vertices(tracks, np.ones(len(tracks.jet), bool), 50.0)
    return {name: column[0] for name, column in vertex.items()}, inside


def fitted(helices, covariances, sets, field, max_chi2=np.inf):
    """Equal sets of tracks, from a row of parameters and a covariance matrix for each track."""
    errors, (i, j) = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2)), np.triu_indices(5, 1)
    spread = np.hstack([errors, covariances[:, i, j] / (errors[:, i] * errors[:, j])])
    blocks = np.ascontiguousarray(helices.T), np.ascontiguousarray(spread.T, np.float32)
    offsets = np.arange(sets + 1) * (len(helices) // sets)
    return fit_vertices(*blocks, offsets, np.full(sets, float(field)), max_chi2)


def straight_pair():
    return [track(phi=phi, at=(3, 0, 0), field=0) for phi in (0.1, -0.1)]


def test_distances_wrap_around_in_phi():
    assert np.sqrt(delta_r2(0.0, 3.13, 0.0, -3.13)) == pytest.approx(0.02319, abs=1e-5)
    assert select_tracks(jet_events([track(phi=-3.13)], phi=3.13), 0.4, 0.03).counts == [1]


@pytest.mark.parametrize(("field", "radius"), [(2.0, 1667.8), (1.4, 2382.6)])
def test_a_decay_fits_to_the_same_point_in_any_field(field, radius):
    assert 1 / curvature(-1.0, field) == pytest.approx(radius, abs=0.05)
    vertex, _ = vertex_of(jet_events(b_like(field, (30, 2, -1)), field=field))
    assert [vertex[axis] for axis in "xyz"] == pytest.approx([30, 2, -1], abs=1e-3)


@pytest.mark.parametrize(("x", "d0"), [(3, 0.2995), (-3, -0.2995)])
def test_d0_is_positive_for_tracks_that_cross_the_jet_ahead(x, d0):
    pair = [track(phi=phi, at=(x, 0, 0), field=0) for phi in (0.1, -0.1)]
    found = select_tracks(jet_events(pair, field=0), 0.4, 0.4).lifetime["d0"]
    assert found == pytest.approx([d0, d0], abs=1e-4)


def test_two_straight_tracks_have_the_closed_form_errors():
    tracks = select_tracks(jet_events(straight_pair(), field=0), 0.4, 0.4)
    helix, spread = tracks.blocks(np.arange(2))
    spread[:5] = np.array([[0.02], [0], [0], [0.05], [0]])
    fit = fit_vertices(helix, spread, tracks.offsets, np.zeros(1))
    assert fit.kept.all()
    assert fit.position[:, 0] == pytest.approx([3, 0, 0], abs=1e-5)
    errors = np.sqrt(np.diag(fit.covariance[..., 0]))
    assert errors[:2] == pytest.approx([0.1417, 0.0142], abs=5e-5)
    vertex, _ = vertex_of(jet_events(straight_pair(), field=0))
    assert vertex["lxy_significance"] == pytest.approx(21.2, abs=0.05)


@pytest.mark.parametrize("error", [-0.02, 0.0, np.nan, np.inf])
def test_a_track_with_an_impossible_error_is_dropped_and_counted(error):
    events = jet_events([*straight_pair(), track(phi=0.2, field=0, d0_err=error)], field=0)
    assert select_tracks(events, 0.4, 0.4).bad_tracks == 1
    assert vertex_of(events)[0]["x"] == pytest.approx(3, abs=1e-4)


def test_identical_tracks_give_no_vertex():
    vertex, inside = vertex_of(jet_events([track(phi=0.1, at=(3, 0, 0))] * 2))
    assert set(vertex.values()) == {0}
    assert not inside.any()


def test_the_worst_track_is_dropped():
    vertex, inside = vertex_of(jet_events([*b_like(), track(pt=1.0, phi=0.3)]))
    assert inside.tolist() == [True] * 4 + [False]
    assert vertex["lxy"] == pytest.approx(3, abs=1e-3)


def test_the_vertex_mass_is_that_of_the_decay():
    vertex, _ = vertex_of(jet_events(two_body(1.8, PION, PION, 20, (4, 0, 0))))
    assert vertex["mass"] == pytest.approx(1.8, abs=1e-3)


def test_the_fit_matches_that_of_delphes(data):
    reference = json.loads((data / "reference/vertex_fits.json").read_text())
    field = reference["Bz_tesla"]
    scale = np.array([1, 1, -2 / (0.299792458e-3 * field), 1, 1])
    assert len(reference["cases"]) == 300
    for case in reference["cases"]:
        count, expected = len(case["tracks"]), case["fit"]
        helices = np.array([one["par"] * scale for one in case["tracks"]])
        covariances = np.array([one["cov"] * np.outer(scale, scale) for one in case["tracks"]])
        fit = fitted(helices, covariances, 1, field)
        assert fit.tracks == [count]
        miss, covariance = fit.position[:, 0] - expected["position"], fit.covariance[..., 0]
        assert np.sqrt(miss @ np.linalg.solve(expected["cov"], miss)) < 0.01
        assert np.diag(covariance) == pytest.approx(np.diag(expected["cov"]), rel=0.01)
        assert fit.chi2 == pytest.approx(expected["track_chi2"], rel=1e-3, abs=1e-3)


def test_pulls_on_gaussian_tracks_have_unit_width():
    rng, points, helices = np.random.default_rng(1), [], []
    errors, correlation = np.array([0.03, 8e-4, 2e-3, 0.06, 1e-3]), np.eye(5)
    for (i, j), value in {(0, 1): -0.9, (3, 4): -0.85, (0, 2): -0.3, (1, 2): 0.4}.items():
        correlation[i, j] = correlation[j, i] = value
    covariance = correlation * np.outer(errors, errors)
    noise = rng.multivariate_normal(np.zeros(5), covariance, 6000 * 4)
    for _ in range(6000):
        points.append((rng.uniform(0, 15), *rng.normal(0, 1, 2)))
        for one in b_like(2.0, points[-1]):
            qpt, cot = one["charge"] / one["pt"], np.sinh(one["eta"])
            helices.append((one["d0"], one["phi"], qpt, one["z0"], cot))
    fit = fitted(helices + noise, np.tile(covariance, (len(noise), 1, 1)), 6000, 2.0, 50.0)
    assert fit.kept.all()
    pulls, chi2 = (fit.position.T - points) / np.sqrt(np.diagonal(fit.covariance)), fit.total_chi2
    assert np.std(pulls, axis=0) == pytest.approx([1, 1, 1], abs=0.03)
    assert np.mean(pulls, axis=0) == pytest.approx([0, 0, 0], abs=0.05)
    assert np.mean(chi2) == pytest.approx(2 * 4 - 3, rel=0.03)


@given(
    qpt=st.floats(-2, 2),
    phi=st.floats(-3, 3),
    point=st.tuples(*[st.floats(-50, 50)] * 3),
)
def test_transport_has_its_numerical_derivatives_and_an_inverse(qpt, phi, point):
    def moved(values):
        new, jacobian = np.zeros(5), np.zeros((5, 8))
        transport(values[:5].copy(), 3.8, *values[5:], new, jacobian)
        return new, jacobian

    start = np.array([0.4, phi, qpt, -1.0, 0.7, *point])
    there, jacobian = moved(start)
    numerical = [(moved(start + h)[0] - moved(start - h)[0]) / 2e-5 for h in 1e-5 * np.eye(8)]
    assert jacobian == pytest.approx(np.transpose(numerical), abs=1e-4)
    assert moved(np.append(there, -start[5:]))[0] == pytest.approx(start[:5], abs=1e-7)


@pytest.mark.parametrize(
    ("pair", "vetoed", "k_shorts"),
    [
        (two_body(0.4976, PION, PION, 6, (40, 0, 0)), True, 1),
        (two_body(1.1157, PROTON, PION, 8, (60, 0, 0)), True, 0),
        (two_body(0.53, PION, PION, 6, (40, 0, 0)), False, 0),
        (two_body(0.4976, PION, PION, 6, (0, 0, 0)), False, 0),
        (two_body(0.4976, PION, PION, 6, (4, 1, 0), angle=-1.2), False, 0),
    ],
    ids=["K_S", "Lambda", "off the mass", "prompt", "not pointing back"],
)
def test_the_v0_veto(pair, vetoed, k_shorts):
    in_v0, count = find_v0s(select_tracks(jet_events(pair), 0.4, 0.4))
    assert in_v0.tolist() == [vetoed] * 2
    assert count.tolist() == [k_shorts]


def test_a_track_goes_to_one_v0_however_many_would_take_it():
    """Copies of a K_S's tracks make more candidates than there are tracks."""
    pair = two_body(0.497611, PION, PION, 10, (40, 0, 0))
    in_v0, k_shorts = find_v0s(select_tracks(jet_events([*pair * 3, pair[0]]), 0.4, 0.4))
    assert (in_v0.sum(), k_shorts.tolist()) == (6, [3])


def test_jets_that_share_their_tracks_each_get_them_all():
    """Their lists are then far longer than the event's."""
    events = jet_events([track(pt=1 + k, phi=0.01) for k in range(900)])
    events["jets"] = events.jets[:, [0] * 5]
    found = select_tracks(events, 0.4, 0.4)
    assert found.tracks["pt"].tolist() == list(range(900, 0, -1)) * 5
