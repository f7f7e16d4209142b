"""What the corpora collide. Rates and masses are chosen for training, not taken from nature."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from bness.simulation.generators.processes import NO_UNDERLYING_EVENT, PROCESSES, Process

Mixture: TypeAlias = list[tuple[Process, int]]
"""The processes of one file, and how many events each gives."""

_QUICK = ("Check:event = off", NO_UNDERLYING_EVENT)
"""Multiple interactions take four fifths of Pythia's time. `shortcuts` has a stand-in."""
_TOPS = ("Top:gg2ttbar = on", "Top:qqbar2ttbar = on")
EE_SHARES = {5: 0.17, 4: 0.22, 3: 0.2, 2: 0.1, 1: 0.1, 21: 0.18, 15: 0.03}
_BOOSTED_SHARES = {5: 0.4, 4: 0.42, 3: 0.06, 2: 0.06, 1: 0.06}
_NARROW_SHARES = {5: 0.28, 4: 0.34, 3: 0.12, 2: 0.06, 1: 0.06, 21: 0.08, 15: 0.06}
_W_CHANNELS = ("oneChannel = 1 0.7 100 -3 4", "addChannel = 1 0.24 100 -1 2")
_W_TO_TAU = "addChannel = 1 0.06 100 -15 16"
W_TO_LEPTONS = ("24:addChannel = 1 0.1 100 -11 12", "24:addChannel = 1 0.1 100 -13 14")
_LIGHTEST = 15.0
_HEAVIEST = 350.0
_MASS_PER_PT = 0.4
"""A heavier particle's decay seldom fits into a jet of radius 0.8."""
_W_PER_TOP = 80.4 / 172.5


def between(rng: np.random.Generator, low: float, high: float) -> float:
    """A random number that is uniform in its logarithm."""
    return float(low * (high / low) ** rng.random())


def _process(name: str, *commands: str, jets: int = 2) -> Process:
    return Process(name, (*_QUICK, *commands), invented=True, jets=jets)


def _only(pdg: int, products: str) -> tuple[str, str]:
    return f"{pdg}:onMode = off", f"{pdg}:onIfAny = {products}"


def _to_pairs(pdg: int, shares: Mapping[int, float]) -> list[str]:
    """Decays to pairs in these shares, whatever the particle's mass."""
    first, *others = [
        f"1 {share} 100 {code} {code if code == 21 else -code}" for code, share in shares.items()
    ]
    return [f"{pdg}:oneChannel = {first}", *(f"{pdg}:addChannel = {other}" for other in others)]


def _scalars(
    mass: float, low: float, high: float, pt: float, shares: Mapping[int, float]
) -> Process:
    """Two scalars in each event, so wide that their masses fill the range from `low` to `high`."""
    commands = ["Higgs:useBSM = on", "HiggsBSM:ffbar2A3H2 = on", "HiggsA3:coup2H2Z = 1"]
    for pdg in (35, 36):
        shape = {"m0": mass, "mWidth": 0.8 * mass, "mMin": low, "mMax": high, "doForceWidth": "on"}
        commands += [f"{pdg}:{key} = {value}" for key, value in shape.items()]
        commands += _to_pairs(pdg, shares)
    return _process("scalars", *commands, f"PhaseSpace:pTHatMin = {pt}")


def qcd_above(pt: float) -> Process:
    """Jets of any quark or gluon."""
    return _process("qcd", "HardQCD:all = on", f"PhaseSpace:pTHatMin = {pt}")


def electron_mixture(rng: np.random.Generator, kind: str) -> Mixture:
    """Z decays, or a scalar whose decays give two jets of one flavour.

    It recoils against neutrinos in the kinds ``two`` and ``fusion``, against two more jets in
    ``four``, and against electrons or muons in ``leptons``.
    """
    if kind in ("z-pole", "hard"):
        energy = 91.19 if kind == "z-pole" else between(rng, 250, 3000)
        pole = ("WeakSingleBoson:ffbar2gmZ = on", *_only(23, "1 2 3 4 5 15"))
        return [(_process(kind, *pole, f"Beams:eCM = {energy}", "PDF:lepton = off"), 3000)]
    mass = 125.0 if rng.random() < 0.5 else between(rng, 40, 350)
    scalar = (f"25:m0 = {mass}", "25:mMin = 15", *_to_pairs(25, EE_SHARES))
    if kind == "fusion":
        fusion = ("HiggsSM:ff2Hff(t:WW) = on", f"Beams:eCM = {between(rng, 1000, 10_000)}")
        return [(_process(kind, *scalar, *fusion, "PDF:lepton = off"), 4000)]
    higgs = ("HiggsSM:ffbar2HZ = on", f"Beams:eCM = {mass + 91.19 + between(rng, 12, 150)}")
    if kind == "four":
        return [(_process("zh", *scalar, *higgs, *_only(23, "1 2 3 4 5"), jets=4), 2500)]
    recoil = _only(23, "11 13" if kind == "leptons" else "12 14 16")
    return [(_process("zh", *scalar, *higgs, *recoil), 4000)]


