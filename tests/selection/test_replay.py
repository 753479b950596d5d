"""The replay benchmark's arithmetic, on a table small enough to work by hand."""

import json

import numpy as np
import pytest

from app.selection.tuning import Normal, Tuning
from benchmarks import replay, tune
from benchmarks.tables import Replay, Shares, Table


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
    replayed = Replay(table, seed=0)
    assert replayed.exhaustive_gain() == pytest.approx(2 / 3)
    assert replayed.gain((1, 4)) == pytest.approx(-1 / 3)


def test_finding_the_best_subset_is_the_whole_gain(table, tmp_path):
    results = replay.run([table], ["case", "halving"], [60], seeds=3, concurrency=8, keep=tmp_path)
    assert replay.report(results, ["t"]).count("| 1.00 ± 0.00 | 1.00 ± 0.00 |") == 2


def test_a_lead_is_paired_by_seed():
    gains = np.array([0.0, 1.0, 0.0, 1.0])
    results = {("case", 40): [Shares(gains + 0.1, 40)], ("halving", 40): [Shares(gains, 40)]}
    report = replay.report(results, ["t"])
    assert "| `case` | 0.60 ± 0.25 |" in report
    assert "| Lead over `halving` | +0.10 ± 0.00 |" in report


def test_a_search_in_stages_spends_the_last_budget(table):
    top, spent = Replay(table, seed=0).search(replay.METHODS["case"], [4, 16, 40])
    assert (top[0], spent) == ((0, 3), 40)


def test_a_variant_changes_only_the_constants_that_it_names(table):
    search = tune.varied("balance=0.5,0.1 width=2")(Replay(table, seed=0).problem)
    assert search.tuning == Tuning(balance=Normal(0.5, 0.1), width=2)


def test_a_table_has_no_say_in_the_variant_that_it_is_scored_on():
    shares = np.array([[[0.5], [0.5], [0.5]], [[0.9], [0.4], [0.4]]])
    assert tune.leave_one_out(shares).ravel().tolist() == [0.5, 0.4, 0.4]
