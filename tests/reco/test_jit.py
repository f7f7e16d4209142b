"""Kernels compile where nothing can be written, and the command line skips Numba's extensions."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pyarrow.parquet as pq
import pytest

import bness
from bness.reco import jit

HITS = Path(__file__).parents[1] / "released" / "7db1afd" / "hits.parquet"


def test_a_read_only_install_without_a_home_tags(run, tmp_path):
    """A file stands where each cache folder would go, which stops the superuser too."""
    package = tmp_path / "site" / "bness"
    shutil.copytree(Path(bness.__file__).parent, package, ignore=shutil.ignore_patterns("__pyc*"))
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
    env = kept | {"PYTHONPATH": str(package.parent), "HOME": str(tmp_path / "home")}

    done = run("tag", HITS, "--model", "jump-cut", "-o", tmp_path / "jets.parquet", env=env)

    assert done.stderr.count("NUMBA_CACHE_DIR") == 1
    expected = bness.load_model("jump-cut").judge(bness.read(HITS)).jets["score"]
    assert pq.read_table(tmp_path / "jets.parquet")["score"].to_pylist() == expected.tolist()


@pytest.mark.parametrize("ours", [True, False])
def test_only_our_own_processes_skip_other_packages_extensions(tmp_path, ours):
    """This fails if Numba renames the private switch that `reco/jit.py` sets."""
    (tmp_path / "plugin.py").write_text("def init():\n    print('loaded')\n")
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info" / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (tmp_path / "plugin-1.dist-info" / "entry_points.txt").write_text(
        "[numba_extensions]\ninit = plugin:init\n"
    )
    program = "import bness.reco.jit, numba; numba.njit(lambda: 1)()"
    env = os.environ | {"BNESS_OWNS_PROCESS": "1" if ours else ""}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=env, capture_output=True, check=True
    )
    assert (b"loaded" in done.stdout) != ours


def test_our_own_processes_start_without_scipys_linear_algebra_and_can_still_use_it():
    program = (
        "import sys, bness.reco.jit, numba; numba.njit(lambda: 1)()\n"
        "assert 'scipy.linalg' not in sys.modules\n"
        "import scipy.linalg.cython_blas\n"
        "print(scipy.linalg.det([[2, 0], [0, 3]]))"
    )
    env = os.environ | {"BNESS_OWNS_PROCESS": "1"}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, check=True)
    assert float(done.stdout) == 6


def test_numba_still_honours_the_switch_for_kernels_that_make_no_array():
    def made(size):
        return np.zeros(size)

    with pytest.raises(Exception, match=r"NRT|Only accept returning of array passed"):
        numba.njit(made, **jit._NO_ARRAYS)(3)
