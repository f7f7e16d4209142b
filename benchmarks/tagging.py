"""`bness tag` from ROOT files to Parquet, beside uproot reading the same leaves.

It uses delphes/ttbar.root under BNESS_REFERENCE_DATA, or else writes a file like it.
With --floor it makes only the comparison with uproot.
"""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

import bness
from bness.studies.recipes.reference_points import lhc_ttbar
from bness.studies.reproduce import samples_folder

COPIES = 20
DEFAULT = "origin-lhc"
READ = """
import sys, uproot
leaves = ["Track." + x for x in "PT Eta Phi D0 DZ ErrorD0 ErrorDZ Charge PID Xd Yd".split()]
leaves += ["Jet." + x for x in "PT Eta Phi Mass Flavor".split()]
for path in sys.argv[1:]:
    with uproot.open(path) as file:
        file["Delphes"].arrays(leaves)
"""
LAUNCH = """
import os, subprocess, sys
quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
_, status, usage = os.wait4(subprocess.Popen([sys.executable, *sys.argv[1:]], **quiet).pid, 0)
print(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
"""A child's peak memory starts at that of its parent, so a small process launches each command."""


def one_core():
    """Pin this process and its children, so that no library's threads can help."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def best_time(work, repeats):
    """The least CPU time of several runs."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def timed(*command):
    """Wall seconds, CPU seconds and peak MB of a command."""
    began = time.monotonic()
    said = subprocess.check_output([sys.executable, "-c", LAUNCH, *command])
    status, seconds, peak = map(float, said.split())
    if status:
        sys.exit(f"Failed: {' '.join(map(str, command))}")
    return time.monotonic() - began, seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


def delphes_file(folder):
    if reference := os.environ.get("BNESS_REFERENCE_DATA"):
        return Path(reference) / "delphes" / "ttbar.root"
    events = bness.read(lhc_ttbar(samples_folder(None), bness.Runner()))[:10_000]
    t = events.tracks
    j = events.jets
    tracks = {"PT": t.pt, "Eta": t.eta, "Phi": t.phi, "D0": t.d0, "DZ": t.z0, "Charge": t.charge}
    tracks |= {"ErrorD0": t.d0_err, "ErrorDZ": t.z0_err, "PID": ak.where(t.muon > 0, 13, 211)}
    tracks |= {"Xd": -t.d0 * np.sin(t.phi), "Yd": t.d0 * np.cos(t.phi)}
    jets = {"PT": j.pt, "Eta": j.eta, "Phi": j.phi, "Mass": j.mass, "Flavor": j.flavour}
    with uproot.recreate(folder / "ttbar.root") as file:
        branches = {"Track": ak.zip(tracks), "Jet": ak.zip(jets)}
        file.mktree("Delphes", branches, field_name=lambda outer, inner: f"{outer}.{inner}")
    return folder / "ttbar.root"


def copies_of(source, folder, count):
    """Real ones, since a file that is named twice, or through a link, is read once."""
    return [shutil.copy(source, folder / f"{k}{source.suffix}") for k in range(count)]


def tag_command(files, output, model, on_one_core=True):
    options = ("-o", output, "--model", model, *["--workers=1"] * on_one_core)
    return timed("-m", "bness", "tag", *files, *options)


def scaling(files, output):
    turns = [
        [tag_command(files, output, DEFAULT, on_one_core)[0] for on_one_core in (True, False)]
        for _ in range(2)
    ]
    alone, together = np.min(turns, axis=0)
    print(f"All allowed cores: {alone / together:.2f} times the rate of one, on {len(files)} files")
    print(f"bness --help: {min(timed('-m', 'bness', '--help')[0] for _ in range(5)):.2f} s")


def rates(path, output):
    for name in bness.shipped_models():
        model = bness.load_model(name)
        if model.needs == {"tracks"} or name == DEFAULT:
            jets = bness.tag(path, output, model).counts["jets"]
            seconds = best_time(lambda model=model: bness.tag(path, output, model), 2)
            print(f"{name}: {jets / seconds:,.0f} jets a second, ROOT to Parquet, after start-up")


def against_uproot(files, output, model):
    """In turns, so that a change in the machine's load meets both."""
    turns = [
        (timed("-c", READ, *files)[1], tag_command(files, output, model=model)[1]) for _ in range(3)
    ]
    floor, ours = np.min(turns, axis=0)
    print(
        f"{model} on {len(files)} files: {ours:.1f} s, uproot alone {floor:.1f} s: "
        f"{ours / floor:.2f} times as long, start-up included"
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        source = delphes_file(folder)
        output = folder / "jets.parquet"
        copies = copies_of(source, folder, COPIES)
        tag_command(
            copies[:1], output, model=DEFAULT
        )  # Compiles the kernels, if this is their first run.
        everything = "--floor" not in sys.argv
        if everything:
            scaling(copies, output)
        one_core()
        if everything:
            rates(source, output)
        for model in ("bness-lhc", "transformer-lhc", DEFAULT):
            against_uproot(copies, output, model)
