"""Named processes, as Pythia commands, and the filters that drop their events early."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bness.detector.description import Beams
from bness.simulation.generators.commands import commands_in, number_of
from bness.support.errors import BnessError, require, suggest
from bness.support.files import PathLike
from bness.support.options import Option
from bness.support.settings import read_text

_ELECTRON_OR_MUON = (11, 13)
_CHARM = 4
_JET_SCALE = 5.0
"""In GeV. Jets are counted once the shower has come down to it. Softer branchings make no jet."""
_ANTI_KT = -1
_JET_RADIUS = 0.4
_JET_PT = 10.0
_JET_ETA = 3.0


@dataclass(frozen=True)
class Filter:
    """What an event with a W, a Z or top quarks needs. It should be looser than the analysis.

    It acts inside Pythia, before the time goes into showers and hadrons. Pythia leaves the dropped
    events out of its cross-section.
    """

    leptons: int
    """Electrons or muons of the hard process, within `max_lepton_eta`."""
    max_lepton_eta: float
    jets: int = 0
    """Jets of partons above 10 GeV. A boson has not decayed by then, and counts as one."""
    charm: bool = False
    """Whether a charm quark must recoil against the boson, as in W+c."""

    def hooks(self) -> Any:
        """For ``Pythia.setUserHooksPtr``. It must be kept for as long as that Pythia runs."""
        pythia8 = require("pythia8mc", "sim")
        wanted = self
        # Its other engine, FastJet, would print a banner.
        finder = pythia8.SlowJet(_ANTI_KT, _JET_RADIUS, _JET_PT, _JET_ETA, 2, 2, None, False)

        def has_leptons(process: Any) -> bool:
            particles = (process[k] for k in range(5, process.size()))
            etas = [
                particle.eta() for particle in particles if particle.idAbs() in _ELECTRON_OR_MUON
            ]
            return bool(sum(abs(eta) < wanted.max_lepton_eta for eta in etas) >= wanted.leptons)

        def has_charm(process: Any) -> bool:
            return _CHARM in (process[5].idAbs(), process[6].idAbs())

        def is_wanted(process: Any) -> bool:
            return (has_charm(process) or not wanted.charm) and has_leptons(process)

        def has_jets(event: Any) -> bool:
            return bool(finder.analyze(event) and finder.sizeJet() >= wanted.jets)

        methods = {
            "canVetoProcessLevel": lambda _: True,
            "doVetoProcessLevel": lambda _, process: not is_wanted(process),
            "canVetoPT": lambda _: wanted.jets > 0,
            "scaleVetoPT": lambda _: _JET_SCALE,
            "doVetoPT": lambda _, place, event: not has_jets(event),
        }
        return type("Hooks", (pythia8.UserHooks,), methods)()


@dataclass(frozen=True)
class Process:
    """What Pythia generates."""

    name: str
    commands: tuple[str, ...]
    b_hadrons: int = 0
    """Keep only events with at least this many B hadrons. The cross-section allows for it."""
    flat: tuple[float, float] | None = None
    """Spread the hard scatter's pT evenly over this range."""
    masses: tuple[int, float, float] | None = None
    """Spread the mass of the particle with this PDG code evenly over this range."""
    invented: bool = False
    """Whether its rates are chosen for training. Like a spread one, it has no cross-section."""
    jets: int = 2
    """How many exclusive jets suit it."""
    boosted: bool = False
    """Whether it is made for large-R jets."""
    filter: Filter | None = None
    """Keep only the events that pass it. The cross-section allows for it."""

    def plus(self, *commands: str) -> "Process":
        """The same process with more commands, which override the earlier ones."""
        return replace(self, commands=self.commands + commands)


def _only(pdg: int, products: str) -> tuple[str, str]:
    return f"{pdg}:onMode = off", f"{pdg}:onIfAny = {products}"


def _higgs_to(*pairs: int) -> tuple[str, ...]:
    """Equal shares of decays to these pairs, whatever the Higgs boson's mass."""
    channels = [f"1 {1 / len(pairs)} 100 {pdg} {pdg if pdg == 21 else -pdg}" for pdg in pairs]
    return f"25:oneChannel = {channels[0]}", *(
        f"25:addChannel = {channel}" for channel in channels[1:]
    )


