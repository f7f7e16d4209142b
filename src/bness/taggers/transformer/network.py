"""The transformer's forward pass, written once for JAX and for the ONNX graph.

It is an encoder (Vaswani et al., arXiv:1706.03762) with the normalisation before each sublayer
(arXiv:2002.04745, table 1), whose attention is biased by pairs of tracks as in the Particle
Transformer (arXiv:2202.03772, eq. 4). Each block does

    x = x + Merge(softmax(Q K^T / sqrt(head_width) + U) V),   with Q, K and V linear in Norm(x)
    x = x + Down(relu(Up(Norm(x))))

Slot 0 of the sequence stands for the jet. Each summary of its pooled objects has one more slot,
and then come the tracks. So the sequence is never empty, even for a jet without tracks.

Shapes are written as [slots, jets, width], and (slots jets) is two axes flattened into one. Jets
are the innermost axis wherever the work goes element by element, so that every operator runs over
long stretches.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bness.nn.inputs import compressed
from bness.reco.members import Backend, Tensor, Tensors
from bness.taggers.transformer.features import column_inputs
from bness.taggers.transformer.heads.base import Embeddings
from bness.taggers.transformer.inputs.tracks import LINE_INPUTS
from bness.taggers.transformer.pairs import PAIR_INPUTS, pairs_of, scaled_pairs
from bness.taggers.transformer.settings import TransformerSettings

Weights: TypeAlias = dict[str, Tensor]

_PAIR_WIDTH = 12
_SUMMARIES = 3
_NORM_EPSILON = 1e-5
_NEVER = -1e4
"""An attention logit that gives a weight of exactly 0."""


def weight_shapes(settings: TransformerSettings) -> dict[str, tuple[int, int]]:
    """Each matrix, as inputs by outputs. Those called ``hit`` serve any pooled group."""
    inputs = {name: len(group.knees) for name, group in settings.groups.items()}
    width = settings.width
    summaries = _SUMMARIES if settings.pooled else 0
    shapes = {"jet_in": (inputs["jet"], width), "jet": (width, width * (1 + summaries))}
    if "track" in inputs:
        shapes |= {
            "track_in": (inputs["track"], 2 * width),
            "context": (width, 2 * width),
            "track": (2 * width, width),
            "pair": (len(PAIR_INPUTS), _PAIR_WIDTH),
            "partner": (width, _PAIR_WIDTH),
            "pairs": (_PAIR_WIDTH, width),
            "affinity": (_PAIR_WIDTH, settings.attention_heads * settings.blocks + 1),
        }
    for name, group in settings.groups.items():
        if narrow := group.pooled_width:
            shapes |= {
                f"{name}_in": (inputs[name], narrow),
                "hit_context": (width, narrow),
                "hit": (narrow, narrow),
                "hit_query": (narrow, summaries),
                "hits": (narrow, width),
            }
    for k in range(settings.blocks):
        shapes |= {f"{name}_{k}": (width, width) for name in ("query", "key", "value", "merge")}
        shapes |= {f"up_{k}": (width, 2 * width), f"down_{k}": (2 * width, width)}
    shapes["hidden"] = (width, 2 * width)
    for head in settings.heads:
        shapes |= head.layers(width)
    return shapes


def prepared(xp: Backend, settings: TransformerSettings, group: str, raw: Tensor) -> Tensor:
    """A group's compressed inputs, from the raw ones. Both are [inputs, objects].

    What a file lacks gets the value that was usual in training, never one that the network has
    not seen. So does a vertex error beyond those of the training, which the significances still
    take into account. Rows past those that have knees are left out.
    """
    knees = settings.groups[group].knees
    names = list(knees)

    def row(name: str) -> Tensor:
        return raw[names.index(name) : names.index(name) + 1]

    changed: Tensors = {}
    for column, name in column_inputs(settings, group).items():
        changed[name] = xp.where(xp.isnan(row(name)), 0.0, row(name) - settings.centres[column])
    if "primary_err" in knees and settings.vertex_error:
        least, usual, largest = settings.vertex_error
        error = row("primary_err")
        familiar = xp.where(error > largest, usual, xp.maximum(error, least))
        changed["primary_err"] = xp.where(error > 0.0, familiar, usual)
    if "has_angle_errors" in knees and settings.always_angle_errors:
        changed["has_angle_errors"] = xp.clip(row("n_tracks"), 0.0, 1.0)
    pieces = []
    done = 0
    for place in sorted(map(names.index, changed)):
        if place > done:
            pieces.append(raw[done:place])
        pieces.append(changed[names[place]])
        done = place + 1
    rest = raw[done : len(names)]
    x = xp.concatenate([*pieces, rest], 0) if pieces else rest
    return compressed(xp, x, np.array([[1 / knee] for knee in knees.values()], np.float32))


@dataclass(frozen=True)
class _Layers:
    """The weights, and the operations that all parts of the network share."""

    xp: Backend
    settings: TransformerSettings
    weights: Weights
    padded: bool
    lean: bool

    def dense(self, name: str, x: Tensor) -> Tensor:
        product = x @ self.weights[name]
        bias = self.weights.get(f"{name}_bias")
        return product if bias is None else product + bias

    def first(self, group: str, raw: Tensor) -> Tensor:
        """[inputs, objects] -> [objects, width]. The input scaling is folded into the weights."""
        weights = self.weights
        matrix = weights[f"{group}_in"] * self.xp.expand_dims(weights[f"{group}_gain"], 1)
        bias = weights[f"{group}_shift"] @ weights[f"{group}_in"] + weights[f"{group}_in_bias"]
        return self.xp.transpose(prepared(self.xp, self.settings, group, raw)) @ matrix + bias

    def norm(self, x: Tensor) -> Tensor:
        """Layer normalisation (arXiv:1607.06450, eq. 3), without a gain or a bias."""
        return self.xp.standardize(x, self.settings.width, _NORM_EPSILON)

    def moved(self, x: Tensor, axes: str) -> Tensor:
        """A transposition by the axes' names, as in ``"slots jets -> jets slots"``."""
        before, after = (side.split() for side in axes.split("->"))
        return self.xp.transpose(x, tuple(map(before.index, after)))

    def by_slot(self, objects: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """[jets, objects, inputs] -> [inputs, (slots jets)], and 1 for each real [slots, jets].

        An empty slot comes before the objects.
        """
        xp = self.xp
        cleared = objects if self.lean else xp.where(xp.expand_dims(mask, 2), objects, 0.0)
        slots = self.moved(cleared, "jets objects inputs -> objects jets inputs")
        slots = xp.pad(slots, ((1, 0), (0, 0), (0, 0)))
        present = xp.pad(xp.transpose(xp.where(mask, 1.0, 0.0)), ((1, 0), (0, 0)))
        return xp.transpose(xp.reshape(slots, (-1, xp.size(objects, 2)))), present

    def padding_logits(self, present: Tensor, lead: int) -> Tensor:
        """[slots, jets]: logits that hide the padding, but no `lead` slot."""
        return self.xp.pad((1.0 - present[lead:]) * _NEVER, ((lead, 0), (0, 0)))

    def pair_outputs(self, pairs: Tensor, start: int, stop: int, padding: Tensor = None) -> Tensor:
        """[features, queries, keys, jets] -> [(jets outputs), queries, keys], without a bias."""
        xp = self.xp
        queries = xp.size(pairs, 1)
        keys = xp.size(pairs, 2)
        matrix = xp.transpose(self.weights["affinity"][:, start:stop])
        outputs = matrix @ xp.reshape(pairs, (_PAIR_WIDTH, -1))
        if padding is not None:
            outputs = xp.reshape(outputs, (queries * (stop - start), -1)) + xp.reshape(
                padding, (-1,)
            )
        by_jet = xp.transpose(xp.reshape(outputs, (queries * keys * (stop - start), -1)))
        return xp.reshape(by_jet, (-1, queries, keys))


def _summaries(layers: _Layers, group: str, context: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
    """[summaries, jets, width]: learnt queries attend to a group (arXiv:1810.00825, eq. 11).

    An empty slot competes with the objects, so that their number counts.
    """
    xp = layers.xp
    raw, present = layers.by_slot(batch[group], batch[f"{group}_mask"])
    shape = (xp.size(present, 0), -1, layers.settings.groups[group].pooled_width)
    objects = xp.reshape(layers.first(group, raw), shape)
    objects = xp.relu(objects + layers.dense("hit_context", context))
    objects = xp.relu(layers.dense("hit", objects)) * xp.expand_dims(present, 2)
    logits = layers.moved(
        layers.dense("hit_query", objects), "slots jets query -> jets query slots"
    )
    padding = xp.transpose(layers.padding_logits(present, lead=1))
    attention = xp.softmax(logits + xp.expand_dims(padding, 1))
    attended = attention @ layers.moved(objects, "slots jets width -> jets slots width")
    return layers.moved(layers.dense("hits", attended), "jets query width -> query jets width")


def _pair_inputs(xp: Backend, lines: Tensor, present: Tensor, lead: int) -> Tensor:
    """[inputs, (slots slots jets)], from the tracks' lines. Each pair is worked out once."""
    track_slots = xp.size(present, 0)
    ends, place = pairs_of(xp.counting, track_slots + (lead - 1), lead)
    lines = xp.reshape(lines, (len(LINE_INPUTS), track_slots, -1))

    def line_of(end: Tensor) -> Tensors:
        rows = xp.split(xp.take(lines, end, 1), len(LINE_INPUTS))
        return dict(zip(LINE_INPUTS, rows, strict=True))

    are_real = xp.take(present, ends[0], 0) * xp.take(present, ends[1], 0)
    inputs = xp.concatenate(scaled_pairs(xp, line_of(ends[0]), line_of(ends[1])), 0) * are_real
    return xp.reshape(xp.take(inputs, place, 1), (len(PAIR_INPUTS), -1))


def _pairs(layers: _Layers, x: Tensor, inputs: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """The pairs as [features, queries, keys, jets], and each slot's sum over them, shaped as x."""
    xp = layers.xp
    weights = layers.weights
    slots = xp.size(present, 0)
    partner = xp.transpose(
        x @ weights["partner"] + (weights["partner_bias"] + weights["pair_bias"])
    )
    pairs = xp.reshape(xp.transpose(weights["pair"]) @ inputs, (_PAIR_WIDTH, slots, slots, -1))
    pairs = xp.relu(pairs + xp.reshape(partner, (_PAIR_WIDTH, 1, slots, -1)))
    are_real = xp.expand_dims(present, 0) * xp.expand_dims(present, 1)
    if layers.padded and layers.lean:
        # A product with two rows adds in order, so that padding changes no bit, as a sum would.
        ones = xp.zeros_like(xp.arange(slots)) + np.ones((2, 1), np.float32)
        sums = (ones @ (pairs * are_real))[:, :, :1]
    else:
        sums = xp.sum(pairs * are_real, 2)
    sums = xp.transpose(xp.reshape(sums, (_PAIR_WIDTH, -1)))
    return pairs, sums @ (weights["pairs"] * 0.1) + weights["pairs_bias"]


@dataclass(frozen=True)
class _Encoder:
    """The blocks of attention. Their x is [(slots jets), width]."""

    layers: _Layers
    slots: Tensor
    """How many there are."""
    pairs: Tensor = None
    """[features, queries, keys, jets], from which each block takes its U."""
    padding: Tensor = None
    """[keys, jets]: logits that hide the padding among the tracks."""
    charges: Tensor = None

    def attention(self, k: int, logits: Tensor, pairs: Tensor) -> Tensor:
        """softmax(logits + U), as [(jets heads), queries, keys]."""
        heads = self.layers.settings.attention_heads
        if pairs is not None:
            logits = logits + self.layers.pair_outputs(
                pairs, k * heads, (k + 1) * heads, self.padding
            )
        return self.layers.xp.softmax(logits)

    def feed_forward(self, k: int, x: Tensor) -> Tensor:
        """Vaswani et al., eq. 2."""
        layers = self.layers
        return x + layers.dense(
            f"down_{k}", layers.xp.relu(layers.dense(f"up_{k}", layers.norm(x)))
        )

    def block(self, k: int, x: Tensor) -> Tensor:
        """Every slot attends to all (Vaswani et al., eq. 1)."""
        layers = self.layers
        xp = layers.xp
        head_width = layers.settings.head_width

        def by_head(rows: Tensor, order: str) -> Tensor:
            split = xp.reshape(rows, (self.slots, -1, head_width))
            return layers.moved(split, f"slots jets_heads width -> jets_heads {order}")

        normed = layers.norm(x)
        query = by_head(normed @ (layers.weights[f"query_{k}"] * head_width**-0.5), "slots width")
        key = by_head(layers.dense(f"key_{k}", normed), "width slots")
        value = by_head(layers.dense(f"value_{k}", normed), "slots width")
        attended = self.attention(k, query @ key, self.pairs) @ value
        attended = layers.moved(attended, "jets_heads slots width -> slots jets_heads width")
        merged = layers.dense(f"merge_{k}", xp.reshape(attended, (-1, layers.settings.width)))
        return self.feed_forward(k, x + merged)

    def jet_slot_of_block(self, k: int, x: Tensor, normed: Tensor) -> Tensor:
        """[jets, width]: slot 0 of `block`, from x and its norm as [slots, jets, width].

        With only one query, the keys' matrix folds into the query's, and the values' into Merge.
        """
        layers = self.layers
        xp = layers.xp
        width = layers.settings.width
        head_width = layers.settings.head_width
        heads = layers.settings.attention_heads
        query, key, value, merge = (
            layers.weights[f"{name}_{k}"] for name in ("query", "key", "value", "merge")
        )
        spans = [slice(start, start + head_width) for start in range(0, width, head_width)]
        query_key = xp.concatenate([query[:, h] @ xp.transpose(key[:, h]) for h in spans], 1)
        value_merge = xp.concatenate([value[:, h] @ merge[h] for h in spans], 0)

        queries = xp.reshape(normed[0] @ (query_key * head_width**-0.5), (-1, heads, width))
        logits = queries @ layers.moved(normed, "slots jets width -> jets width slots")
        pairs = None if self.pairs is None else self.pairs[:, :1]
        attention = self.attention(k, xp.reshape(logits, (-1, 1, self.slots)), pairs)
        attention = xp.reshape(attention, (-1, heads, self.slots))
        attended = attention @ layers.moved(normed, "slots jets width -> jets slots width")
        merged = xp.reshape(attended, (-1, heads * width)) @ value_merge
        return self.feed_forward(k, xp.reshape(x, (self.slots, -1, width))[0] + merged)


def _with_tracks(
    layers: _Layers, leading: Tensor, lead: int, context: Tensor, batch: Mapping[str, Tensor]
) -> tuple[Tensor, _Encoder]:
    """The whole sequence, from its `lead` slots as [slots, jets, width], and its encoder."""
    xp = layers.xp
    width = layers.settings.width
    raw, present = layers.by_slot(batch["track"], batch["track_mask"])
    pair_inputs = _pair_inputs(xp, raw[-len(LINE_INPUTS) :], present, lead)
    track_slots = xp.size(present, 0)
    tracks = xp.reshape(layers.first("track", raw), (track_slots, -1, 2 * width))
    tracks = xp.reshape(xp.relu(tracks + layers.dense("context", context)), (-1, 2 * width))
    tracks = xp.reshape(layers.dense("track", tracks), (track_slots, -1, width))[1:]
    x = xp.reshape(xp.concatenate([leading, tracks], 0), (-1, width))
    present = xp.pad(present, ((lead - 1, 0), (0, 0)))
    slots = xp.size(present, 0)
    pairs, sums = _pairs(layers, x, pair_inputs, present)
    padding = layers.padding_logits(present, lead) if layers.padded else None
    charges = xp.pad(
        xp.reshape(raw[list(LINE_INPUTS).index("charge") - len(LINE_INPUTS)], (track_slots, -1)),
        ((lead - 1, 0), (0, 0)),
    )
    return x + sums, _Encoder(layers, slots, pairs=pairs, padding=padding, charges=charges)


def forward(
    xp: Backend,
    settings: TransformerSettings,
    weights: Weights,
    batch: Mapping[str, Tensor],
    padded: bool = True,
    lean: bool = False,
) -> Tensors:
    """Each head's logits, by its name.

    `weights` also holds each group's ``gain`` and ``shift``. `batch` is one of `Inputs`: the jets
    as [jets, inputs], and each other group as [jets, objects, inputs] with its mask. Without
    `padded`, each slot for a track holds one. Tagging's pass is `lean`: its empty slots hold zeros,
    and it works out the last block for the jet's slot alone.
    """
    layers = _Layers(xp, settings, weights, padded=padded, lean=lean)
    width = settings.width
    lead = 1 + _SUMMARIES if settings.pooled else 1
    context = xp.relu(layers.first("jet", xp.transpose(batch["jet"])))
    leading = xp.reshape(layers.dense("jet", context), (-1, lead, width))
    leading = layers.moved(leading, "jets slots width -> slots jets width")
    if settings.pooled:
        summaries = _summaries(layers, settings.pooled, context, batch)
        leading = xp.concatenate([leading[:1], leading[1:] + summaries], 0)
    if "track" in settings.groups:
        x, encoder = _with_tracks(layers, leading, lead, context, batch)
    else:
        x = xp.reshape(leading, (-1, width))
        encoder = _Encoder(layers, slots=lead)

    last = settings.blocks - 1
    for k in range(last):
        x = encoder.block(k, x)
    slots = xp.reshape(layers.norm(encoder.block(last, x)), (encoder.slots, -1, width))
    earlier_slots = xp.reshape(layers.norm(x), (encoder.slots, -1, width))
    jet_slot = layers.norm(encoder.jet_slot_of_block(last, x, earlier_slots)) if lean else slots[0]
    pair_logits = None
    if encoder.pairs is not None:
        spare = settings.blocks * settings.attention_heads
        pair_logits = layers.pair_outputs(encoder.pairs, spare, spare + 1)
        pair_logits = pair_logits + weights["affinity_bias"][spare]
    embeddings = Embeddings(
        xp=xp,
        dense=layers.dense,
        context=context,
        jet_slot=jet_slot,
        jet_embedding=xp.relu(layers.dense("hidden", jet_slot)),
        slots=layers.moved(slots, "slots jets width -> jets slots width"),
        earlier_slots=earlier_slots,
        charges=encoder.charges,
        pair_logits=pair_logits,
        lead=lead,
    )
    return {head.name: head.logits(embeddings) for head in settings.heads}
