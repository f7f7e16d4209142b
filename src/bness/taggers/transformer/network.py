"""The transformer's forward pass, written once for JAX and for the ONNX graph.

Slot 0 of the sequence stands for the jet. Each summary of its hits has one more slot, and then
come the tracks. So the sequence is never empty, even for a jet without tracks.

Jets are the innermost axis wherever the work goes element by element, and the sequence is a matrix
with a row for each slot and jet, slot by slot. Every operator then runs over long stretches.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bness.events.model import Origin
from bness.nn.inputs import Backend, Tensor, compressed
from bness.taggers.transformer.inputs import column_inputs, input_knees
from bness.taggers.transformer.pairs import PAIR_INPUTS, pairs_of, scaled_pairs
from bness.taggers.transformer.settings import TransformerSettings
from bness.taggers.transformer.tracks import LINE_INPUTS

Weights: TypeAlias = dict[str, Tensor]

ORIGINS = tuple(origin for origin in Origin if origin != Origin.UNKNOWN)
_PAIR_WIDTH = 12
_HIT_SUMMARIES = 3
_VERTEX_WIDTH = 8
_NORM_EPSILON = 1e-5
_FLOOR = 1e-12
_NEVER = -1e4
"""An attention logit that gives a weight of exactly 0."""


def discriminant(xp: Backend, signal: Tensor, rivals: Tensor) -> Tensor:
    """The log-ratio of one class's probability to a mix of the others'. It stays within +-28."""
    return xp.log((signal + _FLOOR) / (rivals + _FLOOR))


def weight_shapes(settings: TransformerSettings) -> dict[str, tuple[int, int]]:
    """Each matrix, as inputs by outputs."""
    inputs = {group: len(knees) for group, knees in input_knees(settings).items()}
    pooled, narrow = settings.pooled, settings.pooled_width
    width, summaries = settings.width, _HIT_SUMMARIES * (pooled in inputs)
    shapes = {"jet_in": (inputs["jet"], width), "jet": (width, width * (1 + summaries))}
    if "track" in inputs:
        shapes |= {
            "track_in": (inputs["track"], 2 * width),
            "context": (width, 2 * width),
            "track": (2 * width, width),
            "pair": (len(PAIR_INPUTS), _PAIR_WIDTH),
            "partner": (width, _PAIR_WIDTH),
            "pairs": (_PAIR_WIDTH, width),
            "affinity": (_PAIR_WIDTH, settings.heads * settings.blocks + 1),
            "origin": (width, len(ORIGINS)),
            "vertex": (width, _VERTEX_WIDTH),
        }
    if pooled in inputs:
        shapes |= {
            f"{pooled}_in": (inputs[pooled], narrow),
            "hit_context": (width, narrow),
            "hit": (narrow, narrow),
            "hit_query": (narrow, summaries),
            "hits": (narrow, width),
        }
    if settings.finer:
        shapes["flavour_finer"] = 2 * width, len(settings.finer)
    for k in range(settings.blocks):
        shapes |= {f"{name}_{k}": (width, width) for name in ("query", "key", "value", "merge")}
        shapes |= {f"up_{k}": (width, 2 * width), f"down_{k}": (2 * width, width)}
    return shapes | {"hidden": (width, 2 * width), "flavour": (2 * width, len(settings.classes))}


def prepared(xp: Backend, settings: TransformerSettings, group: str, raw: Tensor) -> Tensor:
    """A group's compressed inputs, from a matrix with a row for each input.

    What a file lacks gets the value that was usual in training, never one that the network has
    not seen. So does a vertex error beyond those of the training, which the significances still
    take into account. Rows past those that have knees are left out.
    """
    knees = input_knees(settings)[group]
    names, changed = list(knees), dict[str, Tensor]()

    def row(name: str) -> Tensor:
        return raw[names.index(name) : names.index(name) + 1]

    for column, name in column_inputs(settings, group).items():
        changed[name] = xp.where(xp.isnan(row(name)), 0.0, row(name) - settings.centres[column])
    if "primary_err" in knees and settings.vertex_error:
        (least, usual, largest), error = settings.vertex_error, row("primary_err")
        known = xp.where(error > largest, usual, xp.maximum(error, least))
        changed["primary_err"] = xp.where(error > 0.0, known, usual)
    if "has_angle_errors" in knees and settings.always_angle_errors:
        changed["has_angle_errors"] = xp.clip(row("n_tracks"), 0.0, 1.0)
    rows, done = [], 0
    for place in sorted(map(names.index, changed)):
        rows += (
            [raw[done:place], changed[names[place]]] if place > done else [changed[names[place]]]
        )
        done = place + 1
    x = xp.concatenate([*rows, raw[done : len(names)]], 0) if rows else raw[: len(names)]
    return compressed(xp, x, np.array([[1 / knee] for knee in knees.values()], np.float32))


@dataclass(frozen=True)
class _Layers:
    xp: Backend
    settings: TransformerSettings
    w: Weights
    padded: bool

    def dense(self, name: str, x: Tensor) -> Tensor:
        product = x @ self.w[name]
        return product + self.w[f"{name}_bias"] if f"{name}_bias" in self.w else product

    def first(self, group: str, raw: Tensor) -> Tensor:
        """A group's first layer, with its input scaling folded into the weights."""
        xp, w = self.xp, self.w
        matrix = w[f"{group}_in"] * xp.expand_dims(w[f"{group}_gain"], 1)
        bias = w[f"{group}_shift"] @ w[f"{group}_in"] + w[f"{group}_in_bias"]
        return xp.transpose(prepared(xp, self.settings, group, raw)) @ matrix + bias

    def normalised(self, x: Tensor) -> Tensor:
        return self.xp.standardize(x, self.settings.width, _NORM_EPSILON)

    def flat_set(self, block: Tensor, mask: Tensor) -> list[Tensor]:
        """A set behind one empty slot: inputs by slots and jets, and which slots are real."""
        xp = self.xp
        cleared = xp.where(xp.expand_dims(mask, 2), block, 0.0) if self.padded else block
        by_slot = xp.pad(xp.transpose(cleared, (1, 0, 2)), ((1, 0), (0, 0), (0, 0)))
        present = xp.pad(xp.transpose(xp.where(mask, 1.0, 0.0)), ((1, 0), (0, 0)))
        return [xp.transpose(xp.reshape(by_slot, (-1, xp.size(block, 2)))), present]

    def hiding(self, present: Tensor, empty: int) -> Tensor:
        """Attention logits, as jets by 1 by slots, that hide the padding."""
        logits = self.xp.pad((1.0 - present[empty:]) * _NEVER, ((empty, 0), (0, 0)))
        return self.xp.expand_dims(self.xp.transpose(logits), 1)

    def hit_summaries(self, jet: Tensor, block: Tensor, mask: Tensor) -> Tensor:
        """Learnt queries attend to the hits. An empty slot competes with them, so they count."""
        xp = self.xp
        raw, present = self.flat_set(block, mask)
        shape = (xp.size(present, 0), -1, self.settings.pooled_width)
        hits = xp.reshape(self.first(self.settings.pooled, raw), shape)
        hits = xp.relu(self.dense("hit", xp.relu(hits + self.dense("hit_context", jet))))
        hits = hits * xp.expand_dims(present, 2)
        logits = xp.transpose(self.dense("hit_query", hits), (1, 2, 0)) + self.hiding(present, 1)
        summaries = xp.softmax(logits) @ xp.transpose(hits, (1, 0, 2))
        return xp.transpose(self.dense("hits", summaries), (1, 0, 2))

    def pair_inputs(self, lines: Tensor, present: Tensor, lead: int) -> Tensor:
        """As inputs by slots, slots and jets. Each pair of tracks is worked out once."""
        xp, own = self.xp, self.xp.size(present, 0)
        ends, place = pairs_of(xp.counting, own + (lead - 1), lead)
        stacked = xp.reshape(lines, (len(LINE_INPUTS), own, -1))
        one, two = (
            dict(
                zip(LINE_INPUTS, xp.split(xp.take(stacked, end, 1), len(LINE_INPUTS)), strict=True)
            )
            for end in ends
        )
        both = xp.take(present, ends[0], 0) * xp.take(present, ends[1], 0)
        found = xp.concatenate(scaled_pairs(xp, one, two), 0) * both
        return xp.reshape(xp.take(found, place, 1), (len(PAIR_INPUTS), -1))

    def pairs(self, x: Tensor, inputs: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """The pairs' features, as features by slots by slots by jets, and each slot's sum."""
        xp, w, slots = self.xp, self.w, self.xp.size(present, 0)
        both = xp.expand_dims(present, 0) * xp.expand_dims(present, 1)
        partner = xp.transpose(x @ w["partner"] + (w["partner_bias"] + w["pair_bias"]))
        pairs = xp.reshape(xp.transpose(w["pair"]) @ inputs, (_PAIR_WIDTH, slots, slots, -1))
        pairs = xp.relu(pairs + xp.reshape(partner, (_PAIR_WIDTH, 1, slots, -1)))
        sums = xp.transpose(xp.reshape(xp.sum(pairs * both, 2), (_PAIR_WIDTH, -1)))
        return pairs, sums @ (w["pairs"] * 0.1) + w["pairs_bias"]

    def affinity(self, pairs: Tensor, start: int, stop: int) -> Tensor:
        """Some outputs of the pairs' last layer, without bias: (jet and output) by slot by slot."""
        xp = self.xp
        matrix = xp.transpose(self.w["affinity"][:, start:stop])
        rows, columns = xp.size(pairs, 1), xp.size(pairs, 2)
        found = matrix @ xp.reshape(pairs, (_PAIR_WIDTH, -1))
        by_jet = xp.transpose(xp.reshape(found, (rows * columns * (stop - start), -1)))
        return xp.reshape(by_jet, (-1, rows, columns))


def forward(
    xp: Backend,
    settings: TransformerSettings,
    w: Weights,
    batch: Mapping[str, Tensor],
    padded: bool = True,
) -> dict[str, Tensor]:
    """Logits of the jet's ``class`` and ``finer``, and of tracks' ``origin`` and ``same_vertex``.

    `w` holds the weights and each group's ``gain`` and ``shift``. `batch` is one of `Inputs`.
    Without `padded` it is tagging's: each slot for a track holds one, and empty slots hold zeros.
    """
    layers, width, heads = _Layers(xp, settings, w, padded), settings.width, settings.heads
    dense, pooled = layers.dense, settings.pooled
    lead = 1 + _HIT_SUMMARIES * (pooled in batch)
    jet = xp.relu(layers.first("jet", xp.transpose(batch["jet"])))
    x = xp.transpose(xp.reshape(dense("jet", jet), (-1, lead, width)), (1, 0, 2))
    if pooled in batch:
        summaries = layers.hit_summaries(jet, batch[pooled], batch[f"{pooled}_mask"])
        x = xp.concatenate([x[:1], x[1:] + summaries], 0)
    slots, pairs, hidden = lead, None, None
    if "track" in batch:
        raw, present = layers.flat_set(batch["track"], batch["track_mask"])
        inputs = layers.pair_inputs(raw[-len(LINE_INPUTS) :], present, lead)
        own = xp.size(present, 0)
        tracks = xp.reshape(layers.first("track", raw), (own, -1, 2 * width))
        tracks = xp.reshape(xp.relu(tracks + dense("context", jet)), (-1, 2 * width))
        x = xp.concatenate([x, xp.reshape(dense("track", tracks), (own, -1, width))[1:]], 0)
        x, present = xp.reshape(x, (-1, width)), xp.pad(present, ((lead - 1, 0), (0, 0)))
        slots = xp.size(present, 0)
        pairs, sums = layers.pairs(x, inputs, present)
        x = x + sums
        if padded:
            for_each_head = xp.stack([layers.hiding(present, lead)] * heads, 1)
            hidden = xp.reshape(for_each_head, (-1, 1, slots))
    x = xp.reshape(x, (-1, width))

    def attention(k: int, logits: Tensor, among: Tensor | None) -> Tensor:
        """By jet and head, query and slot. A bias common to all logits would do nothing."""
        if among is not None:
            logits = logits + layers.affinity(among, k * heads, (k + 1) * heads)
        if hidden is not None:
            logits = logits + hidden
        return xp.softmax(logits)

    def thought(k: int, x: Tensor) -> Tensor:
        return x + dense(f"down_{k}", xp.relu(dense(f"up_{k}", layers.normalised(x))))

    def block(k: int, x: Tensor) -> Tensor:
        """Every slot attends to all."""

        def by_head(rows: Tensor, order: tuple[int, int, int]) -> Tensor:
            return xp.transpose(xp.reshape(rows, (slots, -1, settings.head_width)), order)

        y = layers.normalised(x)
        query = y @ (w[f"query_{k}"] * settings.head_width**-0.5)
        logits = by_head(query, (1, 0, 2)) @ by_head(dense(f"key_{k}", y), (1, 2, 0))
        heard = attention(k, logits, pairs) @ by_head(dense(f"value_{k}", y), (1, 0, 2))
        merged = dense(f"merge_{k}", xp.reshape(xp.transpose(heard, (1, 0, 2)), (-1, width)))
        return thought(k, x + merged)

    def first_slot_of_block(k: int, x: Tensor) -> Tensor:
        """With only one query, the keys and the values fold into the matrices beside them."""
        each = [slice(h * settings.head_width, (h + 1) * settings.head_width) for h in range(heads)]
        asking = [w[f"query_{k}"][:, h] @ xp.transpose(w[f"key_{k}"][:, h]) for h in each]
        telling = [w[f"value_{k}"][:, h] @ w[f"merge_{k}"][h] for h in each]
        y = xp.reshape(layers.normalised(x), (slots, -1, width))
        query = y[0] @ (xp.concatenate(asking, 1) * settings.head_width**-0.5)
        logits = xp.reshape(query, (-1, heads, width)) @ xp.transpose(y, (1, 2, 0))
        among = None if pairs is None else pairs[:, :1]
        shares = attention(k, xp.reshape(logits, (-1, 1, slots)), among)
        heard = xp.reshape(shares, (-1, heads, slots)) @ xp.transpose(y, (1, 0, 2))
        merged = xp.reshape(heard, (-1, heads * width)) @ xp.concatenate(telling, 0)
        return thought(k, xp.reshape(x, (slots, -1, width))[0] + merged)

    last = settings.blocks - 1
    for k in range(last):
        x = block(k, x)
    every = xp.reshape(layers.normalised(block(last, x)), (slots, -1, width))
    # Tagging seldom needs the last block for more than the jet's own slot.
    own_slot = every[0] if padded else layers.normalised(first_slot_of_block(last, x))
    verdict = xp.relu(dense("hidden", own_slot))
    logits = {"class": dense("flavour", verdict)}
    if settings.finer:
        logits["finer"] = dense("flavour_finer", verdict)
    if pairs is not None:
        x = xp.transpose(every, (1, 0, 2))
        # Tracks share a vertex if their places in a learnt space are close.
        place, output = dense("vertex", x), settings.blocks * heads
        half = place @ xp.transpose(place, (0, 2, 1)) - xp.expand_dims(xp.sum(place * place, 2), 2)
        half = half + layers.affinity(pairs, output, output + 1) + w["affinity_bias"][output]
        logits["same_vertex"] = (half + xp.transpose(half, (0, 2, 1)))[:, lead:, lead:]
        logits["origin"] = dense("origin", x)[:, lead:]
    return logits