_QUARKS = "1 2 3 4 5"
_NEUTRINOS = "12 14 16"
_W_PLUS_PARTON = (
    "WeakBosonAndParton:qqbar2Wg = on",
    "WeakBosonAndParton:qg2Wq = on",
    "PhaseSpace:pTHatMin = 15",
    *_only(24, "11 13"),
)
_Z_PLUS_PARTON = (
    "WeakBosonAndParton:qqbar2gmZg = on",
    "WeakBosonAndParton:qg2gmZq = on",
    "PhaseSpace:pTHatMin = 15",
    *_only(23, "11 13"),
    "23:mMin = 60",
)
_ZPRIME = ("NewGaugeBoson:ffbar2gmZZprime = on", "Zprime:gmZmode = 3")
_TOPS = ("Top:gg2ttbar = on", "Top:qqbar2ttbar = on")
_QCD = "HardQCD:all = on"
_B_PAIRS = "HardQCD:hardbbbar = on"
_ZH = "HiggsSM:ffbar2HZ = on"
_HIGGS_ALONE = (_ZH, *_only(23, _NEUTRINOS))
_HADRONIC_TOPS = (*_TOPS, *_only(24, _QUARKS))
_BOOST = "PhaseSpace:pTHatMin = 450"
_BOOSTS = (300.0, 1200.0)
_TOP_THRESHOLD = 350.0
_ABOVE_TOP_THRESHOLD = 365.0

NO_UNDERLYING_EVENT = "PartonLevel:MPI = off"
"""It takes four fifths of Pythia's time, and adds few tracks to a jet."""
MINIMUM_BIAS = Process("minimum-bias", ("SoftQCD:inelastic = on",))


def _zprime(name: str, mass: int) -> Process:
    """Without the tail of low masses, which the parton densities would favour."""
    masses = f"32:m0 = {mass}", f"32:mMin = {mass * 3 // 4}"
    return Process(name, (*_ZPRIME, *masses, *_only(32, _QUARKS)))


def _boosted(name: str, *commands: str) -> Process:
    return Process(f"boosted-{name}", (*commands, _BOOST), boosted=True)


def _spread(name: str, masses: tuple[int, float, float] | None, *commands: str) -> Process:
    return Process(f"boosted-{name}-spread", commands, flat=_BOOSTS, masses=masses, boosted=True)


def _spread_scalar(name: str, *pairs: int) -> Process:
    """All of them are made alike, so that they differ in nothing but their decay."""
    return _spread(name, (25, 30.0, 250.0), *_HIGGS_ALONE, "25:mMin = 15", *_higgs_to(*pairs))


