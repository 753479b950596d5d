"""`casebook rerun`: a job whose model is gone, again on another."""

from typing import Annotated

from app.cli import views
from app.cli.connection import Url, connect
from app.cli.follow import follow
from app.cli.job_file import Json
from app.cli.jobs import JobId
from app.cli.other_models import server_for
from app.cli.outcome import AsJson, conclude, conclude_backlog
from app.cli.output import Destination, Format, OutputFile
from app.cli.run import flag
from app.cli.scorer_process import scorer_for
from app.cli.terminal import note
from app.engine.scheduling.next_steps import refused_role
from casebook import Client, Job
from casebook.errors import Invalid
from casebook.schemas.cascade import CASCADE
from casebook.schemas.job import EvaluateSpec, PredictSpec
from casebook.schemas.llm import COMPARED, LlmSpec, Role


def rerun(
    job_id: JobId,
    model: Annotated[str | None, flag("NAME", "The new model, on the same server.")] = None,
    base_url: Annotated[str | None, flag("URL", "The model is on this server instead.")] = None,
    endpoint: Annotated[str | None, flag("NAME", "Or a model that the operator set up.")] = None,
    metric: Annotated[
        str | None, flag("FILE.py:FUNCTION", "The job's scorer, as in `run`.", "--metric")
    ] = None,
    output: OutputFile = None,
    format: Format = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Run a job whose model was retired or not found again, as a new job on another model.

    It has the same rows, settings and budget. The model's key is read from CASEBOOK_LLM_API_KEY.
    """
    if bool(model) == bool(endpoint):
        raise Invalid("invalid_field", "Name the new model with either --model or --endpoint.")
    with scorer_for(metric) as scorer, connect(url) as client:
        job = client.job(job_id)
        if (role := refused_role(job)) is None:
            message = f"No server has refused a model of {job.id}, which is {job.status}."
            raise Invalid("model_not_refused", f"{message} See `casebook show {job.id}`.")
        destination = Destination(output, format)
        destination.check_for(client, job)
        old = job.spec.llms[role]
        new = _replacement(old, model, base_url, endpoint)
        llms = {
            each: {"extra_body": llm.output_fields} | new
            for each, llm in job.spec.llms.items()
            if llm.is_same_model(old)
        }
        with client.draft(_request(client, job, llms), metric=scorer) as draft:
            planned = draft.estimate()
            note(views.estimate(planned))
            ended = follow(client, draft.run, planned.warnings)
        if job.spec.is_scored:
            conclude(ended, as_json, url=url)
        else:
            conclude_backlog(ended, as_json, destination, url)


def _replacement(
    old: LlmSpec, model: str | None, base_url: str | None, endpoint: str | None
) -> Json:
    if endpoint:
        # The null drops the name that the endpoint's model had before.
        return {"endpoint": endpoint, "model": None}
    return server_for(lambda: old, base_url) | {"model": model}


def _request(client: Client, job: Job, new: dict[Role, Json]) -> Json:
    """The request for the same job, with the `new` models."""
    spec = job.spec
    if isinstance(spec, PredictSpec):
        body = spec.model_dump(include={"name", "predict", "dataset", "budget"})
        return body | {"recipe": _recipe(client, spec, new), "target_llm": new["llm"]}
    if not isinstance(spec, EvaluateSpec):
        return {"continue_from": job.id, "name": job.name} | {str(r): llm for r, llm in new.items()}
    [stated, *_] = new.values()
    llms = {role: _restated(llm, stated) for role, llm in spec.llms.items()} | new
    body = spec.model_dump(include={"name", "evaluate", "holdout", "against", "budget"})
    return body | {
        "recipe": _recipe(client, spec, new),
        "task": None if spec.task.group_field else {"group_field": ""},
        "target_llm": llms["llm"],
        "judge_llm": llms.get("judge_llm"),
        "against_llm": llms.get("against_llm"),
        "compare": [llms[role] for role in COMPARED if role in llms],
    }


def _recipe(client: Client, spec: PredictSpec | EvaluateSpec, new: dict[Role, Json]) -> str | None:
    """The job's recipe, but a new model gets a cascade's prompt alone, as from an alias."""
    if spec.recipe == CASCADE and "llm" in new:
        return client.job(spec.recipe_from).result.recipe_by_id(CASCADE).id
    return spec.recipe


def _restated(llm: LlmSpec, new: Json) -> Json:
    """A model that stays. Its key cannot be read back, so on another server the job asks for it."""
    key = new.get("api_key") if llm.base_url == new.get("base_url") else None
    return llm.model_dump(mode="json", exclude_defaults=True) | {"api_key": key}
