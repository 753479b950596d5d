"""Jobs, estimates and prompts as text for people."""

import shlex
from collections.abc import Mapping, Sequence

from app.cli.result_views import view_for
from app.cli.terminal import one_line, table
from app.engine.scheduling.next_steps import next_steps
from app.evaluation.summary import counted, money
from casebook.schemas.job import Job
from casebook.schemas.llm import COMPARED, LlmSpec
from casebook.schemas.replies import Alias, Estimate, Prediction
from casebook.schemas.values import Notice
from casebook.steps import step_of, work_done

_SEARCH_ENDED = {
    "converged": "The search converged.",
    "budget": "The search used its share of the budget.",
    "exhausted": "The search ran out of subsets to try.",
}


def estimate(estimate: Estimate) -> str:
    spec = estimate.spec
    calls = {name: spend.calls for name, spend in estimate.phases.items()}
    compared = [llm for role, llm in spec.llms.items() if role in COMPARED and llm != spec.llm]
    lines = [
        ["Model", _model(spec.llm)],
        *(["Beside", name] for name in dict.fromkeys(map(_model, compared))),
        ["Task", view_for(spec).task()],
        ["Instruction", one_line(spec.task.instruction)],
        ["Rows", _counts(estimate.rows)],
        ["Calls", f"at most {estimate.calls:,}: {_counts(calls)}"],
        ["Tokens", f"about {estimate.prompt_tokens:,} in, {estimate.completion_tokens:,} out"],
    ]
    if estimate.cost:
        lines.append(["Cost", f"about {money(estimate.cost)}"])
    if likely := estimate.expected:
        cost = f", cost {money(likely.cost)}" if likely.cost else ""
        asked = counted(likely.calls, "call")
        lines.append(["Likely", f"{asked}{cost}: the classifier answers the rest"])
    return "\n".join([table(lines), *map(warning, estimate.warnings)])


def warning(notice: Notice) -> str:
    return f"Warning: {notice.message}"


def waiting(notice: Notice) -> str:
    return f"Waiting: {notice.message}"


def progress(job: Job) -> str:
    so_far = job.progress
    parts = [step_of(job)]
    if so_far.rows_to_embed:
        parts.append(f"{so_far.rows_embedded:,} of {so_far.rows_to_embed:,}")
    elif job.spec.makes_calls:
        done, total, unit = work_done(job)
        parts.append(f"{done:,} of {total:,} {unit}s")
    if job.waiting:
        parts.append("waiting")
    if so_far.best_score is not None:
        parts.append(f"the leader scores {so_far.best_score:.0%}")
    if so_far.seconds_left is not None:
        minutes, seconds = divmod(round(so_far.seconds_left), 60)
        parts.append(f"{minutes}:{seconds:02} left")
    return ", ".join(parts)


def state(job: Job, url: str | None = None, output_flags: str = "") -> str:
    """Says where the job stands, why, and what to do next. `url` is the command's `--url`."""
    spent = f"{counted(job.usage.calls, 'call')}, {job.usage.tokens:,} tokens"
    if job.usage.cost:
        spent += f", cost {money(job.usage.cost)}"
    lines = [f"Job {job.id}: {job.status} ({spent})."]
    if job.stop_reason:
        lines[0] += f" {_SEARCH_ENDED[job.stop_reason]}"
    if rows := job.progress.rows_to_answer:
        done, failed = job.progress.rows_done or 0, job.progress.rows_failed or 0
        errors = f", and {failed:,} got an error" if failed else ""
        lines.append(f"{done - failed:,} of {rows:,} rows are answered{errors}.")
        if job.status != "succeeded":
            lines.append(f"To read those: casebook output {job.id} -o FILE")
    if job.error and job.error.code != "paused_on_request":
        lines.append(job.error.message)
    if job.waiting:
        lines.append(waiting(job.waiting))
    if job.status == "paused":
        lines.append("Nothing that was paid for is lost.")
    lines += [f"{step.advice}:\n  {step.command}{output_flags}" for step in next_steps(job, url)]
    return "\n".join(lines)


def promotion(alias: Alias, before: Alias | None) -> str:
    """Says what an alias now stands for, and how to undo that."""
    recipe = f", with the recipe {alias.recipe}" if alias.recipe else ""
    lines = [f"{alias.name} now stands for {alias.job}{recipe}.", *map(warning, alias.warnings)]
    if before and (before.job, before.recipe) != (alias.job, alias.recipe):
        flags = ["--recipe", before.recipe] if before.recipe else []
        command = shlex.join(["casebook", "promote", before.name, before.job, *flags])
        lines.append(f"To roll back: {command}")
    return "\n".join(lines)


def predictions(inputs: Sequence[str], found: Sequence[Prediction]) -> str:
    rows = [
        [
            one_line(text),
            one_line(each.error.message if each.error else each.answer or "(none could be read)"),
            "" if each.confidence is None else f"{each.confidence:.0%}",
            "" if each.error else each.source,
        ]
        for text, each in zip(inputs, found, strict=True)
    ]
    return table([["INPUT", "ANSWER", "CONFIDENCE", "SOURCE"], *rows])


def jobs(listed: Sequence[Job]) -> str:
    rows = [
        [
            job.id,
            f"{job.created_at:%Y-%m-%d %H:%M}",
            job.status,
            f"{job.usage.calls}/{job.spec.budget.max_calls}" if job.spec.makes_calls else "0",
            _advice(job),
            _model(job.spec.llm),
            one_line(job.name or ""),
        ]
        for job in listed
    ]
    return table([["ID", "CREATED (UTC)", "STATUS", "CALLS", "ADVICE", "MODEL", "NAME"], *rows])


def _advice(job: Job) -> str:
    if job.advice is None:
        return "-"
    return f"{job.advice.outcome} ({100 * job.advice.gain:+.0f} on {job.advice.rival})"


def _counts(by_name: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in by_name.items() if count)


def _model(llm: LlmSpec) -> str:
    return one_line(f"{llm.model} ({llm.endpoint or llm.base_url})")
