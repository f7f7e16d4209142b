"""The two control regions of Table 1 of FERMILAB-TM-2515-E-PPD. A jet's pT stands for its ET."""

from dataclasses import dataclass

import numpy as np

from bness.calibration.config import Config, TopCuts, ZCuts
from bness.calibration.counts import Z
from bness.calibration.objects import Reconstructed, vectors
from bness.support.arrays import Array, offsets_of

CHANNELS = ("electron", "muon")
_MUON = 13


@dataclass(frozen=True)
class Selection:
    """What one region makes of some events."""

    steps: dict[str, Array]
    """For each cut, the events that pass it and all before it."""
    channel: Array
    """Each event's index into `CHANNELS`."""
    jets: Array
    """Marks the jets that the region measures, in events that pass every cut."""

    @property
    def passed(self) -> Array:
        return next(reversed(self.steps.values()))


def _z_cuts(found: Reconstructed, cuts: ZCuts, measured: Array) -> dict[str, Array]:
    pt, eta, phi, charge, pdg, z0 = (
        found.leptons[name] for name in ("pt", "eta", "phi", "charge", "pdg", "z0")
    )
    mass = np.sqrt(2 * pt[0] * pt[1] * (np.cosh(eta[0] - eta[1]) - np.cos(phi[0] - phi[1])))
    counted = found.summed(1.0, found.jets["pt"] > cuts.counted_jet_pt)
    return {
        "Two electrons or two muons": (found.n_leptons == 2) & (abs(pdg[0]) == abs(pdg[1])),
        "Opposite charges": charge[0] * charge[1] < 0,
        f"Lepton Δz0 < {cuts.max_delta_z0:g} mm": abs(z0[0] - z0[1]) < cuts.max_delta_z0,
        f"Lepton pT > {cuts.min_lepton_pt:g} GeV": pt[1] > cuts.min_lepton_pt,
        f"{cuts.min_mass:g} < M(ll) < {cuts.max_mass:g} GeV": (
            (mass > cuts.min_mass) & (mass < cuts.max_mass)
        ),
        f"MET < {cuts.max_met:g} GeV": abs(found.met) < cuts.max_met,
        f"pT(Z) > {cuts.min_z_pt:g} GeV": abs(vectors(pt, phi).sum(axis=0)) > cuts.min_z_pt,
        f"N(jets above {cuts.counted_jet_pt:g} GeV) = {cuts.jets}": counted == cuts.jets,
        f"Jet pT > {cuts.min_jet_pt:g} GeV, |eta| < {cuts.max_jet_eta:g}": (
            found.summed(1.0, measured) >= cuts.jets
        ),
    }


def _top_cuts(found: Reconstructed, cuts: TopCuts, measured: Array) -> dict[str, Array]:
    pt, phi, pdg = (found.leptons[name][0] for name in ("pt", "phi", "pdg"))
    met, counted = abs(found.met), found.jets["pt"] > cuts.counted_jet_pt
    muon, electron = cuts.min_met_significance_muon, cuts.min_met_significance_electron
    mass = np.sqrt(2 * pt * met * (1 - np.cos(phi - np.angle(found.met))))
    return {
        "One lepton": found.n_leptons == 1,
        f"Lepton pT > {cuts.min_lepton_pt:g} GeV": pt > cuts.min_lepton_pt,
        f"MET > {cuts.min_met:g} GeV": met > cuts.min_met,
        f"MET significance > {muon:g} (muon), {electron:g} (electron)": (
            found.met_significance > np.where(abs(pdg) == _MUON, muon, electron)
        ),
        f"MT(W) > {cuts.min_transverse_mass:g} GeV": mass > cuts.min_transverse_mass,
        f"Two jets with pT > {cuts.min_jet_pt:g} GeV, |eta| < {cuts.max_jet_eta:g}": (
            found.summed(1.0, measured) >= 2
        ),
        f"N(jets above {cuts.counted_jet_pt:g} GeV) ≥ {cuts.min_jets}": (
            found.summed(1.0, counted) >= cuts.min_jets
        ),
        f"Sum ET > {cuts.min_sum_et:g} GeV": (
            pt + met + found.summed(found.jets["pt"], counted) > cuts.min_sum_et
        ),
    }


def select(found: Reconstructed, config: Config, region: str, used: Array) -> Selection:
    """Apply a region's cuts to the events that `used` marks. None of the cuts reads a score."""
    jets, cuts = found.jets, config.regions[region]
    measured = (jets["pt"] > cuts.min_jet_pt) & (abs(jets["eta"]) < cuts.max_jet_eta)
    if region == Z:
        masks = _z_cuts(found, config.z_plus_jet, measured)
    else:
        masks = _top_cuts(found, config.top, measured)
    flow = np.logical_and.accumulate([used, *masks.values()])
    return Selection(
        dict(zip(("All events", *masks), flow, strict=True)),
        (abs(found.leptons["pdg"][0]) == _MUON).astype(int),
        measured & jets["counted"] & flow[-1][jets["event"]],
    )


def best_two(found: Reconstructed, top: Selection, cuts: TopCuts, scores: Array) -> Array:
    """Rows of the first and second jet by score, in events where both pass the pT cut.

    This is Table 1's own jet cut, which only the paper's method uses. Ties go to the harder jet.
    """
    jets = found.jets
    ranked = jets["counted"] & top.passed[jets["event"]] & (abs(jets["eta"]) < cuts.max_jet_eta)
    rows = np.flatnonzero(ranked & (jets["pt"] > min(cuts.counted_jet_pt, cuts.min_jet_pt)))
    order = np.nan_to_num(-scores[rows], nan=np.inf)
    rows = rows[np.lexsort((-jets["pt"][rows], order, jets["event"][rows]))]
    starts = offsets_of(np.bincount(jets["event"][rows], minlength=len(top.passed)))[:-1]
    pairs = rows[starts[top.passed] + np.arange(2)[:, None]]
    return np.asarray(pairs[:, top.jets[pairs].all(axis=0)])
