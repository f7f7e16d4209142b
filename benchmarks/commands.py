"""One table of what each command takes, from the shell and from Python, beside its floor.

    python benchmarks/commands.py [tagging] [analysis] [export] [simulation] [scan] [calibration]

The words choose groups of rows. All times are CPU seconds on one core. A command is a whole
process, and the Python call runs in one that has made the same call on the small input. The floor
of a job that reads files is uproot, or pyarrow, reading the same columns. That of the fast engine
is Pythia alone. It needs BNESS_REFERENCE_DATA.
"""

import logging
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import uproot
from tagging import copies_of, one_core, timed

import bness
from bness.io.tables.table import Table
from bness.simulation.child_process import stop
from bness.simulation.generators.processes import PROCESSES
from bness.simulation.generators.pythia import generate
from bness.studies.pseudo_data import CONFIG

DATA = Path(os.environ["BNESS_REFERENCE_DATA"])
FORMATS = {
    "Delphes, tracks": ("delphes/ttbar_pileup.root", "delphes/ttbar.root", 2),
    "Delphes, particle flow": ("delphes/ttbar_truth.root", "delphes/ttbar_pf.root", 2),
    "Delphes, pile-up 50": (None, "delphes/ttbar_pf_pileup.root", 2),
    "Delphes, e+e-": ("delphes/z_idea.root", "delphes/higgs_idea.root", 1),
    "Delphes, large-R": (None, "delphes/boosted.root", 1),
    "PHYSLITE": ("atlas/physlite_rntuple.root", "atlas/physlite_rntuple.root", 3),
    "PFNano": ("cms/pfnano_2020.root", "cms/pfnano_2020.root", 3),
    "EDM4hep": ("edm4hep/fcc_winter2023.root", "edm4hep/fcc_winter2023.root", 3),
}
"""A small file, a large one, and how many copies of that make the large input. Many copies of a
tiny file would magnify its fluctuations until a check refused them."""
CATEGORIES = ["b:0.6", "b:0.77", "charm:0.3"]
RADII = [11, 13.7, 17, 21]
SMEARED = {
    "stock Delphes": ("delphes/stock_ttbar.root", "lhc", 6),
    "CEPC, labelled by hadrons": ("delphes/signed_ee.root", "fcc-ee", 3),
}
NO_MPI = "PartonLevel:MPI = off"


@dataclass(frozen=True)
class Row:
    job: str
    given: str
    command: tuple
    call: Callable | None
    floor: Callable | None = None
    """It is given the columns that the call has read of each file."""


def seconds(work):
    """CPU time, with that of Geant4's and EvtGen's processes."""
    before = sum(os.times()[:4])
    work()
    stop()
    return sum(os.times()[:4]) - before


@contextmanager
def columns_read():
    read = {}
    array = Table.array

    def noted(table, column, start, stop):
        read.setdefault((table.path, table.tree), set()).add(column)
        return array(table, column, start, stop)

    with mock.patch.object(Table, "array", noted):
        yield read


def by_uproot(read):
    for (path, tree), columns in read.items():
        with uproot.open(path) as file:
            table = file[tree]
            if isinstance(table, uproot.TTree):
                table.arrays(filter_branch=lambda branch, wanted=columns: branch.name in wanted)
            else:
                table.arrays(
                    filter_name=lambda name, wanted=columns: name.replace(":", ".") in wanted
                )


def by_pythia(process, detector, events, _):
    beams = bness.load_detector(detector).beams
    generate(PROCESSES[process], beams, events, np.random.default_rng(0))


def flags(options):
    return [
        word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)
    ]


def on_files(name, given, files, output, label="", **options):
    """The row of a command that reads events."""
    call = partial(getattr(bness, name), files, output, **options)
    command = (name, *files, "-o", output, *flags(options))
    native = str(files[0]).endswith(".parquet")
    floor = (lambda _: [pq.read_table(path) for path in files]) if native else by_uproot
    return Row(f"{name} {label}".strip(), given, command, call, floor)


def sizes(folder, small, large, copies):
    """A small input, if there is one, and a large one."""
    many = copies_of(large, Path(tempfile.mkdtemp(dir=folder)), copies)
    return ({"small": [small]} if small else {}) | {"large": many}


def tagging_rows(folder):
    out = folder / "jets.parquet"
    for name, (small, large, copies) in FORMATS.items():
        for size, files in sizes(folder, small and DATA / small, DATA / large, copies).items():
            yield on_files("tag", f"{name}, {size}", files, out)
    for name, (path, detector, copies) in SMEARED.items():
        for size, files in sizes(folder, DATA / path, DATA / path, copies).items():
            yield on_files("tag", f"{name}, {size}", files, out, label="--smear", smear=detector)
    for pileup, events, copies in ((0, 500, 3), (200, 200, 3)):
        path = folder / f"pileup-{pileup}.parquet"
        bness.simulate("ttbar", "hl-lhc", path, events=events, pileup=pileup, pythia=NO_MPI, seed=1)
        for size, files in sizes(folder, path, path, copies).items():
            yield on_files("tag", f"Parquet, pile-up {pileup}, {size}", files, out)


