"""Random numbers that belong to a particle, and not to its place in an array.

Each particle has a 64-bit key, and each of its numbers is a hash of that key and of what the number
is for. So no order, chunking or neighbour changes them, and one draw more shifts no other.
"""

import math
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from bness.reco.jit import exact_inner_kernel, filling_kernel
from bness.support.arrays import Array


@exact_inner_kernel
def mixed(key: np.uint64, stream: int) -> np.uint64:
    """Output number `stream` of the SplitMix64 generator that starts at `key`."""
    state = key + np.uint64(stream + 1) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@exact_inner_kernel
def uniform(key: np.uint64, stream: int) -> float:
    """A number between 0 and 1, and neither of them."""
    return (float(mixed(key, stream) >> np.uint64(12)) + 0.5) * 2.0**-52


@exact_inner_kernel
def normals(key: np.uint64, stream: int) -> tuple[float, float]:
    """Two independent unit Gaussians, by Marsaglia's polar method."""
    bits = key
    while True:
        bits = mixed(bits, stream)
        x = (float(bits >> np.uint64(32)) + 0.5) * 2.0**-31 - 1.0
        y = (float(bits & np.uint64(0xFFFFFFFF)) + 0.5) * 2.0**-31 - 1.0
        square = x * x + y * y
        if square < 1.0:
            scale = math.sqrt(-2.0 * math.log(square) / square)
            return x * scale, y * scale


@filling_kernel
def _forked(keys: Array, streams: Array, forked: Array) -> None:
    for i in range(len(keys)):
        forked[i] = mixed(keys[i], streams[i])


@filling_kernel
def _thrown(keys: Array, stream: int, gaussian: bool, numbers: Array) -> None:
    for i in range(len(keys)):
        numbers[i] = normals(keys[i], stream)[0] if gaussian else uniform(keys[i], stream)


@filling_kernel
def _counts(quantiles: Array, means: Array, counts: Array) -> None:
    """The inverse of Poisson's distribution function, for small means."""
    for i in range(len(means)):
        term = below = math.exp(-means[i])
        while below < quantiles[i] and term > 1e-18:
            counts[i] += 1
            term *= means[i] / counts[i]
            below += term


@dataclass(frozen=True)
class Dice:
    """A key for each of some particles. Each draw names its purpose, and gives a number for each.

    >>> dice = Dice.of(np.array([1.5, 2.5, 1.5]))
    >>> first, second, third = dice.uniform("efficiency")
    >>> bool(first == third != second)
    True
    """

    keys: Array

    @classmethod
    def drawn(cls, rng: np.random.Generator, count: int) -> Self:
        """Fresh keys."""
        return cls(rng.integers(2**64, size=count, dtype=np.uint64))

    @classmethod
    def of(cls, *columns: Array) -> Self:
        """Keys that depend on nothing but these values, in single precision."""
        dice = cls(np.zeros(len(columns[0]), np.uint64))
        for column in columns:
            dice = dice.fork(column.astype(np.float32).view(np.uint32))
        return dice

    def take(self, rows: Array) -> Self:
        """The dice of the rows that an index or a mask picks."""
        return type(self)(self.keys[rows])

    def fork(self, numbers: Array) -> Self:
        """Unrelated dice, as for the daughters with these numbers."""
        keys = np.empty_like(self.keys)
        _forked(self.keys, numbers.astype(np.int64), keys)
        return type(self)(keys)

    def _numbers(self, purpose: str, gaussian: bool) -> Array:
        numbers = np.empty(len(self.keys))
        _thrown(self.keys, zlib.crc32(purpose.encode()), gaussian, numbers)
        return numbers

    def uniform(self, purpose: str) -> Array:
        return self._numbers(purpose, gaussian=False)

    def normal(self, purpose: str) -> Array:
        return self._numbers(purpose, gaussian=True)

    def exponential(self, purpose: str) -> Array:
        """With a mean of 1."""
        numbers: Array = -np.log(self.uniform(purpose))
        return numbers

    def poisson(self, purpose: str, mean: Array) -> Array:
        counts = np.zeros(len(mean), np.int64)
        _counts(self.uniform(purpose), mean, counts)
        return counts
