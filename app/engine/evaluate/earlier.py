"""The finished jobs that an evaluation scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from app.datasets.values import listed
from app.engine.submission.draft import Submitter
from app.engine.submission.estimates import Estimator
from app.engine.submission.sources import Source
from app.evaluation.advice import held_out_score
from app.evaluation.intervals import Measured
from app.planning.plan import PoolPlan
from app.store.jobs import JobInputs
from casebook.answering.answerers import by_classifier, recipe_in_force
from casebook.errors import Invalid
from casebook.prompting.recipe import Recipe
from casebook.prompting.text import fold
from casebook.schemas.cascade import CASCADE, CLASSIFIER
from casebook.schemas.job import JobSpec, Spend, Status
from casebook.schemas.llm import LlmSpec
from casebook.schemas.requests import EvaluateRequest
from casebook.schemas.result import Result
from casebook.schemas.values import Row


@dataclass(frozen=True)
class EarlierJob:
    id: str
    spec: JobSpec
    """With its secrets."""
    inputs: JobInputs
    result: Result
    """Its recipe is the prompt that is to be scored, if one is. It has no scores."""
    requested: str | None
    """The recipe that the request named, which may be `cascade` or `classifier`."""
    default: str | None
    """The same for the alias."""
    score: Measured | None
    """The scored recipe's, on the job's own holdout."""
    cascade_score: Measured | None
    dataset: Source
    status: Status

    @classmethod
    def open(
        cls,
        by: Submitter,
        request: EvaluateRequest,
        name: str,
        param: str,
        recipe_id: str | None = None,
    ) -> Self:
        """`name` is a job's id or an alias, which the request gave as `param`.

        `recipe_id` takes the place of the alias's recipe.
        """
        opened = by.open_job(name, param)
        job, inputs, found = opened.job, opened.inputs, opened.result
        named = recipe_id or opened.recipe_id
        result = found.replace(holdout=None, models=[])
        if named == CLASSIFIER:
            by_classifier(job.spec.task)
        else:
            result = result.replace(recipe=found.recipe_by_id(named))
        spec = by.unsealed(job.spec, inputs.secrets, request.llms)
        if request.task and request.task.group_field == "":
            spec = spec.replace(task=spec.task.replace(group_field=""))
        dataset = by.source("dataset", inputs.plan.pool.dataset)
        return cls(
            job.id,
            spec,
            inputs,
            result,
            requested=recipe_id,
            default=opened.recipe_id,
            score=held_out_score(found, CLASSIFIER if named == CLASSIFIER else result.recipe.id),
            cascade_score=held_out_score(found, CASCADE),
            dataset=dataset,
            status=job.status,
        )

    @property
    def is_classifier(self) -> bool:
        return (self.requested or self.default) == CLASSIFIER

    def named_for(self, llm: LlmSpec) -> str | None:
        """The recipe that the request or the alias names for this model."""
        is_own = llm.is_same_model(self.spec.target)
        return recipe_in_force(self.result, self.requested, self.default, is_own_model=is_own)

    @property
    def scored_id(self) -> str:
        """The id of the prompt that is scored, or else `classifier`."""
        return CLASSIFIER if self.is_classifier else self.result.recipe.id

    @property
    def recipe(self) -> Recipe:
        return self.inputs.plan.pool.recipe(self.result.recipe)

    @property
    def served(self) -> PoolPlan:
        """The pool that it serves, which no more rows will join."""
        return self.inputs.plan.pool.served(self.status).replace(joining=[])

    @property
    def pool(self) -> list[int]:
        return self.served.rows(len(self.dataset.rows))

    def trial(
        self, llm: LlmSpec, judge: LlmSpec | None, queries: Sequence[Row], recipe_id: str
    ) -> Spend:
        """The estimated spend on scoring one of its recipes on a row like the `queries`."""
        if recipe_id == CLASSIFIER:
            return Spend()
        task = self.spec.task
        recipe = self.inputs.plan.pool.recipe(self.result.recipe_by_id(recipe_id))
        estimator = Estimator(
            task, self.dataset.rows, self.pool, queries, self.inputs.plan.pool.seed
        )
        tokens = estimator.prompt_tokens(recipe.picker.shots, recipe.picker.subsets, recipe.wording)
        return estimator.call(llm, tokens) * task.samples + estimator.grade({"llm": judge or llm})


def check_same_task(ours: EarlierJob, theirs: EarlierJob) -> None:
    """Refuses jobs whose scores cannot be compared. Wordings and a few labels may differ."""
    one, other = ours.spec.task, theirs.spec.task
    differing = [
        name
        for name in ("input_fields", "answer_field", "metric", "conversation", "any_answer")
        if _plain(getattr(one, name)) != _plain(getattr(other, name))
    ]
    shared = {*map(fold, one.labels)} & {*map(fold, other.labels)}
    if 2 * len(shared) < min(len(one.labels), len(other.labels)):
        differing.append("labels")
    if differing:
        first, second = (getattr(task, differing[0]) for task in (one, other))
        raise Invalid(
            "different_tasks",
            f"The two jobs have different tasks, so their scores cannot be compared: "
            f"`task.{differing[0]}` is {_shown(first)} in {ours.id}, and {_shown(second)} in "
            f"{theirs.id}.",
            "against",
        )


def _plain(value: object) -> object:
    return sorted(map(fold, value)) if isinstance(value, list) else fold(str(value))


def _shown(value: object) -> str:
    return listed(value, most=5) if isinstance(value, list) else repr(value)
