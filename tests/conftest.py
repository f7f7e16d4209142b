import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Count a skipped test as failed.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


def pytest_terminal_summary(terminalreporter):
    """Each reason to skip says how to run its tests."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    if reasons:
        terminalreporter.section("skipped tests, and how to run them", yellow=True)
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:4} {reason.removeprefix('Skipped: ')}")


@pytest.fixture(scope="session")
def data():
    """The folder of files that other software wrote."""
    folder = os.environ.get("BNESS_REFERENCE_DATA")
    if not folder:
        pytest.skip(
            "read files of Delphes, ATLAS, CMS or FCC. Set BNESS_REFERENCE_DATA to their folder, "
            "which ARCHITECTURE.md describes."
        )
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def geant4():
    """Geant4's wheel links system libraries, and only a child process may import it."""
    command = [sys.executable, "-c", "import geant4_pybind"]
    probe = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if "cannot open shared object" in probe.stderr:  # Else it stops to ask for its data sets.
        pytest.skip("run Geant4. Install the packages libgl1 libx11-6 libxext6 libsm6 libice6.")


@pytest.fixture(scope="session")
def run():
    """Runs the command line in a process of its own. A traceback always fails the test."""

    def run(*arguments, ok=True, **options):
        command = [sys.executable, "-m", "bness", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def demo_file():
    """1,000 simulated top-quark pairs, with all their truth."""
    from bness.studies.demo import demo_sample

    return demo_sample()


@pytest.fixture(scope="session")
def plain(demo_file):
    """150 of them, with only what any format can hold."""
    from layouts import plain_events

    return plain_events(demo_file, 150)


@pytest.fixture(scope="session")
def plain_scores(plain):
    from layouts import scores_of

    return scores_of(plain)
