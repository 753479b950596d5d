"""How long a job's prompts are and what its calls cost, from a sample of its prompts."""

from collections.abc import Mapping, Sequence
from math import ceil
from statistics import fmean

import numpy as np

from app.scoring.judge import judge_prompt
from app.scoring.working import with_working
from casebook.errors import Invalid
from casebook.prompting.fields import answer_text
from casebook.prompting.lookup import as_text, field_value
from casebook.prompting.own_prompt import own_prompt
from casebook.prompting.render import render
from casebook.schemas.job import JobSpec
from casebook.schemas.llm import LlmSpec, Role
from casebook.schemas.plan import Rates, Spend
from casebook.schemas.prompt import Prompt, estimate_tokens
from casebook.schemas.recipe import SEARCHED, OwnPrompt, Recipe
from casebook.schemas.spec import SearchSpec
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_SAMPLE = 64
_GRADE_TOKENS = 2
_WORKING_TOKENS = 150
"""A guess at the length of working that is still to be written."""


def sample_prompts(
    task: Task, search: SearchSpec, rows: Sequence[Row], pool: Sequence[int], queries: Sequence[Row]
) -> list[Prompt]:
    rng = np.random.default_rng(search.seed)
    prompts, listed = [], search.candidates or []
    # A list of shots may allow longer prompts than any candidate's.
    are_longest = search.most_shots <= max(map(len, listed), default=-1)
    for number, query in enumerate(queries[:_SAMPLE]):
        if are_longest:
            subset = listed[number % len(listed)]
        else:
            drawn = rng.choice(len(pool), min(search.most_shots, len(pool)), replace=False)
            subset = [pool[position] for position in drawn]
        shown = {row: rows[row] for row in subset}
        if task.rationales:
            shown = with_working(task, shown, dict.fromkeys(subset, "(the teacher's working)"))
        prompts.append(render(task, list(shown.values()), query))
    return prompts


def estimate_rates(
    task: Task,
    search: SearchSpec,
    llms: Mapping[Role, LlmSpec],
    rows: Sequence[Row],
    usable: Sequence[int],
    baselines_paid: bool = False,
) -> Rates:
    """Replies are taken to be as long as the dataset's own answers."""
    queries = _queries(rows, usable)
    few_shot = fmean(
        prompt.tokens for prompt in sample_prompts(task, search, rows, usable, queries)
    )
    zero_shot = fmean(render(task, [], query).tokens for query in queries)
    reply = _reply_tokens(task, queries)
    few_shot += search.most_shots * _WORKING_TOKENS * bool(task.rationales)
    longest = max(map(estimate_tokens, [task.instruction, *search.instructions]))
    few_shot += longest - estimate_tokens(task.instruction)
    current = few_shot
    if own := search.own_prompt:
        current = fmean(own_prompt(task, own, query).tokens for query in queries)
    grading = _grading(task, llms, queries)

    def pair(llm: LlmSpec, prompt_tokens: float) -> Spend:
        return _call(llm, prompt_tokens, reply) * task.samples + grading

    target = llms.get("target_llm", llms["llm"])
    raced = max(few_shot, current) if search.generator == "auto" else few_shot
    chosen = pair(target, raced)
    # Random examples and KNN cost as much as any few-shot prompt.
    baselines = pair(target, few_shot) * 2 + pair(target, zero_shot)
    baselines += pair(target, current) * bool(search.current)
    teacher = llms.get("teacher_llm", llms["llm"])
    return Rates(
        pair=pair(llms["llm"], raced),
        holdout_row=chosen if baselines_paid else chosen + baselines,
        taught_row=(_call(teacher, zero_shot, reply) + grading) * bool(task.rationales),
    )


def recipe_prompts(
    spec: JobSpec, recipe: Recipe, rows: Sequence[Row], pool: Sequence[int], queries: Sequence[Row]
) -> list[Prompt]:
    """Like the recipe's own. Where it retrieves, they show exemplars at random."""
    task, words = spec.task, spec.search.wordings.get(recipe.wording, spec.task.instruction)
    if isinstance(words, OwnPrompt):
        return [own_prompt(task, words, query) for query in queries[:_SAMPLE]]
    search = spec.search.model_copy(update={"shots": recipe.shots, "candidates": recipe.subsets})
    return sample_prompts(
        task.model_copy(update={"instruction": words}), search, rows, pool, queries
    )


def recipe_rate(
    spec: JobSpec, recipe: Recipe, rows: Sequence[Row], pool: Sequence[int], queries: Sequence[Row]
) -> Spend:
    """Scoring the recipe on one row, with the job's target model."""
    task, queries = spec.task, _queries(queries, range(len(queries)))
    read = fmean(prompt.tokens for prompt in recipe_prompts(spec, recipe, rows, pool, queries))
    read += recipe.shots * _WORKING_TOKENS * bool(task.rationales)
    call = _call(spec.target, read, _reply_tokens(task, queries))
    return call * task.samples + _grading(task, spec.llms, queries)


def check_length(
    task: Task, search: SearchSpec, fewest_shots: int, rows: Sequence[Row], usable: Sequence[int]
) -> None:
    """Refuse a `max_prompt_tokens` that even the shortest recipe would pass."""
    if search.max_prompt_tokens is None:
        return
    subsets = search.candidates if fewest_shots else None
    fewest = search.model_copy(update={"shots": fewest_shots, "candidates": subsets})
    prompts = sample_prompts(task, fewest, rows, usable, _queries(rows, usable))
    # A search can keep to the shorter subsets. Retrieval takes the rows as they come.
    can_choose = fewest_shots and search.generator in SEARCHED
    tokens = (min if can_choose else fmean)([prompt.tokens for prompt in prompts])
    if tokens > search.max_prompt_tokens:
        fix = "allow fewer shots" if fewest_shots else "shorten the instruction or the inputs"
        raise Invalid(
            "no_recipe_fits",
            f"`search.max_prompt_tokens` is {search.max_prompt_tokens:,}, but prompts with "
            f"{fewest_shots} examples have about {ceil(tokens):,} tokens. Raise it, or {fix}.",
            "search.max_prompt_tokens",
        )


def _reply_tokens(task: Task, queries: Sequence[Row]) -> float:
    shown = (as_text(field_value(q, task.rationale_field)) + answer_text(task, q) for q in queries)
    return 1 + fmean(map(estimate_tokens, shown)) + _WORKING_TOKENS * bool(task.rationales)


def _grading(task: Task, llms: Mapping[Role, LlmSpec], queries: Sequence[Row]) -> Spend:
    if task.metric != "judge":
        return Spend()
    read = fmean(judge_prompt(task, row, answer_text(task, row)).tokens for row in queries)
    return _call(llms.get("judge_llm", llms["llm"]), read, _GRADE_TOKENS)


def _queries(rows: Sequence[Row], usable: Sequence[int]) -> list[Row]:
    return [rows[row] for row in usable[:: len(usable) // _SAMPLE + 1]]


def _call(llm: LlmSpec, prompt_tokens: float, completion_tokens: float) -> Spend:
    read, written = round(prompt_tokens), round(completion_tokens)
    return Spend(
        calls=1, prompt_tokens=read, completion_tokens=written, cost=llm.cost(read, written)
    )
