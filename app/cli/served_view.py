"""What a job sends to the model, and the commands that use it, as text for people."""

import shlex
from textwrap import indent

from app.cli.terminal import one_line, table
from app.evaluation.advised import advised_recipe, default_recipe
from app.evaluation.summary import rival_names
from app.evaluation.ways import way_of
from casebook import Job
from casebook.errors import Conflict
from casebook.prompting.lookup import as_text, field_value, has_field
from casebook.prompting.tool_turns import said_in
from casebook.schemas.job import JobSpec
from casebook.schemas.replies import ServedPrompt
from casebook.schemas.result import Result
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_LINES_SHOWN = 48


def prompt(spec: JobSpec, prompt: ServedPrompt) -> str:
    if spec.served_task.format == "text":
        return prompt.text
    return "\n".join(f"{turn['role']}: {said_in(turn)}" for turn in prompt.messages)


def of_alias(job: Job, result: Result, alias: str, recipe_id: str) -> str:
    """What an alias serves that names a recipe of its own."""
    way = way_of(job, result, recipe_id)
    scored = f"It scored {way.score}." if way.score else "This job did not score it."
    sections = [
        f"{alias} serves the recipe `{way.id}`. {way.description} {scored}",
        what_is_sent(job, result, way.id) if way.prompt else "",
        f"For the job's own choice and its advice: casebook show {job.id}",
    ]
    return "\n\n".join(filter(None, sections))


def what_is_sent(job: Job, result: Result, recipe_id: str | None = None) -> str:
    """The top subset if that is what is served, and otherwise a prompt for a held-out input."""
    recipe = result.recipe_by_id(recipe_id or default_recipe(result))
    if recipe.generator == "best" and result.subsets and recipe.subsets == [result.subsets[0].rows]:
        best = result.subsets[0]
        heading = "The chosen examples" if job.status == "succeeded" else "The best examples so far"
        examples = [
            _example(job.spec.task, number, row)
            for number, row in zip(best.rows, best.exemplars, strict=True)
        ]
        return f"{heading}:\n\n" + "\n".join(examples)
    try:
        sample = prompt(job.spec, job.sample_prompt(recipe=recipe.id))
    except Conflict:
        return ""
    return f"The prompt for a held-out input:\n\n{indent(_shortened(sample), '  ')}"


def how_to_use(job: Job, result: Result, url: str | None) -> str:
    """Offers commands for the recipe that the advice recommends. `url` is the command's `--url`."""
    advised = advised_recipe(result)
    if advised is None:
        assert result.holdout and result.holdout.advice
        rival = rival_names(job.spec)[result.holdout.advice.rival]
        return f"Do not use this job: {rival} did better, and the job cannot serve that."
    is_implied = advised == result.recipe.id == default_recipe(result)
    flags = [] if is_implied else ["--recipe", advised]
    flags += ["--url", url] if url else []
    uses = {
        "Answer a file": ["predict", job.id, "inputs.csv", "-o", "answers.csv"],
        "Serve it by a name": ["promote", "my-alias", job.id],
        "Save it for Prompter": ["export", job.id, "-o", f"{job.id}.casebook"],
    }
    rows = [[use, shlex.join(["casebook", *words, *flags])] for use, words in uses.items()]
    return f"Use it, with the recipe `{advised}`:\n\n{indent(table(rows), '  ')}"


def _example(task: Task, number: int, row: Row) -> str:
    shown = [*task.input_fields, task.rationale_field, task.answer_field]
    names = [name for name in shown if name and has_field(row, name)]
    lines = "\n".join(
        f"{one_line(name)}: {one_line(as_text(field_value(row, name)))}" for name in names
    )
    return f"  Row {number}\n{indent(lines, '    ')}"


def _shortened(text: str) -> str:
    lines, half = [one_line(line) for line in text.splitlines()], _LINES_SHOWN // 2
    if len(lines) > _LINES_SHOWN + 1:
        lines[half:-half] = [f"… {len(lines) - _LINES_SHOWN:,} more lines …"]
    return "\n".join(lines)
