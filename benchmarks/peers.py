"""bness beside TMVA and Delphes' VertexFit, in CPU time on one core.

Usage: peers.py PREFIX. ROOT, Delphes and a compiler go from conda-forge into PREFIX, once.
"""

import asyncio
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rattler
from tagging import best_time, one_core

import bness
from bness.nn.fit import Schedule, fit_network
from bness.nn.runtime import Network
from bness.reco.helix import GEV_PER_TESLA_MM, transport
from bness.reco.jet_tracks import JetTracks
from bness.reco.tracks import SPREAD
from bness.reco.vertex import jet_vertices
from bness.studies.recipes.reference_points import lhc_ttbar
from bness.studies.reproduce import samples_folder
from bness.taggers.cdf.tagger import TRACK_INPUTS, BnessSettings
from bness.taggers.cdf.training import track_examples
from bness.taggers.job import Job, equalised, rows_of

PACKAGES = ["root", "delphes >=3.5.1", "cxx-compiler"]
TRAINING_TRACKS = 100_000
HELD_OUT_TRACKS = 50_000
TMVA_EPOCHS = 60
VERTICES = 5000
FIELD = 2.0


async def install(prefix):
    records = await rattler.solve(
        ["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix)


def run_peer(prefix, folder, name, libraries, *arguments):
    """Compile and run one of the programs in `peers/`, and return the numbers that it prints."""
    environment = os.environ | {"PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"}

    def output(*command):
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    flags = shlex.split(output("root-config", "--cflags", "--libs"))
    source = Path(__file__).absolute().parent / "peers" / f"{name}.cpp"
    output("g++", "-O2", source, "-o", name, *flags, *libraries, f"-Wl,-rpath,{prefix / 'lib'}")
    return [float(word) for word in output(f"./{name}", *arguments).splitlines()[-1].split()]


def compare_networks(prefix, folder):
    path = lhc_ttbar(samples_folder(None), bness.Runner())
    clock = []
    job = Job("bness", "peer", progress=lambda *_: clock.append(time.process_time()))
    tracks = track_examples(lambda parts: bness.iterate(path, parts=parts), job, BnessSettings())
    every = tracks
    tracks = rows_of(tracks, slice(TRAINING_TRACKS + HELD_OUT_TRACKS))
    held_out = np.arange(len(tracks["split_key"])) >= TRAINING_TRACKS
    labels = tracks["from_b"]
    weights = equalised(labels, tracks["weight"], tracks["jet_et"])

    began = time.process_time()
    schedule = Schedule(progress=job.progress)
    ours = fit_network(schedule, "", TRACK_INPUTS, (15, 14), tracks, labels, weights, held_out)
    # TMVA gets the inputs after our compression, without which it would learn far less.
    table = np.column_stack([ours.network.scaled(tracks), labels, weights]).astype(np.float32)
    table[~held_out].tofile(folder / "train.f32")
    table[held_out].tofile(folder / "test.f32")
    training, reading = run_peer(prefix, folder, "tmva", ["-lTMVA"], str(TMVA_EPOCHS))
    p = np.fromfile(folder / "scores.f32", np.float32).clip(1e-7, 1 - 1e-7)
    loss = np.average(-np.log(np.where(labels[held_out], p, 1 - p)), weights=weights[held_out])

    network = Network(ours.network.to_onnx("signed"))
    rate = len(every["split_key"]) / best_time(lambda: network(every), 20)
    print(
        f"Track network: {rate:,.0f} tracks a second, TMVA's Reader "
        f"{len(p) / reading:,.0f}: {rate * reading / len(p):.0f} times as fast"
    )
    print(f"Training: TMVA takes {training:.1f} s for {TMVA_EPOCHS} epochs, to loss {loss:.4f}")
    if min(ours.losses) > loss:
        print(f"  bness stops at {min(ours.losses):.4f}, after {clock[-1] - began:.1f} s")
        return
    epoch = int(np.argmax(np.array(ours.losses) <= loss))
    seconds = clock[epoch - 1] - began
    print(
        f"  bness reaches it in {seconds:.1f} s ({epoch} epochs, compilation included): "
        f"{training / seconds:.0f} times as fast"
    )


def compare_vertex_fits(prefix, folder):
    rng = np.random.default_rng(0)
    count = 4 * VERTICES
    direction = np.repeat(rng.uniform(-3, 3, VERTICES), 4)
    flight = np.repeat(rng.exponential(4, VERTICES), 4) * np.exp(1j * direction)
    qpt = rng.choice([-1, 1], count) / (1 + rng.exponential(5, count))
    zero = np.zeros(count)
    phi = rng.normal(direction, 0.12)
    cot = rng.normal(0, 0.12, count)
    helices = np.column_stack([zero, phi, qpt, zero, cot])
    jacobian = np.zeros((5, 8))
    for helix, at in zip(helices, flight, strict=True):
        transport(helix.copy(), FIELD, -at.real, -at.imag, 0.0, helix, jacobian)
    errors = np.array([0.03, 8e-4, 2e-3, 0.06, 1e-3])
    correlation = np.eye(5)
    correlation[[0, 1, 3, 4], [1, 0, 4, 3]] = -0.85
    covariance = correlation * np.outer(errors, errors)
    helices += rng.multivariate_normal(np.zeros(5), covariance, count)

    scale = np.array([1, 1, -GEV_PER_TESLA_MM * FIELD / 2, 1, 1])
    packed = np.tile((covariance * np.outer(scale, scale)).ravel(), (count, 1))
    np.hstack([helices * scale, packed]).tofile(folder / "tracks.f64")
    (theirs,) = run_peer(prefix, folder, "vertex", ["-lDelphes"])

    d0, phi, qpt, z0, cot = helices.T
    columns = {"d0": d0, "phi": phi, "z0": z0, "eta": np.arcsinh(cot)}
    columns |= {"pt": 1 / np.abs(qpt), "charge": np.sign(qpt)}
    spread = [*errors, *correlation[np.triu_indices(5, 1)]]
    columns |= {name: np.full(count, value) for name, value in zip(SPREAD, spread, strict=True)}
    jets = {"field": np.full(VERTICES, FIELD), "phi": direction[::4].astype(np.float32)}
    jets["xy_err"] = np.zeros(VERTICES, np.float32)
    tracks = JetTracks(jets, np.arange(0, count + 1, 4), columns, np.zeros(VERTICES, bool), 0)
    vertices, _ = jet_vertices(tracks, np.ones(count, bool), np.inf)
    seconds = best_time(lambda: jet_vertices(tracks, np.ones(count, bool), np.inf), 10)
    miss = np.column_stack([vertices[axis] for axis in "xyz"])
    miss = np.linalg.norm(miss - np.fromfile(folder / "vertices.f64").reshape(-1, 3), axis=1)
    print(
        f"Vertex fit: {VERTICES / seconds:,.0f} four-track fits a second, Delphes "
        f"{VERTICES / theirs:,.0f}: {theirs / seconds:.0f} times as fast "
        f"(99% agree within {1000 * np.quantile(miss, 0.99):.2g} um)"
    )


if __name__ == "__main__":
    peers = Path(sys.argv[1]).absolute()
    if not (peers / "lib" / "libDelphes.so").exists():
        asyncio.run(install(peers))
    one_core()
    with tempfile.TemporaryDirectory() as scratch:
        compare_vertex_fits(peers, Path(scratch))
        compare_networks(peers, Path(scratch))
