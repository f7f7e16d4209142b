import copy
import pickle
import tomllib

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import (
    KEPT,
    assert_same_scores,
    blocks,
    jet_rows,
    padded,
    scores_of,
    write_map,
    write_tree,
)

import bness
from bness import BnessError, ReadOptions
from bness.events.fields import FIELDS
from bness.events.flavours import Label
from bness.events.setting import Setting
from bness.io.chunks import chunks_of
from bness.io.formats.registry import open_source

JET = ("pt", "eta", "phi", "mass", "flavour")
LENGTHS = ("d0", "z0", "d0_err", "z0_err")


def names(prefix, keys):
    return {key: prefix + key for key in keys}


def layout(jet="jet_", track="trk_", momentum="GeV", length="mm", **more):
    return {
        "field": 2.0,
        "units": {"momentum": momentum, "length": length},
        "jets": names(jet, JET),
        "tracks": names(track, KEPT) | {"d0_sign": 1} | more,
    }


def in_units(jets, tracks, gev=1, mm=1, sign=1):
    scale = {"pt": gev, "mass": gev} | dict.fromkeys(LENGTHS, mm) | {"d0": sign * mm}
    found = {f"jet_{key}": jets[key] * scale.get(key, 1) for key in JET}
    return found | {f"trk_{key}": tracks[key] * scale.get(key, 1) for key in KEPT}


@pytest.fixture(scope="module")
def ntuple(plain, tmp_path_factory):
    """In MeV and cm, with the opposite sign of d0."""
    path = tmp_path_factory.mktemp("ntuple") / "ntuple.root"
    return write_tree(path, in_units(plain.jets, plain.tracks, 1000, 0.1, -1))


@pytest.fixture(scope="module")
def its_map():
    return layout(momentum="MeV", length="cm", d0_sign=-1)


def read(path, content, tmp_path, **options):
    return bness.read(path, map=write_map(tmp_path / "map.toml", content), **options)


def test_other_units_and_signs_give_the_same_scores(ntuple, its_map, plain_scores, tmp_path):
    assert_same_scores(scores_of(read(ntuple, its_map, tmp_path)), plain_scores)


def test_the_draft_finds_those_units_and_that_sign(ntuple, its_map):
    (found,) = bness.inspect(ntuple)
    draft = tomllib.loads(found.draft)
    assert draft["units"] == its_map["units"] and draft["jets"] == its_map["jets"]
    assert draft["tracks"] == its_map["tracks"] | {"reference": "vertex"}
    assert not found.faults


@pytest.mark.parametrize("suffix", ["h5", "parquet"])
def test_a_draft_reads_padded_arrays_and_records(plain, plain_scores, tmp_path, suffix):
    path = tmp_path / f"unknown.{suffix}"
    if suffix == "parquet":
        ak.to_parquet(ak.zip({"Jet": plain.jets, "Trk": plain.tracks}, 1), path)
    else:
        with h5py.File(path, "w") as file:
            branches = in_units(*jet_rows(plain), mm=1000)
            file.update({k: padded(v, -999) if v.ndim > 1 else v for k, v in branches.items()})
    (tmp_path / "draft.toml").write_text(bness.inspect(path)[0].draft)
    assert_same_scores(scores_of(bness.read(path, map=tmp_path / "draft.toml")), plain_scores)


def test_parquet_records_in_any_chunks_and_on_any_worker(
    plain, plain_scores, tmp_path, monkeypatch
):
    monkeypatch.setattr("bness.io.tables.parquet._BATCH_ROWS", 16)
    path = tmp_path / "records.parquet"
    ak.to_parquet(ak.zip({"Jet": plain.jets, "Trk": plain.tracks}, 1), path, row_group_size=100)
    options = ReadOptions(map=write_map(tmp_path / "map.toml", layout("Jet.", "Trk.")))
    chunks = [
        pickle.loads(pickle.dumps(chunk)) for chunk in chunks_of(open_source(path, options), 37)
    ]
    found = {k: scores_of(chunks[k].read()) for k in (3, 4, 0, 2, 1)}
    assert np.array_equal(np.concatenate([found[k] for k in range(5)]), plain_scores)