def boosted_mixture(rng: np.random.Generator) -> Mixture:
    """Every class in each file, so that no detector gives a class away."""
    pt = between(rng, 400, 1200) if rng.random() < 0.8 else between(rng, 200, 2000)
    hard = f"PhaseSpace:pTHatMin = {pt}"
    heaviest = min(_MASS_PER_PT * pt, _HEAVIEST)
    mass = rng.uniform(45, heaviest)
    if rng.random() < 0.75:
        masses = f"6:m0 = {mass}", "6:mMin = 30", f"24:m0 = {_W_PER_TOP * mass}"
        third = _process("tops", *_TOPS, *masses, *_only(24, "1 2 3 4"), hard), 300
    else:  # Unlike a scalar, a W decays to one charm quark.
        bosons = "WeakDoubleBoson:ffbar2WW = on", f"24:m0 = {min(mass, 160)}"
        third = _process("ww", *bosons, *_only(24, "1 2 3 4"), hard), 300
    scalars = _scalars(
        rng.uniform(0.25, 0.7) * heaviest,
        low=_LIGHTEST,
        high=heaviest,
        pt=pt,
        shares=_BOOSTED_SHARES,
    )
    return [(qcd_above(pt), 1300), (scalars, 800), third]


def narrow_process(rng: np.random.Generator) -> Process:
    """Top quarks with much charm, scalars that decay to every flavour, or QCD."""
    kind = rng.choice(["tops", "scalars", "dijets", "qcd"], p=[0.6, 0.2, 0.12, 0.08])
    if kind == "tops":
        hard = 0 if rng.random() < 0.85 else between(rng, 100, 400)
        decays = [f"24:{channel}" for channel in (*_W_CHANNELS, _W_TO_TAU)]
        return _process("tops", *_TOPS, *decays, f"PhaseSpace:pTHatMin = {hard}")
    if kind == "scalars":
        mass = between(rng, 50, 1200)
        return _scalars(mass, low=0.5 * mass, high=2 * mass, pt=0, shares=_NARROW_SHARES)
    if kind == "qcd":
        return qcd_above(between(rng, 30, 2500))
    mass = between(rng, 1000, 13_000)
    heavy = (f"35:m0 = {mass}", f"35:mMin = {0.8 * mass}", f"35:mWidth = {0.02 * mass}")
    made = ("Higgs:useBSM = on", "HiggsBSM:gg2H2 = on", f"Beams:eCM = {max(13_000, 3 * mass)}")
    decays = ["35:doForceWidth = on", *_to_pairs(35, _NARROW_SHARES)]
    return _process("dijets", *made, *heavy, *decays)


def hadron_process(rng: np.random.Generator) -> Process:
    """For the track taggers: top quarks, a Z' or QCD, with the underlying event."""
    kind = rng.choice(["ttbar", "zprime", "qcd"], p=[0.68, 0.22, 0.10])
    if kind == "zprime":  # Hard jets, and more charm and taus than top quarks give.
        mass = between(rng, 100, 3000)
        return PROCESSES["zprime"].plus(
            f"32:m0 = {mass:.0f}",
            f"32:mMin = {0.6 * mass:.0f}",
            "32:onMode = off",
            "32:onIfAny = 2 3 4 5 15",
        )
    if kind == "qcd":
        return PROCESSES["qcd"].plus(f"PhaseSpace:pTHatMin = {between(rng, 30, 600):.0f}")
    if rng.random() < 0.5:  # Twice the charm and taus.
        return PROCESSES["ttbar"].plus("24:onMode = off", "24:onIfAny = 4 15")
    return PROCESSES["ttbar"]


def electron_process(rng: np.random.Generator) -> tuple[Process, float]:
    """For the track taggers: Z decays or Z H, and the energy of the collisions."""
    if rng.random() < 0.7:
        pole = ("WeakSingleBoson:ffbar2gmZ = on", *_only(23, "1 2 3 4 5 15"))
        return Process("z-pole", (*pole, "PDF:lepton = off")), 91.19
    higgs = ("HiggsSM:ffbar2HZ = on", *_only(23, "1 2 3 4 5 13 15"))
    return Process("zh", (*higgs, "PDF:lepton = off")), 240.0