_FOR_ANY_BEAMS = (
    Process(
        "zz",
        ("WeakDoubleBoson:ffbar2gmZgmZ = on", "WeakZ0:gmZmode = 2", *_only(23, _QUARKS)),
        jets=4,
    ),
    Process("zh", (_ZH, *_only(23, _QUARKS)), jets=4),
    Process("zh-nunu", _HIGGS_ALONE),
    Process("zh-ll", (_ZH, *_only(23, "11 13"))),
    Process("zh-flavours", (*_HIGGS_ALONE, *_higgs_to(5, 4, 3, 2, 1, 21, 15)), invented=True),
    Process("vbf-higgs", ("HiggsSM:ff2Hff(t:WW) = on",)),
    _zprime("zprime", 4000),
)
_FOR_HADRONS = (
    Process("ttbar", _TOPS, jets=6),
    Process("z-jets", _Z_PLUS_PARTON),
    Process("w-jets", _W_PLUS_PARTON),
    # Pythia has no matrix element for W b b: the pair comes from the shower's g -> b b.
    Process("wbb", _W_PLUS_PARTON, b_hadrons=2),
    Process("qcd", (_QCD, "PhaseSpace:pTHatMin = 30")),
    Process("bb", (_B_PAIRS, "PhaseSpace:pTHatMin = 30")),
    Process("qcd-tev", (_QCD, "PhaseSpace:pTHatMin = 700")),
    Process("bb-tev", (_B_PAIRS, "PhaseSpace:pTHatMin = 700")),
    Process("flat-tev", (_QCD,), flat=(1000, 6000)),
    Process("flat-bb-tev", (_B_PAIRS,), flat=(1000, 6000)),
    Process("qcd-3tev", (_QCD, "PhaseSpace:pTHatMin = 3000")),
    Process("bb-3tev", (_B_PAIRS, "PhaseSpace:pTHatMin = 3000")),
    _zprime("zprime-2500", 2500),
    _zprime("zprime-5000", 5000),
    _boosted("hbb", *_HIGGS_ALONE, "25:onMode = off", "25:onIfMatch = 5 -5"),
    _boosted("hcc", *_HIGGS_ALONE, "25:onMode = off", "25:onIfMatch = 4 -4"),
    _boosted("qq", "WeakDoubleBoson:ffbar2WW = on", *_only(24, _QUARKS)),
    _boosted("top", *_HADRONIC_TOPS),
    _boosted("qcd", _QCD),
    _spread_scalar("hbb", 5),
    _spread_scalar("hcc", 4),
    _spread_scalar("qq", 1, 2, 3),
    _spread("top", (6, 110.0, 250.0), *_HADRONIC_TOPS),
    _spread("qcd", None, _QCD),
    MINIMUM_BIAS,
)
_FOR_LEPTONS = (
    Process("z-pole", ("WeakSingleBoson:ffbar2gmZ = on", "Beams:eCM = 91.19", *_only(23, _QUARKS))),
    Process("qq", ("WeakSingleBoson:ffbar2ffbar(s:gmZ) = on", *_only(23, _QUARKS))),
    Process("ttbar", ("Top:ffbar2ttbar(s:gmZ) = on",), jets=6),
)

PROCESSES = {process.name: process for process in (*_FOR_ANY_BEAMS, *_FOR_HADRONS)}
"""For proton and antiproton beams."""
LEPTON_PROCESSES = {process.name: process for process in (*_FOR_LEPTONS, *_FOR_ANY_BEAMS)}
"""For electron and muon beams."""


def _named(name: str, beams: Beams) -> Process:
    leptons = beams.are_leptons
    fitting = LEPTON_PROCESSES if leptons else PROCESSES
    if beams.particles == "ep":
        raise BnessError(
            f"The process {name} does not suit ep beams. Give a Pythia command file, or ",
            Option("lhe"),
            ".",
        )
    if name not in fitting:
        raise BnessError(
            f"The process {name} needs {'proton' if leptons else 'electron or muon'} beams, and "
            f"this detector has {beams.particles}. These suit it: {', '.join(fitting)}."
        )
    if leptons and name == "ttbar" and beams.energy < _TOP_THRESHOLD:
        return fitting[name].plus(f"Beams:eCM = {_ABOVE_TOP_THRESHOLD}")
    return fitting[name]


def is_named(process: Process | PathLike) -> bool:
    """Whether it is the name of one of the shipped processes."""
    return str(process) in LEPTON_PROCESSES | PROCESSES


def load_process(process: Process | PathLike, beams: Beams | None = None) -> Process:
    """A process by name, as these beams make it, or from a Pythia command file."""
    if isinstance(process, Process):
        return process
    names = LEPTON_PROCESSES | PROCESSES
    if is_named(process):
        return _named(str(process), beams) if beams else names[str(process)]
    path = Path(process).expanduser()
    if not path.suffix and not path.is_file():
        raise BnessError(
            f"'{process}' is neither a process nor a Pythia command file. "
            + suggest(str(process), names)
        )
    if {".lhe", ".hepmc", ".hepmc2", ".hepmc3"} & set(path.suffixes):
        option = Option("lhe" if ".lhe" in path.suffixes else "hepmc")
        raise BnessError(
            f"{path}: holds events, not Pythia commands. Give it as ", option, " instead."
        )
    commands = commands_in(read_text(path), path, path.parent)
    if number_of(commands, "Main:subrun") is not None:
        raise BnessError(
            f"{path}: has subruns, which would all run as one. Give each its own file."
        )
    return Process(str(path), commands)
