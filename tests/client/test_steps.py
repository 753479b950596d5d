from typing import get_args

from casebook.schemas.job import Job, Phase
from casebook.steps import step_of


def test_every_phase_has_words_of_its_own(finished_job):
    job = Job.model_validate(finished_job).replace(status="running")
    steps = {phase: step_of(job.replace(phase=phase)) for phase in get_args(Phase)}

    assert len({*steps.values()}) == len(steps)
    assert steps["generator"] == "comparing prompts"
    assert step_of(job.replace(status="queued")) == "waiting for a worker"
