"""The transformer's inputs, and the one feature function of its training and inference.

A family with other inputs registers its settings with `own_inputs`, `own_page` and `own_columns`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch

import numpy as np

from bness.events.model import Columns, Events, flat, name_of
from bness.nn.inputs import Input
from bness.reco.helix import wrap
from bness.reco.jet_tracks import JetTracks, select_tracks
from bness.support.arrays import Array
from bness.support.errors import BnessError
from bness.taggers.base import Status, track_status
from bness.taggers.geometry import check_cone, check_geometry
from bness.taggers.inputs import Catalogue
from bness.taggers.transformer import hits as on_hits
from bness.taggers.transformer.sets import Inputs, Sets, largest
from bness.taggers.transformer.settings import TransformerSettings
from bness.taggers.transformer.tracks import LINE_INPUTS, TRACK_INPUTS, VERTEX_INPUTS, track_columns

JET_INPUTS = {
    "pt": Input("the jet's transverse momentum", "GeV", 10.0),
    "abs_eta": Input("size of the jet's pseudorapidity", "", 2.0),
}
_LARGEST_INPUT, _LARGEST_COLUMN = 1e6, 1e18
_ABOUT = """\
`jet_*` arrays have the shape (jets). `track_*` have (jets, tracks) and `hit_*` (jets, hits), for
any sizes, 0 too. The masks are boolean, and what a masked slot holds has no effect. A jet whose
`jet_n_tracks` and hit counts are all 0 is called {background}.

- Tracks also have |d0| < `max_d0` and |z0| sin(theta) < `max_z0`. Of more than `max_tracks`, those
  with the largest `track_displacement` stay.
- Hits lie within `hit_cone`. Of more than `max_hits`, the nearest to the axis stay. Layers count
  from 0, in the order in which they are crossed, and without hits behind another stave.
- In the jet's frame s runs along the axis, u towards larger phi and v towards larger eta. A
  track's tangent at its perigee is (u + s u_slope, v + s v_slope). Below, U = u / u_err,
  V = v / v_err, U' = u_slope / u_err, V' = v_slope / v_err and W = sqrt(U'^2 + V'^2 + 0.0001).
- The vertex is fitted to the tracks in no V0 with a displacement above 2.5 and a crossing
  significance above -2, dropping the worst while its chi-square is above 10. Without one, its
  inputs are 0.
- A neighbour at (d_eta, d_phi) counts max(0, 1 - (d_eta / a)^2 - (d_phi / b)^2). `near` has
  (a, b) = (0.012, 0.002), and `around` (0.025, 0.01). Neighbours are the jet's tracks, or its hits
  within dR < 0.2. A hit counts itself.

The outputs are {outputs}, and where the model has them each track's `origin` probabilities and the
matrix `same_vertex`.
"""


def column_inputs(settings: TransformerSettings, group: str) -> dict[str, str]:
    """The user's further columns that belong to a group, and the input that each becomes."""
    split = {column: column.partition(".") for column in settings.columns}
    return {k: f"column_{name}" for k, (part, _, name) in split.items() if part == f"{group}s"}


@singledispatch
def own_inputs(settings: TransformerSettings) -> dict[str, dict[str, Input]]:
    """The compressed inputs that `own_columns` makes, by group."""
    known, layers = {"jet": dict(JET_INPUTS)}, settings.hit_layers
    if "tracks" in settings.parts:
        known["jet"] |= VERTEX_INPUTS
        known["track"] = dict(TRACK_INPUTS)
    if "hits" in settings.parts:
        known["jet"] |= on_hits.cone_inputs(layers)
        known["hit"] = on_hits.hit_inputs(layers, "track" in known)
        known.get("track", {}).update(on_hits.crowding_inputs(layers))
    return known


@singledispatch
def own_page(settings: TransformerSettings) -> str:
    """What the catalogue says before its table, with fields for the background and the outputs."""
    return _ABOUT


def known_inputs(settings: TransformerSettings) -> dict[str, dict[str, Input]]:
    """Every compressed input that the ``jet``, and each ``track`` and ``hit``, can have."""
    known = own_inputs(settings)
    for group, inputs in known.items():
        for column, name in column_inputs(settings, group).items():
            inputs[name] = Input(f"the file's own {column}; NaN if unknown", "as in the file", 1.0)
            inputs[f"has_{name}"] = Input(f"1 if {column} is a finite number, else 0", "", 1.0)
    return known