def analysis_rows(folder):
    delphes = sizes(folder, DATA / "delphes/ttbar_pileup.root", DATA / "delphes/ttbar.root", 1)
    for size, files in delphes.items():
        given = f"Delphes, {size}"
        yield Row("inspect", given, ("inspect", files[0]), partial(bness.inspect, files[0]))
        yield on_files("evaluate", given, files, folder / "evaluation")
        yield on_files("points", given, files, folder / "points.bness")
        drawn = {"score": "BTag", "truth_tag": 2}
        yield on_files("tag", given, files, folder / "drawn.parquet", "--truth-tag 2", **drawn)
    large = delphes["large"]
    output = folder / "categories.bness"
    call = partial(bness.points, large, output, categories=CATEGORIES)
    command = ("points", *large, "-o", output, *(f"--category={one}" for one in CATEGORIES))
    yield Row("points --category", "Delphes, large", command, call, by_uproot)
    factors = folder / "matched.toml"
    factors.write_text(f"match = '{DATA / 'delphes/ttbar_pf.root'}'")
    output = folder / "matched.parquet"
    yield on_files("tag", "Delphes, large", large, output, "matched", calibration=factors)
    nano = DATA / "cms/nano_ttbar.root"
    official = {"score": "btagDeepFlavB", "correction": "deepJet"}
    official["calibration"] = DATA / "cms/btagging_2018.json.gz"
    for size, files in sizes(folder, nano, nano, 10).items():
        output = folder / "weights.parquet"
        yield on_files("tag", f"NanoAOD, {size}", files, output, label="with weights", **official)
    for size, path in (("small", "z_idea"), ("large", "ttbar")):
        files = [DATA / f"delphes/{path}.root"]
        options = {"tagger": "bness", "epochs": 5}
        row = on_files("train", f"Delphes, {size}", files, folder / f"{size}.bness", **options)
        yield Row("train --tagger bness", row.given, row.command, row.call)


def export_rows(folder):
    for kind in ("cpp", "onnx"):
        output = folder / kind
        command = ("export", "origin-lhc", "--to", kind, "-o", output)
        call = partial(bness.export, "origin-lhc", output, kind)
        yield Row(f"export --to {kind}", "", command, call)


def simulation_rows(folder):
    output = folder / "events.parquet"
    for process, detector, counts, tracking in (
        ("ttbar", "lhc", (20, 500), {}),
        ("ttbar", "hl-lhc", (5, 60), {}),
        ("qcd-tev", "pixel4", (5, 200), {}),
        ("qcd-tev", "pixel-full", (5, 200), {"tracking": "acts"}),
    ):
        for events in counts:
            options = {"process": process, "detector": detector, "events": events} | tracking
            yield Row(
                " ".join(["simulate", *flags(tracking)]),
                f"{detector}, {events} events",
                ("simulate", "-o", output, "--overwrite", *flags(options)),
                partial(bness.simulate, output=output, overwrite=True, **options),
                partial(by_pythia, process, detector, events),
            )


def scan_rows(folder):
    output = folder / "trackers"
    call = partial(bness.survey, ["fcc-ee", "clic"], output)
    yield Row("detectors", "two presets", ("detectors", "fcc-ee", "clic", "-o", output), call)
    key = "tracker.layers[1].radius"
    for events in (500, 5000):
        options = {"process": "zh-flavours", "events": events}
        varied = ("--vary", f"{key}={','.join(map(str, RADII))}")
        yield Row(
            "scan",
            f"four layouts, {events} events",
            ("scan", "fcc-ee", *varied, *flags(options), "-o", folder / f"scan-{events}"),
            partial(bness.scan, "fcc-ee", vary=(key, RADII), **options),
            partial(by_pythia, "zh-flavours", "fcc-ee", events),
        )


def calibration_rows(folder):
    example = folder / "example"
    yield Row("calibrate --example", "", ("calibrate", "--example", example), None)
    config = example / CONFIG
    output = example / "results"
    call = partial(bness.calibrate, config, output)
    yield Row("calibrate", "that example", ("calibrate", config, "-o", output), call)


def measured(row, warmed):
    shell = timed("-m", "bness", *map(str, row.command))
    cells = [f"{shell[1]:.1f}", f"{shell[2]:.0f}"]
    if row.call:
        if (key := (row.job, row.given.rpartition(",")[0])) not in warmed:
            warmed.add(key)
            row.call()
        with columns_read() as read:
            in_python = seconds(row.call)
        cells.append(f"{in_python:.2f}")
        if row.floor:
            floor = max(seconds(lambda: row.floor(read)), 0.01)
            cells += [f"{floor:.2f}", f"{in_python / floor:.1f}"]
    return [row.job, row.given, *cells, *[""] * (5 - len(cells))]


def main(words):
    one_core()
    logging.disable(logging.WARNING)
    print("| Job | Input | Command [s] | Peak [MB] | Python [s] | Floor [s] | Python over floor |")
    print("|---|---|---|---|---|---|---|")
    groups = tagging_rows, analysis_rows, export_rows, simulation_rows, scan_rows, calibration_rows
    warmed = set()
    with tempfile.TemporaryDirectory() as scratch:
        for group in groups:
            if not words or any(word in group.__name__ for word in words):
                for row in group(Path(scratch)):
                    print("|", " | ".join(measured(row, warmed)), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