def test_padded_hdf5_with_a_row_a_jet_and_lifetime_signs(plain, plain_scores, tmp_path):
    jets, tracks = jet_rows(plain)
    columns = {key: tracks[key] for key in (*KEPT, "deta", "dphi") if key not in ("eta", "phi")}
    columns |= {"d0": -tracks.d0 * np.sign(tracks.dphi), "z0": -tracks.z0 * np.sign(tracks.deta)}
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file.update({f"jets/{key}": ak.to_numpy(jets[key]) for key in JET})
        file.update({f"tracks/{key}": padded(column, 0) for key, column in columns.items()})
    signs = {"d0_sign": "lifetime", "z0_sign": "lifetime"}
    content = layout("jets/") | {"tracks": names("tracks/", columns) | signs}
    assert_same_scores(scores_of(read(tmp_path / "rows.h5", content, tmp_path)), plain_scores)


def test_a_track_that_two_jets_list_counts_once(plain, plain_scores):
    _, tracks = jet_rows(plain, cone=1.0)
    nested = ak.unflatten(tracks, ak.num(plain.jets))[list(KEPT)]
    assert_same_scores(scores_of(bness.from_arrays(plain.jets, nested, field=2)), plain_scores)


def test_tracks_about_the_origin_move_to_the_stored_or_the_fitted_vertex(plain, plain_scores):
    z = np.random.default_rng(1).normal(0, 40, len(plain))
    tracks = ak.with_field(plain.tracks, plain.tracks.z0 + z, "z0")
    with pytest.raises(BnessError, match=r'z0 pulls.*reference = "origin"'):
        bness.from_arrays(plain.jets, tracks, field=2)
    moved = bness.from_arrays(plain.jets, tracks, field=2, reference="origin", vertex={"z": z})
    assert_same_scores(scores_of(moved), plain_scores)
    fitted = bness.from_arrays(plain.jets, tracks, field=2, reference="origin")
    assert np.median(abs(fitted.vertex.z - z)) < 0.03


def test_atlas_training_files(plain, plain_scores, tmp_path):
    jets, tracks = jet_rows(plain)
    sin = 1 / np.cosh(tracks.eta)
    stored = {
        "d0": tracks.d0,
        "z0SinTheta": tracks.z0 * sin,
        "dphi": tracks.dphi,
        "deta": tracks.deta,
        "qOverP": tracks.charge * sin / (1000 * tracks.pt),
        "IP3D_signed_d0_significance": -np.sign(tracks.dphi) * tracks.d0 / tracks.d0_err,
        "z0SinThetaUncertainty": tracks.z0_err * sin,
        "ftagTruthOriginLabel": ak.where(tracks.charge > 0, 2, 0),
    }
    slots = {key: padded(column) for key, column in stored.items()}
    slots["valid"] = np.isfinite(slots["d0"])
    p_b = np.where(jets.flavour == 5, 0.7, 0.07)
    rows = {"pt_btagJes": 1000 * jets.pt, "eta_btagJes": jets.eta, "mass": 1000 * jets.mass}
    rows |= {"HadronConeExclTruthLabelID": jets.flavour, "GN2v01_pb": p_b}
    rows |= {f"GN2v01_{k}": 0 * p_b + p for k, p in (("pc", 0.2), ("pu", 0.08), ("ptau", 0.02))}
    with h5py.File(tmp_path / "atlas.h5", "w") as file:
        for name, columns in (("jets", rows), ("tracks", slots)):
            file[name] = np.rec.fromarrays(
                list(map(np.asarray, columns.values())), names=[*columns]
            )
    events = bness.read(tmp_path / "atlas.h5", scores=("GN2",), chunk_size=300)
    assert_same_scores(scores_of(events), plain_scores)
    assert ak.all(events.jets.flavour[:, 0] == jets.flavour)
    assert ak.all(events.tracks.origin == ak.where(events.tracks.charge > 0, 0, 1))
    assert np.allclose(ak.flatten(events.jets.stored.GN2[events.jets.flavour == 5]), 1.91248)