def input_knees(settings: TransformerSettings) -> dict[str, dict[str, float]]:
    """The compressed inputs that a model has, by group, and the knee of each."""
    return settings.knees or {
        group: {name: one.knee or 1.0 for name, one in inputs.items()}
        for group, inputs in known_inputs(settings).items()
    }


def input_names(settings: TransformerSettings) -> dict[str, list[str]]:
    """The columns of each matrix of `Inputs`."""
    return {
        group: [*knees, *(LINE_INPUTS if group == "track" else ())]
        for group, knees in input_knees(settings).items()
    }


def evidence_inputs(settings: TransformerSettings) -> list[str]:
    """The jet's counts of tracks and of hits. If all are 0, there is nothing to judge it by."""
    widest = f"hits_{len(on_hits.CONES) - 1}_"
    return [name for name in input_names(settings)["jet"] if name.startswith(("n_tracks", widest))]


def are_blank(inputs: Inputs, jets: Array, settings: TransformerSettings) -> Array:
    """Marks those of some jets whose `evidence_inputs` are all 0."""
    counts = np.flatnonzero(np.isin(input_names(settings)["jet"], evidence_inputs(settings)))
    blank: Array = np.logical_not(inputs.jets[np.ix_(jets, counts)].any(axis=1))
    return blank


def catalogue(settings: TransformerSettings) -> Catalogue:
    """The definitions, under the names that the stored graph uses."""
    known = known_inputs(settings)
    known.get("track", {}).update(LINE_INPUTS)
    inputs = {f"{group}_{name}": one for group in known for name, one in known[group].items()}
    in_use = Input("true for a slot that is in use")
    masks = {f"{group}_mask": in_use for group in ("track", settings.pooled)}
    outputs = ", ".join(f"`{name}`" for name in settings.jet_outputs)
    about = own_page(settings).format(background=settings.background, outputs=outputs)
    return Catalogue(about, inputs | masks)


def with_inputs(settings: TransformerSettings, listed: Sequence[str]) -> TransformerSettings:
    """A stored model's settings, with just the inputs that its card lists, in their order."""
    known = catalogue(settings).inputs
    if unknown := [name for name in listed if name not in known]:
        raise BnessError(f"needs the input {unknown[0]}, which this bness lacks. Upgrade it.")
    knees: dict[str, dict[str, float]] = {group: {} for group in known_inputs(settings)}
    for name in listed:
        group, _, own = name.partition("_")
        if knee := (settings.knees or {}).get(group, {}).get(own, known[name].knee):
            knees[group][own] = knee
    if unplaced := sorted(set(settings.columns) - settings.centres.keys()):
        raise BnessError(f"its settings lack the centre of {unplaced[0]}.")
    return settings.model_copy(update={"knees": knees})


@dataclass(frozen=True)
class Features:
    """The inputs of some events' jets, and what was learnt in making them."""

    inputs: Inputs
    status: Array
    tracks: JetTracks | None
    """The tracks that the network sees."""


@dataclass(frozen=True)
class Found:
    """`Features` while they are still columns, by group."""

    columns: dict[str, Columns]
    offsets: dict[str, Array]
    status: Array
    tracks: JetTracks | None


def _selected(events: Events, settings: TransformerSettings) -> tuple[JetTracks, Array]:
    tracks = select_tracks(events, settings.min_pt, settings.cone)
    columns = tracks.tracks
    close = np.abs(columns["d0"]) < settings.max_d0
    tracks = tracks.where(
        close & (np.abs(columns["z0"]) < settings.max_z0 * np.cosh(columns["eta"]))
    )
    status = track_status(tracks) | (tracks.counts > settings.max_tracks) * Status.TRUNCATED
    return tracks.where(largest(tracks.displacement, tracks.offsets, settings.max_tracks)), status


