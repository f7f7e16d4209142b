import os
import time
from pathlib import Path

import pytest

from bness import BnessError
from bness.support import cores
from bness.support.cores import OnAllowedCores, allowed_cores


def slowly(number):
    time.sleep(0.05)
    return number, os.getpid()


def failing_late(number):
    if number == 60:
        raise BnessError("sixty")
    return slowly(number)


def dying(parent):
    if os.getpid() != parent:
        os._exit(1)
    time.sleep(0.05)


def until_a_helper_has_worked(runner, function):
    """Tasks go on until then, however long the helper takes to start."""
    results = []

    def tasks():
        for number in range(600):
            if len({process for _, process in results}) > 1:
                return
            yield number

    for result in runner.map(function, tasks()):
        results.append(result)
    return results


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    """A helper finds this module by the name that pytest gave it."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2])


def test_this_process_and_a_helper_share_the_tasks_and_keep_their_order():
    results = until_a_helper_has_worked(OnAllowedCores(2), slowly)
    assert [number for number, _ in results] == list(range(len(results)))
    processes = {process for _, process in results}
    assert len(processes) == 2 and os.getpid() in processes


def test_two_tasks_start_no_helper(monkeypatch):
    monkeypatch.setattr("bness.support.runner.ProcessPoolExecutor", None)
    assert list(OnAllowedCores(4).map(slowly, range(2))) == [(0, os.getpid()), (1, os.getpid())]


def test_an_error_comes_after_the_results_before_it():
    results = []
    with pytest.raises(BnessError, match="sixty"):
        for result in OnAllowedCores(2).map(failing_late, range(100)):
            results.append(result[0])
    assert results == list(range(60))


def test_a_helper_that_dies_in_a_task_stops_the_run():
    with pytest.raises(BnessError, match="A worker process died"):
        list(OnAllowedCores(2).map(dying, [os.getpid()] * 600))


@pytest.mark.parametrize(
    ("affinity", "quota", "variables", "expected"),
    [
        (64, "max 100000", {}, 4),
        (3, "max 100000", {}, 3),
        (64, "150000 100000", {}, 2),
        (64, "max 100000", {"SLURM_CPUS_PER_TASK": "1"}, 1),
        (64, "max 100000", {"PYTHON_CPU_COUNT": "2"}, 2),
        (64, "max 100000", {"PYTHON_CPU_COUNT": "default"}, 4),
    ],
)
def test_the_allowed_cores(tmp_path, monkeypatch, affinity, quota, variables, expected):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(cores, "_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(affinity))
    monkeypatch.setattr(os, "environ", variables)
    assert allowed_cores() == expected
