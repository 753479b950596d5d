"""The replay benchmark's arithmetic, on a table small enough to work by hand."""

import json

import numpy as np
import pytest

from benchmarks import replay, tune
from benchmarks.tables import Table, Trial


@pytest.fixture
def table(tmp_path):
    """One subset is always right, one always wrong, and one never gives a label."""
    rows = [{"text": str(n), "label": "AB"[n % 2]} for n in range(40)]
    answers = [["a", "b"] * 20, ["b", "a"] * 20, ["?"] * 40]
    recorded = [{"subset": [n, n + 3], "answers": given} for n, given in enumerate(answers)]
    for name, lines in (("pool", rows[:6]), ("items", rows), ("answers", recorded)):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return Table.read(tmp_path, lambda texts: np.eye(3, dtype="f4")[[int(t) % 3 for t in texts]])


def test_a_gain_is_held_out_accuracy_above_the_candidates_mean(table):
    trial = Trial(table, seed=0)
    assert trial.exhaustive_gain() == pytest.approx(2 / 3)
    assert trial.gain((1, 4)) == pytest.approx(-1 / 3)
    assert -1 / 3 < trial.routed_gain([(0, 3), (1, 4)]) < 2 / 3


def test_finding_the_best_subset_is_the_whole_gain(table, tmp_path):
    results = replay.run([table], ["case", "halving"], [60], seeds=3, concurrency=8, keep=tmp_path)
    assert replay.report(results, ["t"]).count("| 1.00 | 1.000 ± 0.000 |") == 2


def test_a_table_has_no_say_in_the_variant_that_it_is_scored_on():
    shares = np.array([[[0.5], [0.5], [0.5]], [[0.9], [0.4], [0.4]]])
    assert tune.leave_one_out(shares).ravel().tolist() == [0.5, 0.4, 0.4]