def test_declared_units_do_not_matter_and_undeclared_ones_are_refused():
    (example,) = blocks("reference/maps.md", "python")
    exec(example, in_mev := {})
    tracks = {"pt": [[9.0, 6.0]], "eta": [[0.05, -0.1]], "phi": [[0.1, -0.1]], "charge": [[1, -1]]}
    tracks |= {"d0": [[-0.3, 0.3]], "z0": [[-0.15, 0.3]], "d0_err": 0.02, "z0_err": 0.05}
    jets = {"pt": [50.0], "eta": [0.0], "phi": [0.0]}
    (score,) = scores_of(bness.from_arrays(jets, tracks, field=2.0))
    assert score > 0 and in_mev["scores"][0, 0] == pytest.approx(score, abs=1e-5)
    with pytest.raises(BnessError, match=r"(?s)median jet pT is 50,000 GeV.*MeV.*skip_checks=True"):
        bness.from_arrays(jets | {"pt": [50_000.0]}, tracks, field=2.0)


def test_flavour_codes_weights_and_null_padding():
    jets = {"pt": [[30.0, None], [], [40.0, 50.0]], "flavour": [[2, None], [], [0, 7]]}
    jets = {key: ak.Array(column) for key, column in jets.items()} | {"eta": 0.0, "phi": 0.0}
    events = bness.from_arrays(jets | {"flavours": {"b": 2}}, weight=np.array([1, -2, 3]))
    assert events.jets.flavour.tolist() == [[5], [], [0, -1]]
    assert events.weight.tolist() == [1, -2, 3]


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("tracks", {"d0": "trk_D0_"}, "ntuple.root: has no branch trk_D0_. Did you mean trk_d0"),
        ("tracks", {"d0": "jet_pt"}, "ntuple.root: jet_pt and .* different lengths in entry 0"),
        ("tracks", {"jet_index": "trk_pt"}, "ntuple.root: trk_pt is out of range in entry 0"),
        ("tracks", {"d0_error": "x"}, "map.toml: tracks: unknown key 'd0_error'.*d0_err"),
        ("tracks", {"d0_sign": None}, "map.toml: tracks.d0_sign: this key is required"),
        ("tracks", {"d0_sign": "lifetime"}, "need each track's jet"),
        ("tracks", {"d0_err": None, "z0_err": None}, "have no errors.*resolution"),
        ("tracks", {"eta": None}, "tracks: needs eta, or theta"),
        ("units", {"length": "inch"}, "'inch' is not a unit here"),
        ("units", {"length": None}, "units.length: this key is required"),
        ("jets", {"labels": {"hbb": 1}}, "labels: needs label"),
        ("jets", {"label": "jet_flavour", "labels": {"Hbb": 1}}, "Did you mean hbb"),
        ("jets", {"flavours": {"b": 1, "charm": [1, 2]}}, "1 has two meanings"),
        (None, {"beams": "LHC"}, "'LHC' is not a pair of beams"),
        (None, {"field": None}, "need the magnetic field"),
        (None, {"tree": "Tree2"}, "has no tree Tree2. Did you mean tree"),
        (None, {"format_version": 2, "new": 1}, "map format 2.*Upgrade"),
    ],
)
def test_a_slip_in_a_map_is_named(ntuple, its_map, tmp_path, part, change, cause):
    content = copy.deepcopy(its_map)
    table = content[part] if part else content
    table.update(change)
    for key in [key for key, value in change.items() if value is None]:
        del table[key]
    with pytest.raises(BnessError, match=cause):
        read(ntuple, content, tmp_path)


def test_a_data_frame_is_a_row_a_jet():
    frame = pd.DataFrame({"pt": [30.0, 40.0], "eta": [0.0, 1.0], "phi": [0.0, 1.0], "other": 3})
    assert bness.from_arrays(frame).jets.pt.tolist() == [[30], [40]]


def test_arrays_of_unequal_length_are_named():
    with pytest.raises(BnessError, match=r"has 2 rows, but jets.eta has 1"):
        bness.from_arrays({"pt": np.ones(2), "eta": np.ones(1), "phi": np.ones(2)})


