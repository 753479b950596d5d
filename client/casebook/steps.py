"""What a running job is doing, in the words that the command, the pages and the client show."""

from casebook.schemas.job import Job, Phase

_STEPS: dict[Phase, str] = {
    "prepare": "getting ready",
    "search": "searching for examples",
    "generator": "comparing prompts",
    "holdout": "scoring on held-out rows",
    "backlog": "answering rows",
    "done": "finishing",
}


def step_of(job: Job) -> str:
    """Completes the sentence "The job is …", while it is queued or running."""
    if job.status == "queued":
        return "waiting for a worker"
    if job.progress.rows_to_embed:
        return "embedding rows"
    if job.phase == "prepare" and job.kind == "optimize" and job.spec.task.rationales:
        return "writing the examples' working"
    return _STEPS[job.phase]


def work_done(job: Job) -> tuple[int, int, str]:
    """How far a job is: a count, the count at its end, and what is counted."""
    progress = job.progress
    if progress.rows_to_answer:
        return progress.rows_done or 0, progress.rows_to_answer, "row"
    return job.usage.calls, job.spec.budget.max_calls, "call"
