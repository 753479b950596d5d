"""The API's replies as text for people."""

from collections.abc import Sequence
from textwrap import indent

from app.cli.terminal import table
from app.engine.scheduling.next_steps import resume_command
from app.evaluation.summary import BASELINE_NAMES, rival_names
from casebook._transport import Json
from casebook.prompting.lookup import as_text, field_value, has_field
from casebook.prompting.tool_turns import said_in
from casebook.schemas.job import JobSpec

_VALUE_WIDTH = 160
_RECIPES_SHOWN = 8
_SUSPECTS_SHOWN = 30
_SEARCH_ENDED = {
    "converged": "The search converged.",
    "budget": "The search used its share of the budget.",
    "exhausted": "The search ran out of subsets to try.",
}


def estimate(estimate: Json) -> str:
    spec, task = estimate["spec"], estimate["spec"]["task"]
    rows = ", ".join(
        f"{count:,} {name}"
        for name, count in estimate["rows"].items()
        if count or not spec.get("evaluate")
    )
    phases = ", ".join(
        f"{spend['calls']:,} {name}"
        for name, spend in estimate["phases"].items()
        if spend["calls"] or not spec.get("evaluate")
    )
    tokens = f"about {estimate['prompt_tokens']:,} in, {estimate['completion_tokens']:,} out"
    labels = f", {len(task['labels'])} labels" if task["labels"] else ""
    fields = f"{', '.join(task['input_fields'])} -> {task['answer_field']}"
    shots = spec["search"]["shots"]
    lines = [
        ["Model", _model(spec)],
        ["Task", f"{fields} ({task['metric']}{labels}), {shots} shots"],
        ["Instruction", _short(task["instruction"])],
        ["Rows", rows],
        ["Calls", f"at most {estimate['calls']:,}: {phases}"],
        ["Tokens", tokens],
    ]
    if estimate["cost"] is not None:
        lines.append(["Cost", f"about {_money(estimate['cost'])}"])
    return "\n".join([table(lines), *map(warning, estimate["warnings"])])


def warning(notice: Json) -> str:
    return f"Warning: {notice['message']}"


def waiting(notice: Json) -> str:
    return f"Waiting: {notice['message']}"


def progress(job: Json) -> str:
    so_far = job["progress"]
    parts = [
        "queued" if job["status"] == "queued" else job["phase"],
        f"{job['usage']['calls']:,} of {job['spec']['budget']['max_calls']:,} calls",
    ]
    if so_far.get("rows_to_embed"):
        parts[1] = f"{so_far['rows_embedded']:,} of {so_far['rows_to_embed']:,} rows embedded"
    if job.get("waiting"):
        parts.append("waiting")
    if so_far["best_score"] is not None:
        parts.append(f"best {so_far['best_score']:.0%}")
    if so_far["seconds_left"] is not None:
        minutes, seconds = divmod(round(so_far["seconds_left"]), 60)
        parts.append(f"{minutes}:{seconds:02} left")
    return ", ".join(parts)


def state(job: Json) -> str:
    """Where the job stands, why, and what to do next."""
    usage, status, error = job["usage"], job["status"], job["error"]
    spent = (
        f"{usage['calls']:,} calls, {usage['prompt_tokens'] + usage['completion_tokens']:,} tokens"
    )
    if usage["cost"]:
        spent += f", cost {_money(usage['cost'])}"
    lines = [f"Job {job['id']}: {status} ({spent}). {_SEARCH_ENDED.get(job['stop_reason'], '')}"]
    if error and error["code"] != "paused_on_request":
        lines.append(error["message"])
    if job.get("waiting"):
        lines.append(waiting(job["waiting"]))
    if status == "paused":
        fix = resume_command(job["id"], error["code"], job["spec"])
        lines.append(f"Nothing that was paid for is lost. To go on: {fix}")
    return "\n".join(map(str.rstrip, lines))


def result(job: Json) -> str:
    found, task = job["result"], job["spec"]["task"]
    if job["spec"].get("evaluate"):
        scores = (
            _holdout(found["holdout"], job["spec"]) if found["holdout"] else "No row is scored."
        )
        return "\n\n".join(filter(None, [scores, _fields(found)]))
    best, recipe = found["subsets"][0], found["recipe"]
    heading = "The chosen examples" if job["status"] == "succeeded" else "The best examples so far"
    if (generator := recipe["generator"]) == "zero-shot":
        heading = "No examples are served. The best fixed ones"
    elif generator == "current":
        heading = "The best fixed examples of the dataset"
    elif generator != "best":
        heading = f"The generator `{generator}` picks examples for each input. The best fixed ones"
    exemplars = [
        _exemplar(task, row, exemplar)
        for row, exemplar in zip(best["rows"], best["exemplars"], strict=True)
    ]
    served = f"Each input is shown {recipe['description']} (recipe `{recipe['id']}`)."
    if number := recipe.get("wording", "").partition("instruction-")[2]:
        served += f" That is: {_short(job['spec']['search']['instructions'][int(number) - 1])}"
    parts = [_verdict(found, job["spec"]), _fields(found), served, _race(found), f"{heading}:"]
    parts += ["\n".join(exemplars), _suspects(found)]
    return "\n\n".join(filter(None, parts))


