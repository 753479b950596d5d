"""A real job on a task's rows, and the test scores of what it serves. All over HTTP."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import httpx

from benchmarks.live_runs import Key, Run
from benchmarks.live_tasks import LiveTask
from tests.support.service import ok

SHOTS = 5


def plain_knn(task: LiveTask) -> dict:
    """The yardstick's job. Its validation rows are made up, so that the pool keeps every row."""
    label = task.rows[0]["label"]
    return {
        "search": {"generator": "knn-pool", "shots": SHOTS, "candidates": [list(range(SHOTS))]},
        "validation": [{"text": f"Placeholder {name}", "label": label} for name in ("one", "two")],
        "holdout": 0,
        "budget": {"max_calls": 20},
    }


def run_job(
    api: httpx.Client,
    llm: dict,
    task: LiveTask,
    key: Key,
    settings: dict,
    *,
    top: int = 0,
    named: Sequence[str] = (),
    stop_early: bool = False,
) -> Iterator[Run]:
    """The run, and then again with each further recipe: the `top` few, and those `named`.

    `stop_early` cancels the job once it has chosen its recipe, which its holdout cannot change.
    """
    body = {"dataset": task.rows, "task": task.spec, "llm": llm, **settings}
    job = ok(api.post("/v1/jobs", json=body))
    path = f"/v1/jobs/{job['id']}"
    while job["status"] in ("queued", "running"):
        job = ok(api.get(path, params={"wait": 2 if stop_early else 60}))
        if stop_early and (job["status"], job["phase"]) == ("running", "holdout"):
            api.post(f"{path}/cancel")
    if job["status"] not in ("succeeded", "cancelled"):
        raise RuntimeError(f"The job on {task.name} is {job['status']}: {job['error']}")
    result = ok(api.get(f"{path}/result"))

    details = {"settings": settings, "job": job, "result": result}
    run = Run(key, _scores(api, path, task), job["usage"]["calls"], details=details)
    yield run
    for recipe in recipes_to_score(run, top, named):
        scores = _scores(api, path, task, recipe=recipe)
        run = replace(run, entrants=run.entrants | {recipe: scores})
        yield run


def recipes_to_score(run: Run, top: int, named: Sequence[str]) -> list[str]:
    recipes = run.details.get("result", {}).get("recipes") or []
    return [
        recipe["id"]
        for place, recipe in enumerate(recipes)
        if place < top or recipe["id"] in named or recipe["generator"] in named
    ]


def _scores(api: httpx.Client, path: str, task: LiveTask, **choice: str) -> list[float]:
    body = {"inputs": [{"text": row["text"]} for row in task.test], **choice}
    predictions = ok(api.post(f"{path}/predictions", json=body, timeout=None))["predictions"]
    # A failed call is not a wrong answer.
    if failed := [each["error"] for each in predictions if each["reply"] is None]:
        raise RuntimeError(f"{len(failed)} test rows of {task.name} got no reply: {failed[0]}")
    pairs = zip(predictions, task.test, strict=True)
    return [task.score(each["answer"], row["label"]) for each, row in pairs]