def _further(events: Events, settings: TransformerSettings, group: str, rows: Array) -> Columns:
    """The user's own columns of a group, at some flat rows."""
    columns: Columns = {}
    for column, name in column_inputs(settings, group).items():
        part, _, field = column.partition(".")
        stored = flat(events[part], [field])[0][field]
        if stored.ndim != 1 or stored.dtype.kind not in "biuf":
            raise BnessError(f"{name_of(events)}: {column} is not one number for each {group}.")
        values = stored[rows].astype(np.float32)
        known = np.abs(values) < _LARGEST_COLUMN
        columns |= {name: np.where(known, values, np.nan), f"has_{name}": known}
    return columns


def _matrix(columns: Columns, further: Columns, names: list[str]) -> Array:
    """Only a jet that is itself not a number gives NaN in `columns`, and `judge` flags that."""
    rows = np.array([further[k] if k in further else columns[k] for k in names], np.float32)
    for name, row in zip(names, rows, strict=True):
        if name not in further and not np.abs(row).max(initial=0) <= _LARGEST_INPUT:
            row[:] = np.nan_to_num(row).clip(-_LARGEST_INPUT, _LARGEST_INPUT)
    return np.ascontiguousarray(rows.T)


def check_hits(events: Events, settings: TransformerSettings, model: str) -> None:
    """Refuse hits from another barrel, or too few of them."""
    check_geometry(events, settings.geometry, model)
    check_cone(events, on_hits.CONES[-1], model)
    if "crossing" in events["hits"].fields:
        return
    layer = flat(events["hits"], ["layer"])[0]["layer"]
    if (outside := layer[(layer < 0) | (layer >= settings.hit_layers)]).size:
        raise BnessError(
            f"{name_of(events)}: has hits in layer {outside.max()}, but the model knows only "
            f"layers 0 to {settings.hit_layers - 1}. Train one on this detector."
        )


@singledispatch
def own_columns(settings: TransformerSettings, events: Events, model: str) -> Found:
    """A jet with too many tracks keeps the most displaced; with too many hits, the most central."""
    jets, _ = flat(events["jets"], ("pt", "eta"))
    columns = {"jet": {"pt": jets["pt"], "abs_eta": np.abs(jets["eta"])}}
    offsets: dict[str, Array] = {}
    tracks, status = None, np.zeros(len(jets["pt"]), np.int64)
    if "tracks" in settings.parts:
        tracks, status = _selected(events, settings)
        columns["track"], of_jets = track_columns(tracks)
        columns["jet"] |= of_jets
        offsets["track"] = tracks.offsets
    if "hits" in settings.parts:
        check_hits(events, settings, model)
        layers, directions = settings.hit_layers, None
        hits = on_hits.Points.of_hits(events, layers)
        core = hits.where(hits.delta_r < settings.hit_cone)
        status |= (np.diff(core.offsets) > settings.max_hits) * Status.TRUNCATED
        core = core.where(largest(-core.delta_r, core.offsets, settings.max_hits))
        if tracks:
            eta = tracks.tracks["eta"].astype(np.float64) - tracks.jets["eta"][tracks.jet]
            phi = wrap(tracks.delta_phi.astype(np.float64))
            directions = on_hits.Points(tracks.offsets, eta, phi, np.zeros(len(eta), np.int64))
            columns["track"] |= directions.crowded_by(hits, layers)
        columns["hit"] = on_hits.hit_columns(core, hits, directions, layers)
        columns["jet"] |= on_hits.cone_columns(hits, layers)
        offsets["hit"] = core.offsets
    return Found(columns, offsets, status, tracks)


@np.errstate(all="ignore")
def features(events: Events, settings: TransformerSettings, model: str) -> Features:
    """The family's own inputs and the user's further columns, in the model's order."""
    found = own_columns(settings, events, model)
    further = {"jet": _further(events, settings, "jet", np.arange(len(found.status)))}
    if found.tracks:
        further["track"] = _further(events, settings, "track", found.tracks.tracks["row"])
    blocks = {
        group: _matrix(found.columns[group], further.get(group, {}), names)
        for group, names in input_names(settings).items()
    }
    sets = {group: Sets(blocks[group], offsets) for group, offsets in found.offsets.items()}
    return Features(Inputs(blocks["jet"], sets), found.status, found.tracks)
