import json
import re

import numpy as np
import pyarrow.parquet as pq
import pytest
from command_line import command


def test_the_demo_states_no_error_that_rests_on_a_few_jets(tmp_path):
    printed, report = command("demo", "-o", tmp_path), (tmp_path / "report.html").read_text()
    for text in (printed, report):
        pairs = np.array(re.findall(r"([\d.]+) ± ([\d.]+)", text), float)
        assert len(pairs) >= 6
        assert (pairs[:, 1] < pairs[:, 0] / 2.9).all()
    assert " to " not in printed
    assert re.search(r"\(\d+ to \d+\)|95% CL", report)
    assert "One tagged jet" in report
    assert report.count('src="') == report.count('src="data:image/png') >= 4
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["origin-lhc"]["auc_light"] == pytest.approx(0.97, abs=0.02)
    assert pq.read_metadata(tmp_path / "jets.parquet").num_rows > 4000
