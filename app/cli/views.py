"""The API's replies as text for people."""

from collections.abc import Sequence
from textwrap import indent

from app.cli.client import Json
from app.cli.model_keys import OWN_KEY
from app.cli.terminal import table
from app.evaluation.verdict import BASELINE_NAMES
from app.models.language_model import Fault
from app.prompting.fields import as_text, find_field

_VALUE_WIDTH = 160
_SEARCH_ENDED = {
    "converged": "The search converged.",
    "budget": "The search used its share of the budget.",
    "exhausted": "The search ran out of subsets to try.",
}


def estimate(estimate: Json) -> str:
    spec, task = estimate["spec"], estimate["spec"]["task"]
    rows = ", ".join(f"{count:,} {name}" for name, count in estimate["rows"].items())
    phases = ", ".join(f"{spend['calls']:,} {name}" for name, spend in estimate["phases"].items())
    tokens = f"about {estimate['prompt_tokens']:,} in, {estimate['completion_tokens']:,} out"
    labels = f", {len(task['labels'])} labels" if task["labels"] else ""
    fields = f"{', '.join(task['input_fields'])} -> {task['answer_field']}"
    lines = [
        ["Model", _model(spec)],
        ["Task", f"{fields} ({task['metric']}{labels}), {spec['search']['shots']} shots"],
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


def progress(job: Json) -> str:
    so_far = job["progress"]
    parts = [
        "queued" if job["status"] == "queued" else job["phase"],
        f"{job['usage']['calls']:,} of {job['spec']['budget']['max_calls']:,} calls",
    ]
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
    if status == "paused":
        cure = f"casebook resume {job['id']}"
        if error["code"] == Fault.KEY and job["spec"]["llm"]["base_url"]:
            cure = f"{OWN_KEY}=... {cure} --new-key"
        lines.append(f"Nothing that was paid for is lost. To go on: {cure}")
    return "\n".join(map(str.rstrip, lines))


def result(job: Json) -> str:
    found, task = job["result"], job["spec"]["task"]
    best, generator = found["subsets"][0], found["generator"]
    heading = "The chosen examples" if job["status"] == "succeeded" else "The best examples so far"
    if generator != "best":
        heading = f"The generator `{generator}` picks examples for each input. The best fixed ones"
    exemplars = [
        _exemplar(task, row, exemplar)
        for row, exemplar in zip(best["rows"], best["exemplars"], strict=True)
    ]
    return "\n\n".join([f"{heading}:", "\n".join(exemplars), _verdict(found)])


def prompt(spec: Json, prompt: Json) -> str:
    if spec["task"]["format"] == "text" or (spec["target_llm"] or spec["llm"])["api"] != "chat":
        return str(prompt["text"])
    return "\n".join(f"{turn['role']}: {turn['content']}" for turn in prompt["messages"])


def jobs(listed: Sequence[Json]) -> str:
    rows = [
        [
            job["id"],
            job["created_at"][:16].replace("T", " "),
            job["status"],
            f"{job['usage']['calls']}/{job['spec']['budget']['max_calls']}",
            _model(job["spec"]),
        ]
        for job in listed
    ]
    return table([["ID", "CREATED (UTC)", "STATUS", "CALLS", "MODEL"], *rows])


def _exemplar(task: Json, row: int, exemplar: Json) -> str:
    shown = [*task["input_fields"], task["rationale_field"], task["answer_field"]]
    names = [name for wanted in shown if wanted and (name := find_field(exemplar, wanted))]
    lines = "\n".join(f"{_short(name)}: {_short(as_text(exemplar[name]))}" for name in names)
    return f"  Row {row}\n{indent(lines, '    ')}"


def _verdict(found: Json) -> str:
    holdout, best = found["holdout"], found["subsets"][0]
    if holdout is None:
        return (
            f"There is no verdict. They scored {best['score']:.0%} on the {best['scored_on']} "
            "rows that they were chosen on, which flatters them."
        )
    rows = [
        ["Held out", "Score", "Our gain, in points (95% interval)"],
        ["the chosen prompt", f"{holdout['selected']['score']:.0%}", ""],
    ]
    for key, name in BASELINE_NAMES.items():
        if baseline := holdout["baselines"].get(key):
            gain, low, high = (100 * x for x in (baseline["gain"], *baseline["interval"]))
            rows.append(
                [name, f"{baseline['score']:.0%}", f"{gain:+.0f} ({low:+.1f} to {high:+.1f})"]
            )
    return f"{indent(table(rows), '  ')}\n\n{holdout['summary']}"


def _model(spec: Json) -> str:
    llm = spec["llm"]
    return _short(f"{llm['model']} ({llm['endpoint'] or llm['base_url']})")


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 0.1 else f"{amount:.4f}"


def _short(text: str) -> str:
    """One line. The end is kept too, since that is where a worked solution has its answer."""
    line, half = " ".join(text.split()), _VALUE_WIDTH // 2
    return line if len(line) <= _VALUE_WIDTH else f"{line[:half]} … {line[-half:]}"
