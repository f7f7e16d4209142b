import json
import zipfile

import awkward as ak
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bness
from bness.detector.description import presets
from bness.events import parquet
from bness.taggers import model_file

SHIPPED = bness.shipped_models()["bness-lhc"]


def rewritten(target, change):
    """The shipped model, after `change` has edited the members of its archive."""
    with zipfile.ZipFile(SHIPPED) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        members = {name: old.read(name) for name in old.namelist()}
        change(members)
        for name, content in members.items():
            new.writestr(name, content)
    return target


def card_with(**changes):
    def change(members):
        members["model.json"] = json.dumps(json.loads(members["model.json"]) | changes)

    return change


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (lambda data, demo: b"", "is empty"),
        (lambda data, demo: b"pt,eta\n1,2\n", "is not"),
        (lambda data, demo: (data / "delphes/z_idea.root").read_bytes()[:300_000], "truncated"),
        (lambda data, demo: demo.read_bytes()[:300_000], "truncated"),
        (lambda data, demo: SHIPPED.read_bytes(), "is not"),
    ],
    ids=["missing", "empty", "text", "cut ROOT", "cut Parquet", "a model"],
)
def test_a_bad_file_is_named_and_the_old_output_survives(data, demo_file, tmp_path, content, cause):
    if content:
        (tmp_path / "bad.root").write_bytes(content(data, demo_file))
    (tmp_path / "jets.parquet").write_text("old")
    with pytest.raises(bness.BnessError, match=rf"bad\.root: .*{cause}"):
        bness.tag(
            [demo_file, tmp_path / "bad.root"],
            tmp_path / "jets.parquet",
            "bness-lhc",
            overwrite=True,
        )
    assert (tmp_path / "jets.parquet").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} <= {"bad.root", "jets.parquet"}


def test_the_command_line_gives_a_short_error(run, demo_file, tmp_path):
    done = run("tag", demo_file, "-o", tmp_path / "jets.parquet", "--model", "bness-lch", ok=False)
    assert "Did you mean bness-lhc" in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_an_input_is_never_overwritten(demo_file, tmp_path):
    copy = tmp_path / "events.parquet"
    copy.write_bytes(demo_file.read_bytes())
    for output in (copy, tmp_path):
        with pytest.raises(bness.BnessError, match="input"):
            bness.tag(copy, output, "bness-lhc")
    assert copy.read_bytes() == demo_file.read_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (card_with(format_version=model_file.FORMAT_VERSION + 1), "Upgrade bness"),
        (card_with(kind="oracle"), "'oracle' tagger"),
        (card_with(settings={"cones": 0.4}), "Did you mean cone"),
        (lambda members: members.pop("jet.onnx"), "jet.onnx is missing"),
        (lambda members: members.pop("model.json"), "not a bness model"),
        (lambda members: members.update({"jet.onnx": b"junk"}), "damaged"),
        (lambda members: members.update({"x": bytes(model_file.MAX_UNPACKED_BYTES)}), "limit"),
    ],
    ids=["newer", "kind", "key", "no network", "no card", "bad network", "too large"],
)
def test_a_bad_model_file_is_named(tmp_path, change, cause):
    with pytest.raises(bness.BnessError, match=rf"my\.bness: .*{cause}"):
        bness.load_model(rewritten(tmp_path / "my.bness", change))


@given(st.data())
def test_a_model_with_damaged_bytes_is_refused_or_unchanged(tmp_path_factory, draws):
    content = bytearray(SHIPPED.read_bytes())
    for place in draws.draw(st.lists(st.integers(1, len(content)), min_size=1, max_size=3)):
        content[-place] ^= draws.draw(st.integers(1, 255))
    path = tmp_path_factory.getbasetemp() / "damaged.bness"
    path.write_bytes(content)
    try:
        assert bness.load_model(path).file == bness.load_model(SHIPPED).file
    except bness.BnessError as error:
        assert "damaged.bness" in str(error)


_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)


@given(st.sampled_from(sorted(model_file.Card.model_fields)), _JSON)
def test_a_model_with_any_value_in_its_card_loads_or_is_refused(tmp_path_factory, key, value):
    path = rewritten(tmp_path_factory.getbasetemp() / "edited.bness", card_with(**{key: value}))
    try:
        assert bness.load_model(path).file.graphs == bness.load_model(SHIPPED).file.graphs
    except bness.BnessError as error:
        assert "edited.bness" in str(error)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("min_hits =", "min_hit =", "tracker: unknown key 'min_hit'. Did you mean min_hits"),
        ("radius = 88.5", "radius = 40", "radii must rise"),
        ("field = 2.0", "field = 2,0", "not valid TOML"),
        ("field = 2.0", "field =\xa02.0", r"That line is 'field =\\xa02.0"),
        ("field = 2.0", "field = true", "should be a number"),
        ("efficiency = 0.95", "efficiency = 95", "muons.efficiency"),
        ("format_version = 2", "format_version = 4", "Upgrade bness"),
    ],
)
def test_a_slip_in_a_detector_file_is_named(tmp_path, old, new, cause):
    (tmp_path / "mine.toml").write_text(presets()["lhc"].read_text().replace(old, new, 1))
    with pytest.raises(bness.BnessError, match=rf"mine\.toml: .*{cause}"):
        bness.load_detector(tmp_path / "mine.toml")


def test_a_detector_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "mine.toml").write_text(presets()["lhc"].read_text(), "utf-8-sig", newline="\r\n")
    assert bness.load_detector(tmp_path / "mine.toml") == bness.load_detector("lhc")


def test_events_come_back_from_parquet_whole(demo_file, tmp_path):
    events = bness.read(demo_file)[5:50]
    bness.write(events, tmp_path / "events.parquet")
    again = bness.read(tmp_path / "events.parquet")
    fields = [name for name in events.fields if name != "entry"]
    assert ak.array_equal(again[fields], events[fields], equal_nan=True)
    assert again.attrs["labels"] == events.attrs["labels"]


def test_a_newer_event_file_is_refused(demo_file, tmp_path):
    header = {parquet.METADATA_KEY: json.dumps({"format_version": parquet.FORMAT_VERSION + 1})}
    pq.write_table(pq.read_table(demo_file).replace_schema_metadata(header), tmp_path / "a.parquet")
    with pytest.raises(bness.BnessError, match=r"a\.parquet: .*Upgrade bness"):
        bness.read(tmp_path / "a.parquet")
