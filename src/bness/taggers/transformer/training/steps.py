"""The transformer's loss and its optimiser, in JAX. JAX runs them on a GPU if it sees one."""

from collections.abc import Iterable, Mapping
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bness.nn.inputs import Tensor
from bness.taggers.transformer.network import ORIGINS, Weights, forward
from bness.taggers.transformer.settings import TransformerSettings

BATCHES_IN_STEP = 4
_ORIGIN_WEIGHT, _VERTEX_WEIGHT = 0.15, 0.15
"""Of each track's losses, against 1 for its jet's flavour."""
_ABSENT = -15.0
"""A log prior below this marks a class that the training files lack."""
_ADAM_SHARE = 0.3
_DECAY = 0.02
_BY_ADAM = ("flavour", "flavour_finer", "origin", "vertex", "affinity", "hit_query")


_FROM_NUMPY = (
    "clip concatenate expand_dims isnan log maximum pad reshape size split sqrt stack sum take "
    "transpose where"
)
JAX = SimpleNamespace(
    **{name: getattr(jnp, name) for name in _FROM_NUMPY.split()},
    counting=np,
    relu=jax.nn.relu,
    softmax=jax.nn.softmax,
    standardize=lambda x, width, epsilon: jax.nn.standardize(x, epsilon=epsilon),
)
"""The functions that `forward` needs."""


def _track_losses(logits: Weights, batch: Weights, taught: Weights | None) -> Tensor:
    """Each jet's summed loss on the origins of its tracks, and on which of them share a vertex."""
    mask, origin, vertex = batch["track_mask"], batch["truth"][..., 0], batch["truth"][..., 1]
    known = mask & (origin >= 0)
    # Pile-up and fakes have no vertex number. They are known to share none with the others.
    placed, real = known & (vertex >= 0), mask[:, :, None] & mask[:, None]
    judged = (placed[:, :, None] & known[:, None]) | (known[:, :, None] & placed[:, None])
    origins = jax.nn.one_hot(origin, len(ORIGINS))
    shared = (vertex[:, :, None] == vertex[:, None]).astype(jnp.float32)
    if taught:
        origins = jnp.where(known[..., None], origins, jax.nn.softmax(taught["origin"]))
        shared = jnp.where(judged, shared, jax.nn.sigmoid(taught["same_vertex"]))
        known, judged = mask, real
    judged &= ~jnp.eye(mask.shape[1], dtype=bool)
    of_origin = known * optax.softmax_cross_entropy(logits["origin"], origins)
    of_pairs = judged * optax.sigmoid_binary_cross_entropy(logits["same_vertex"], shared)
    partners = jnp.maximum(mask.sum(1) - 1, 1)
    return _ORIGIN_WEIGHT * of_origin.sum(1) + _VERTEX_WEIGHT * of_pairs.sum((1, 2)) / partners


def _loss(
    settings: TransformerSettings,
    weights: Weights,
    scaling: Weights,
    teacher: Weights | None,
    batch: Weights,
) -> tuple[Tensor, Tensor]:
    """The weighted sum of all losses, and that of the flavour loss alone.

    Where the files are silent, on tracks or on a whole class, the `teacher`'s outputs stand in
    for the truth. Otherwise those outputs would drift as the layers under them change.
    """
    logits = forward(JAX, settings, weights | scaling, batch)
    taught = forward(JAX, settings, teacher | scaling, batch) if teacher else None
    prior, finer_prior = jnp.split(batch["prior"], [len(settings.classes)], axis=1)
    flavour = logits["class"] + prior
    total = of_flavour = optax.softmax_cross_entropy_with_integer_labels(flavour, batch["class"])
    if settings.finer:  # A jet without a finer class has -1, which marks no column.
        marked = jax.nn.one_hot(batch["finer"], len(settings.finer))
        of_finer = optax.softmax_cross_entropy(logits["finer"] + finer_prior, marked)
        total, of_flavour = total + settings.finer_weight * of_finer, total + of_finer
    if taught and settings.finer:
        drift = optax.softmax_cross_entropy(logits["finer"], jax.nn.softmax(taught["finer"]))
        total += drift * (batch["finer"] < 0)
    if taught:
        own = jax.nn.softmax(logits["class"]).clip(1e-6, 1 - 1e-6)
        wanted = jax.nn.softmax(taught["class"])
        kept = -wanted * jnp.log(own) - (1 - wanted) * jnp.log1p(-own)
        total += (kept * (prior < _ABSENT)).sum(1)
    if "origin" in logits and settings.track_outputs:
        total += _track_losses(logits, batch, taught)
    return batch["weight"] @ total, batch["weight"] @ of_flavour


@cache
def _gradient(family: type[TransformerSettings], described: str) -> Any:
    settings = family.model_validate_json(described)

    def added(sums: Any, *arguments: Any) -> Any:
        gradient, loss = jax.grad(partial(_loss, settings), has_aux=True)(*arguments)
        return jax.tree.map(jnp.add, sums, (gradient, loss, arguments[-1]["weight"].sum()))

    return jax.jit(added, donate_argnums=0)


def _by_muon(weights: Weights) -> dict[str, bool]:
    return {name: x.ndim == 2 and name not in _BY_ADAM for name, x in weights.items()}


_OPTIMISER = optax.chain(
    optax.clip_by_global_norm(1.0),
    optax.multi_transform(
        {
            True: optax.contrib.muon(1.0, weight_decay=_DECAY),
            False: optax.adam(_ADAM_SHARE, b2=0.99),
        },
        _by_muon,
    ),
)
"""Muon for the hidden matrices, which learns as much as Adam in far fewer steps."""


@jax.jit
def _updated(weights: Weights, state: Any, gradient: Weights, weight: Any, rate: Any) -> Any:
    change, state = _OPTIMISER.update(jax.tree.map(lambda g: g / weight, gradient), state, weights)
    zeros = jax.tree.map(jnp.zeros_like, (gradient, weight, weight))
    return jax.tree.map(lambda w, c: w + rate * c, weights, change), state, zeros


class Learner:
    """Weights and their optimiser. The input scaling stays as it is given."""

    def __init__(
        self, settings: TransformerSettings, start: Mapping[str, Any], teach: bool = False
    ) -> None:
        self.settings, arrays = settings, jax.tree.map(jnp.asarray, dict(start))
        self._scaling = {k: x for k, x in arrays.items() if k.endswith(("_gain", "_shift"))}
        learnt = {k: x for k, x in arrays.items() if k not in self._scaling}
        self._teacher = learnt if teach else None
        self.state = learnt, _OPTIMISER.init(learnt)
        self._zeros = jax.tree.map(jnp.zeros_like, (learnt, jnp.float32(0), jnp.float32(0)))

    @property
    def weights(self) -> Weights:
        """All that `to_onnx` needs."""
        return dict(jax.device_get(self.state[0] | self._scaling))

    def step(self, batches: Iterable[Weights], rate: float) -> tuple[float, float]:
        """Learn from some batches together. Returns their summed flavour loss and weight."""
        sums, add = self._zeros, _gradient(type(self.settings), self.settings.model_dump_json())
        for batch in batches:
            sums = add(sums, self.state[0], self._scaling, self._teacher, batch)
        gradient, loss, weight = sums
        weights, optimiser, self._zeros = _updated(*self.state, gradient, weight, rate)
        self.state = weights, optimiser
        return float(loss), float(weight)