def test_a_map_saved_on_windows_and_typed_loosely(ntuple, its_map, plain_scores, tmp_path):
    text = write_map(tmp_path / "map.toml", its_map).read_text()
    text = text.replace('"MeV"', '" mev"').replace('"cm"', '"CM"').replace("= -1", '= "-1"')
    (tmp_path / "map.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_same_scores(scores_of(bness.read(ntuple, map=tmp_path / "map.toml")), plain_scores)


@pytest.fixture(scope="module")
def tiny(plain, tmp_path_factory):
    branches = in_units(plain.jets[:3], plain.tracks[:3]) | {"number": np.arange(3)}
    branches["text"] = ak.Array(["a", "b", "c"])
    return write_tree(tmp_path_factory.mktemp("tiny") / "tiny.root", branches)


def reads_or_is_refused(tiny, path):
    try:
        events = bness.read(tiny, map=path)
    except BnessError as error:
        assert path.name in str(error) or tiny.name in str(error)
    else:
        assert len(events) == 3


@settings(max_examples=100)
@given(st.data())
def test_a_map_with_damaged_bytes_reads_or_is_refused(tiny, draws):
    path = write_map(tiny.with_name("bytes.toml"), layout())
    text = path.read_bytes()
    start = draws.draw(st.integers(0, len(text)))
    stop = start + draws.draw(st.integers(0, 12))
    path.write_bytes(text[:start] + draws.draw(st.binary(max_size=4)) + text[stop:])
    reads_or_is_refused(tiny, path)


BRANCHES = st.sampled_from(["jet_pt", "trk_pt", "trk_charge", "number", "text", "", "origin"])
SCALARS = BRANCHES | st.integers(-3, 300) | st.booleans() | st.floats(-1e300, 1e300)
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(BRANCHES, SCALARS, max_size=2)


@settings(max_examples=100)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(st.data(), VALUES)
def test_a_map_with_any_value_reads_or_is_refused(tiny, draws, value):
    from bness.io.formats.mapped import schema as map_schema

    content = layout() | {"event": {}, "vertex": {"z": 0}, "met": {"pt": "number", "phi": 0}}
    content["hits"] = {"layer": 0, "x": "trk_pt", "y": "trk_d0", "z": "trk_z0"}
    content["leptons"] = names("trk_", ("pt", "eta", "phi")) | {"pdg": 13}
    part = draws.draw(st.sampled_from(sorted(content.keys() - {"field"})))
    key = draws.draw(st.sampled_from(list(getattr(map_schema, part.title()).model_fields)))
    content[part][key] = value
    reads_or_is_refused(tiny, write_map(tiny.with_name("values.toml"), content))


def kinematics(events):
    return events.jets[["pt", "eta", "phi"]]


@pytest.mark.parametrize(
    ("stated", "kind"),
    [
        ({"beams": "e+e-"}, "ee"),
        ({"beams": "mu+ mu-", "jet_radius": 1.2}, "ee"),
        ({"jet_algorithm": "ee_kt_algorithm"}, "ee"),
        ({"jet_algorithm": "VLC", "jet_radius": 1.0}, "ee"),
        ({"jet_algorithm": "ee_genkt", "jet_radius": 0.4}, "ee"),
        ({"beams": "pp", "jet_radius": 0.8}, "large"),
        ({"beams": "p-pbar", "jet_algorithm": "anti-kT", "jet_radius": 0.7}, "narrow"),
    ],
)
def test_a_map_and_arrays_can_state_their_setting(plain, ntuple, its_map, tmp_path, stated, kind):
    content = copy.deepcopy(its_map)
    for keyword, value in stated.items():
        (content if keyword == "beams" else content["jets"])[keyword.removeprefix("jet_")] = value
    assert Setting.of(read(ntuple, content, tmp_path)).jets == kind
    assert Setting.of(bness.from_arrays(kinematics(plain), **stated)).jets == kind


def test_true_tracks_are_told_the_presets_of_their_beams(plain):
    tracks = plain.tracks[["pt", "eta", "phi", "charge", "d0", "z0"]]
    with pytest.raises(BnessError, match=r"no errors.*smear.*muon-collider"):
        bness.from_arrays(plain.jets, tracks, field=2, beams="mumu")
    with pytest.raises(BnessError, match="is for pp beams"):
        bness.from_arrays(plain.jets, tracks, field=2, beams="ee", smear="lhc")


@pytest.mark.parametrize(
    "labelling",
    [
        {"label": "code", "labels": {"hbb": 0, "qcd": [10, 11]}},
        {"labels": {"hbb": "is_higgs", "qcd": ["is_qcd"]}},
    ],
)
def test_large_jets_take_their_labels_from_codes_or_flags(tmp_path, labelling):
    code = np.array([0, 10, 11, 5])
    branches = {"pt": np.full(4, 500.0), "code": code, "is_higgs": code == 0, "is_qcd": code >= 10}
    path = write_tree(tmp_path / "fat.root", branches)
    content = {"units": {"momentum": "GeV"}, "jets": {"pt": "pt", "eta": 0, "phi": 0} | labelling}
    events = read(path, content, tmp_path)
    assert ak.flatten(events.jets.label).tolist() == [Label.HBB, Label.QCD, Label.QCD, -1]
    assert events.attrs["simulated"] and Setting.of(events).jets == "large"


def test_atlas_s_large_jets_are_simulation_with_labels(data, tmp_path):
    path = data / "cases/atlas_large_r_mock.h5"
    events = bness.read(path)
    with h5py.File(path) as file:
        codes = file["jets"]["R10TruthLabel_R22v1"]
    expected = [{0: Label.UNKNOWN, 4: Label.HCC, 5: Label.QQ}[code] for code in codes]
    assert ak.flatten(events.jets.label).tolist() == expected and events.attrs["simulated"]
    bness.tag(path, tmp_path / "jets.parquet")
    assert "p_hbb" in ak.from_parquet(tmp_path / "jets.parquet").fields


def test_a_column_that_holds_the_map_s_truth_is_known_as_truth(ntuple, its_map, tmp_path):
    content = copy.deepcopy(its_map)
    content["jets"]["columns"] = {"kind": "jet_flavour", "heft": "jet_mass"}
    assert read(ntuple, content, tmp_path).attrs["truth_columns"] == ["jets.kind"]


def test_a_column_may_have_the_name_in_the_manual_s_example():
    tracks = {"pt": [[9.0]], "eta": 0.0, "phi": 0.0, "charge": 1, "d0": 0.0, "z0": 0.0}
    tracks |= {"d0_err": 0.02, "z0_err": 0.05, "shared_hits": [[0.5]]}
    jets = {"pt": [20.0], "eta": 0.0, "phi": 0.0}
    events = bness.from_arrays(jets, tracks, field=2.0, columns=["tracks.shared_hits"])
    assert events.tracks.shared_hits.tolist() == [[0.5]]


def test_neutrals_keep_further_columns():
    neutrals = {
        "pt": [[9.0, 5.0]],
        "eta": 0.0,
        "phi": 0.0,
        "charge": [[1, 0]],
        "time": [[1.0, 2.0]],
    }
    jets = {"pt": [20.0], "eta": 0.0, "phi": 0.0}
    events = bness.from_arrays(jets, neutrals=neutrals, columns=["neutrals.time"])
    assert events.neutrals.time.tolist() == [[2.0]]


def test_each_field_of_the_tracks_is_a_key_in_the_map_s_units():
    expected = dict.fromkeys(FIELDS["tracks"], 1.0) | {"jet_id": 0}
    in_one_unit = {"GeV": 1000, "1/GeV": 1 / 1000, "mm": 1 / 10, "1/mm": 10}
    tracks = {
        name: [[expected[name] * in_one_unit.get(field.unit, 1)]]
        for name, field in FIELDS["tracks"].items()
    }
    jets = {"pt": [2e4], "eta": 1.0, "phi": 1.0}
    units = {"momentum_unit": "MeV", "length_unit": "cm"}
    events = bness.from_arrays(jets, tracks, field=2, skip_checks=True, **units)
    assert events.tracks[0, 0].tolist() == pytest.approx(expected)


def test_branches_of_another_tree_join_the_jets(plain, plain_scores, tmp_path):
    branches = in_units(plain.jets, plain.tracks)
    with uproot.recreate(path := tmp_path / "trees.root") as file:
        for part in ("jet", "trk"):
            names = [name for name in branches if name.startswith(part)]
            file[f"{part}s/Events"] = {name: branches[name] for name in names}
        file["short/Events"] = {"weight": np.ones(3)}
    content = layout(track="trks/Events/trk_")
    source = open_source(path, ReadOptions(map=write_map(tmp_path / "map.toml", content)))
    (chunk,) = pickle.loads(pickle.dumps(chunks_of(source)))
    assert_same_scores(scores_of(chunk.read()), plain_scores)
    with pytest.raises(BnessError, match="short/Events/weight has 3 rows"):
        read(path, content | {"event": {"weight": "short/Events/weight"}}, tmp_path)
    (tmp_path / "draft.toml").write_text(bness.inspect(path)[0].draft)
    assert_same_scores(scores_of(bness.read(path, map=tmp_path / "draft.toml")), plain_scores)