def prompt(spec: Json, prompt: Json) -> str:
    if JobSpec.model_validate(spec, extra="ignore").served_task.format == "text":
        return str(prompt["text"])
    return "\n".join(f"{turn['role']}: {said_in(turn)}" for turn in prompt["messages"])


def jobs(listed: Sequence[Json]) -> str:
    rows = [
        [
            job["id"],
            job["created_at"][:16].replace("T", " "),
            job["status"],
            f"{job['usage']['calls']}/{job['spec']['budget']['max_calls']}",
            _advice(job),
            _model(job["spec"]),
            _short(job.get("name") or ""),
        ]
        for job in listed
    ]
    return table([["ID", "CREATED (UTC)", "STATUS", "CALLS", "ADVICE", "MODEL", "NAME"], *rows])


def _exemplar(task: Json, row: int, exemplar: Json) -> str:
    shown = [*task["input_fields"], task["rationale_field"], task["answer_field"]]
    names = [name for name in shown if name and has_field(exemplar, name)]
    lines = "\n".join(
        f"{_short(name)}: {_short(as_text(field_value(exemplar, name)))}" for name in names
    )
    return f"  Row {row}\n{indent(lines, '    ')}"


def _advice(job: Json) -> str:
    if (advice := job.get("advice")) is None:
        return "-"
    return f"{advice['outcome']} ({100 * advice['gain']:+.0f} on {advice['rival']})"


def _verdict(found: Json, spec: Json) -> str:
    holdout, recipe, best = found["holdout"], found["recipe"], found["subsets"][0]
    if holdout is None:
        scored = best if recipe["generator"] == "best" and recipe["score"] is None else recipe
        if scored["score"] is None:
            return "There is no verdict."
        return (
            f"There is no verdict. The prompt scored {scored['score']:.0%} on the "
            f"{scored['scored_on']} rows that it was chosen on, so that is likely too high."
        )
    return _holdout(holdout, spec)


def _holdout(holdout: Json, spec: Json) -> str:
    selected = holdout["selected"]
    rows = [
        ["Held out", "Score", "Tokens", "Our gain, in points (95% interval)"],
        ["the chosen prompt", f"{selected['score']:.0%}", _tokens(selected), ""],
    ]
    for key, name in rival_names(spec.get("against"), BASELINE_NAMES).items():
        if baseline := holdout["baselines"].get(key):
            gain, low, high = (100 * x for x in (baseline["gain"], *baseline["interval"]))
            gained = f"{gain:+.0f} ({low:+.1f} to {high:+.1f})"
            rows.append([name, f"{baseline['score']:.0%}", _tokens(baseline), gained])
    if classifier := holdout["classifier"]:
        rows.append(["a classifier, with no model", f"{classifier['score']:.0%}", "0", ""])
    return f"{holdout['summary']}\n\n{indent(table(rows), '  ')}"


def _race(found: Json) -> str:
    rows = [
        [each["id"], f"{each['score']:.0%}", str(each["scored_on"]), _tokens(each)]
        for each in found["recipes"]
        if each["score"] is not None
    ]
    heading = ["In the race", "Score", "Rows", "Tokens"]
    return indent(table([heading, *rows[:_RECIPES_SHOWN]]), "  ") if rows else ""


def _fields(found: Json) -> str:
    scores = found["holdout"]["selected"].get("fields", {}) if found["holdout"] else {}
    rows = [
        [_short(name), f"{scores[name]:.0%}"] for name in sorted(scores, key=lambda n: scores[n])
    ]
    return indent(table([["Field", "Score"], *rows]), "  ") if rows else ""


def _suspects(found: Json) -> str:
    if not (rows := found.get("suspect_rows")):
        return ""
    listed = ",".join(map(str, rows[:_SUSPECTS_SHOWN]))
    more = f", and {len(rows) - _SUSPECTS_SHOWN:,} more" * (len(rows) > _SUSPECTS_SHOWN)
    return f"Rows whose label may be wrong, for --exclude: {listed}{more}."


def _tokens(prompt: Json) -> str:
    return "" if prompt["prompt_tokens"] is None else f"{prompt['prompt_tokens']:,.0f}"


def _model(spec: Json) -> str:
    llm = spec["llm"]
    return _short(f"{llm['model']} ({llm['endpoint'] or llm['base_url']})")


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 0.1 else f"{amount:.4f}"


def _short(text: str) -> str:
    """One line. The end is kept too, since that is where a worked solution has its answer."""
    line, half = " ".join(text.split()), _VALUE_WIDTH // 2
    return line if len(line) <= _VALUE_WIDTH else f"{line[:half]} … {line[-half:]}"
