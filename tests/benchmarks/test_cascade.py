"""The replaying mock, and the arithmetic of the cascade's table."""

import httpx
import pytest

from benchmarks.cascade import calibration_error, lead, other_tasks_rows
from benchmarks.recordings import Recording, Replay


def test_the_replay_answers_the_last_input_and_never_an_example():
    answers = {"my card": "short", "lost my card": "long", "an example": "shown"}
    example = f"Input: an example\nOutput: {'x' * 40}\n\nInput: "

    with Replay([{"text": text, "model": said} for text, said in answers.items()]) as llm:
        known, unknown = (
            httpx.post(f"{llm.url}/completions", json={"prompt": f"{example}{text}\nOutput:"})
            for text in ("lost my card", "not recorded")
        )

    assert known.json()["choices"][0]["text"] == "long"
    assert unknown.status_code == 400


def test_gaps_in_different_bins_do_not_cancel():
    assert calibration_error([0.5, 0.5, 1.0, 1.0], [1, 1, 1, 0]) == pytest.approx(0.5)
    assert calibration_error([0.5, 0.5, 1.0, 1.0], [1, 0, 1, 1]) == 0


def test_the_lead_is_over_the_better_rival():
    gain, low, high = lead([1, 1, 1, 0], [1, 0, 0, 0], [0, 1, 1, 0])

    assert low < gain == 25 < high


def test_another_recording_of_the_same_inputs_is_not_another_task():
    every = [Recording(name, [], [{"text": name[0]}]) for name in ("a1", "a2", "b1", "b2")]

    assert other_tasks_rows(every[0], every) == [{"text": "b"}]
