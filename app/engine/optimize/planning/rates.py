"""Estimates what each unit of an optimization's work costs."""

from collections.abc import Mapping
from math import ceil
from statistics import fmean

from app.engine.submission.estimates import Estimator
from app.planning.budget import Rates
from app.planning.plan import RacePlan
from casebook.errors import Invalid
from casebook.prompting.wordings import OwnMessages
from casebook.schemas.job import Spend
from casebook.schemas.llm import LlmSpec, Role
from casebook.schemas.prompt import estimate_tokens
from casebook.schemas.spec import SearchSpec


def estimate_rates(
    estimator: Estimator,
    search: SearchSpec,
    llms: Mapping[Role, LlmSpec],
    baselines_paid: bool = False,
) -> Rates:
    task, grade = estimator.task, estimator.grade(llms)
    zero_shot = estimator.prompt_tokens(0)
    few_shot = estimator.prompt_tokens(search.most_shots, search.candidates or ())
    longest = max(map(estimate_tokens, [task.instruction, *search.instructions]))
    few_shot += longest - estimate_tokens(task.instruction)
    current = few_shot
    if search.own_prompt:
        current = estimator.prompt_tokens(0, wording=OwnMessages(prompt=search.own_prompt))
    raced = max(few_shot, current) if search.generator == "auto" else few_shot

    def trial(llm: LlmSpec, prompt_tokens: float) -> Spend:
        return estimator.call(llm, prompt_tokens) * task.samples + grade

    target, teacher = (llms.get(role, llms["llm"]) for role in ("target_llm", "teacher_llm"))
    holdout_row = trial(target, raced)
    if not baselines_paid:
        # Random examples and KNN cost as much as any few-shot prompt.
        holdout_row += trial(target, few_shot) * 2 + trial(target, zero_shot)
        holdout_row += trial(target, current) if search.current else Spend()
    return Rates(
        trial=trial(llms["llm"], raced),
        holdout_row=holdout_row,
        target_trial=trial(target, raced),
        taught_row=estimator.call(teacher, zero_shot) + grade if task.rationales else Spend(),
    )


def check_length(estimator: Estimator, search: SearchSpec, race: RacePlan) -> None:
    """Refuses a `max_prompt_tokens` that even the shortest recipe would pass."""
    if search.max_prompt_tokens is None:
        return
    shots = race.shot_counts[0]
    prompts = estimator.prompts(shots, (search.candidates or ()) if shots else ())
    # A search can keep to the shorter subsets. Retrieval takes the rows as they come.
    can_choose = shots and all(picker.needs_search for picker in race.pickers)
    tokens = (min if can_choose else fmean)([prompt.tokens for prompt in prompts])
    if tokens > search.max_prompt_tokens:
        fix = "allow fewer shots" if shots else "shorten the instruction or the inputs"
        raise Invalid(
            "no_recipe_fits",
            f"`search.max_prompt_tokens` is {search.max_prompt_tokens:,}, but prompts with "
            f"{shots} examples have about {ceil(tokens):,} tokens. Raise it, or {fix}.",
            "search.max_prompt_tokens",
        )
