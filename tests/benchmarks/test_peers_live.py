import json
import re

import pytest

from benchmarks import beside_dspy, live, live_report
from benchmarks.live_trial import LiveTask, Run, Trial

HELPFUL, USELESS = [0, 1, 2, 3, 4], [5, 6, 7, 8, 9]


class Model:
    """Right only where the prompt shows row 0."""

    def __init__(self):
        self.asked = set()

    def replies(self, prompts):
        self.asked.update(prompt.text for prompt in prompts)
        shown = (list(map(int, re.findall(r"number (\d+)", prompt.text))) for prompt in prompts)
        return [label(numbers[-1] + (0 not in numbers)) for numbers in shown]


def label(number):
    return "odd" if number % 2 else "even"


@pytest.fixture
def task(tmp_path):
    rows = [{"text": f"number {n}", "label": label(n)} for n in range(92)]
    files = {
        "task.json": [{"instruction": "Say odd or even.", "model": "unused"}],
        "pool.jsonl": rows[:12],
        "items.jsonl": rows[12:],
        "answers.jsonl": [
            {"subset": USELESS, "answers": ["no"] * 80},
            {"subset": HELPFUL, "answers": [row["label"] for row in rows[12:]]},
        ],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(map(json.dumps, lines)))
    task = LiveTask(tmp_path, tmp_path / "cache")
    task.model.close()
    task.model = Model()
    return task


def searching_calls(task, trial):
    held_out = tuple(f"{task.items[item]['text']}\nLabel:" for item in trial.held_out)
    return sum(not text.endswith(held_out) for text in task.model.asked)


def test_every_method_runs_within_the_budget(task):
    results = live.compare([task], 100, dict.fromkeys(live.METHODS, 1))
    runs = {name: by_split[task.name, 0] for name, by_split in results.items()}
    assert runs.pop(live.EXHAUSTIVE) == Run(1.0, 2 * 40)
    assert runs["random-examples"] == Run(0.5, 0)
    assert runs["case, best"].accuracy == runs["halving, best"].accuracy == 1
    assert max(run.calls for run in runs.values()) <= 100


def test_auto_counts_the_calls_that_chose_the_generator(task):
    trial = Trial(task, 0)
    task.recorded.clear()
    run, _ = trial.auto(480)
    assert run.calls == searching_calls(task, trial) <= 480


def test_dspy_is_counted_at_the_model_and_never_sees_a_held_out_row(task):
    trial = Trial(task, 0)
    task.recorded.clear()
    run = beside_dspy.optimise(beside_dspy.OPTIMISERS["BootstrapFewShotWithRandomSearch"], trial)
    assert run == Run(1.0, searching_calls(task, trial))
    assert len(task.model.asked) == run.calls + len(trial.held_out)
    assert task.prompt((), trial.validation[0]).text in task.model.asked


def test_a_lead_is_paired_on_the_splits_that_both_ran_on():
    ours = {("a", 0): Run(0.6, 0), ("a", 1): Run(0.9, 0)}
    theirs = {("a", 0): Run(0.5, 0), ("a", 1): Run(0.6, 0), ("a", 2): Run(0.0, 0)}
    lead = live_report.lead(ours, theirs)
    assert (lead.mean, lead.margin) == pytest.approx((0.2, 12.706 * 0.1), abs=1e-3)
