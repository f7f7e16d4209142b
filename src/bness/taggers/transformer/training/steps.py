"""The transformer's loss and its optimiser, in JAX. JAX runs them on a GPU if it sees one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bness.reco.members import Tensor
from bness.taggers.transformer.network import Weights, forward
from bness.taggers.transformer.settings import TransformerSettings

_ADAM_SHARE = 0.3
_DECAY = 0.02
_BY_ADAM = ("affinity", "hit_query")
"""Matrices that give logits, as the last layer of each head does."""


def _scale_gradient(x: Tensor, scale: Tensor) -> Tensor:
    """The same values, with `scale` times the gradient. Optax's own takes only one number."""
    fixed = jax.lax.stop_gradient(x)
    return fixed + jax.lax.stop_gradient(scale) * (x - fixed)


JAX = SimpleNamespace(
    **{name: getattr(jnp, name) for name in dir(jnp) if not name.startswith("_")},
    counting=np,
    log_softmax=jax.nn.log_softmax,
    relu=jax.nn.relu,
    scale_gradient=_scale_gradient,
    sigmoid=jax.nn.sigmoid,
    softmax=jax.nn.softmax,
    softplus=jax.nn.softplus,
    standardize=lambda x, width, epsilon: jax.nn.standardize(x, epsilon=epsilon),
)
"""The backend of training."""


@dataclass(frozen=True)
class Teacher:
    """The starting model of a fine-tuning, whose outputs stand in where the files are silent."""

    heads: frozenset[str]
    """The names of those that it has."""
    anchor: float = 0.0
    """The weight of its class probabilities for every jet."""
    head_start: float = 1.0
    """A head that it lacks learns this much faster than the rest."""


def _loss(
    settings: TransformerSettings,
    taught_heads: frozenset[str],
    weights: Weights,
    scaling: Weights,
    teacher: Weights | None,
    batch: Weights,
) -> tuple[Tensor, Tensor]:
    """The weighted sum of all losses, and that of the heads for jets."""
    logits = forward(JAX, settings, weights | scaling, batch)
    taught = forward(JAX, settings, teacher | scaling, batch) if teacher else {}
    total = of_jets = jnp.zeros_like(batch["weight"])
    for head in settings.heads:
        loss = head.loss_weight * head.loss(JAX, logits[head.name], batch)
        total += loss
        if not head.per_track:
            of_jets += loss
        if head.name in taught_heads:
            total += head.drift(JAX, logits[head.name], taught[head.name], batch)
    return batch["weight"] @ total, batch["weight"] @ of_jets


@cache
def _gradient_adder(description: str, taught_heads: frozenset[str]) -> Any:
    loss = partial(_loss, TransformerSettings.model_validate_json(description), taught_heads)

    def added(sums: Any, weights: Weights, scaling: Weights, teacher: Any, batch: Weights) -> Any:
        gradient, of_jets = jax.grad(loss, has_aux=True)(weights, scaling, teacher, batch)
        return jax.tree.map(jnp.add, sums, (gradient, of_jets, batch["weight"].sum()))

    return jax.jit(added, donate_argnums=0)


@cache
def _optimiser(by_adam: frozenset[str]) -> Any:
    """Muon for the hidden matrices, which learns as much as Adam in far fewer steps."""

    def by_muon(weights: Weights) -> dict[str, bool]:
        return {name: x.ndim == 2 and name not in by_adam for name, x in weights.items()}

    muon = optax.contrib.muon(1.0, weight_decay=_DECAY)
    adam = optax.adam(_ADAM_SHARE, b2=0.99)
    both = optax.multi_transform({True: muon, False: adam}, by_muon)
    return optax.chain(optax.clip_by_global_norm(1.0), both)


@partial(jax.jit, static_argnums=0)
def _updated(by_adam: frozenset[str], state: Any, sums: Any, rates: Mapping[str, float]) -> Any:
    """The next state, and zeros for the next sums."""
    weights, moments = state
    gradient, _, weight = sums
    mean_gradient = jax.tree.map(lambda summed: summed / weight, gradient)
    change, moments = _optimiser(by_adam).update(mean_gradient, moments, weights)
    weights = {name: weights[name] + rates[name] * change[name] for name in weights}
    return (weights, moments), jax.tree.map(jnp.zeros_like, sums)


class Learner:
    """Weights and their optimiser. The input scaling stays as it is given."""

    def __init__(
        self,
        settings: TransformerSettings,
        start: Mapping[str, Any],
        teacher: Teacher | None = None,
    ) -> None:
        self.settings = settings
        arrays = jax.tree.map(jnp.asarray, dict(start))
        self._scaling = {k: x for k, x in arrays.items() if k.endswith(("_gain", "_shift"))}
        learnt = {k: x for k, x in arrays.items() if k not in self._scaling}
        self._teacher_weights = learnt if teacher else None
        self._teacher = teacher or Teacher(heads=frozenset())
        self._by_adam = frozenset([*_BY_ADAM, *(head.name for head in settings.heads)])
        self._speeds = dict.fromkeys(learnt, 1.0)
        for head in settings.heads:
            if head.name not in self._teacher.heads:
                for layer in head.layers(settings.width):
                    self._speeds[layer] = self._speeds[f"{layer}_bias"] = self._teacher.head_start
        self.state = (learnt, _optimiser(self._by_adam).init(learnt))
        self._zeros = jax.tree.map(jnp.zeros_like, (learnt, jnp.float32(0), jnp.float32(0)))

    @property
    def weights(self) -> Weights:
        """All that `to_onnx` needs."""
        return dict(jax.device_get(self.state[0] | self._scaling))

    def step(self, batches: Iterable[Weights], rate: float) -> tuple[float, float]:
        """Learn from some batches together. Returns the jets' summed loss and weight."""
        add = _gradient_adder(self.settings.model_dump_json(), self._teacher.heads)
        anchor = {"anchor": np.float32(self._teacher.anchor)}
        sums = self._zeros
        for batch in batches:
            sums = add(sums, self.state[0], self._scaling, self._teacher_weights, batch | anchor)
        rates = {name: rate * speed for name, speed in self._speeds.items()}
        self.state, self._zeros = _updated(self._by_adam, self.state, sums, rates)
        _, loss, weight = sums
        return float(loss), float(weight)
