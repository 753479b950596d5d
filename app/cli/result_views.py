"""A job's task and result as text for people, with a view for each kind of job."""

from dataclasses import dataclass
from textwrap import indent

from app.cli import model_views
from app.cli.cascade_view import cascade_sections
from app.cli.served_view import how_to_use, what_is_sent
from app.cli.terminal import one_line, table
from app.evaluation.advised import default_recipe
from app.evaluation.summary import BASELINE_NAMES, rival_names
from app.evaluation.ways import way_of
from casebook import Job
from casebook.schemas.job import (
    AnySpec,
    EvaluateSpec,
    JobSpec,
    OptimizeSpec,
    PredictSpec,
    ReviseSpec,
)
from casebook.schemas.recipe import RankedRecipe
from casebook.schemas.result import Holdout, Result
from casebook.schemas.task import Task

_RECIPES_SHOWN = 8
_SUSPECTS_SHOWN = 30


@dataclass(frozen=True)
class _EvaluationView:
    spec: EvaluateSpec

    def task(self) -> str:
        return _task(self.spec.task)

    def sections(self, job: Job, result: Result) -> list[str]:
        if result.models:
            summary = result.holdout.summary if result.holdout else ""
            return [
                summary and f"On {result.models[0].model}: {summary}",
                *model_views.sections(result.models),
            ]
        if result.holdout is None:
            return ["No row is scored."]
        return _holdout(result.holdout, self.spec)


@dataclass(frozen=True)
class _OptimizationView:
    spec: OptimizeSpec

    def task(self) -> str:
        return f"{_task(self.spec.task)}, {self.spec.search.shots} shots"

    def sections(self, job: Job, result: Result) -> list[str]:
        scores = _holdout(result.holdout, self.spec) if result.holdout else [_no_advice(result)]
        return [
            *scores,
            *cascade_sections(result),
            self._served(result),
            what_is_sent(job, result),
            _race(result),
            _suspects(result),
        ]

    def _served(self, result: Result) -> str:
        if result.cascade is None:
            return self._shown("Each input", result.recipe)
        asking = result.recipe_by_id(result.cascade.recipe)
        in_cascade = self._shown("Each input that goes to the model", asking)
        if asking == result.recipe:
            return in_cascade
        alone = self._shown("With the chosen prompt alone, each input", result.recipe)
        return f"{alone}\n{in_cascade}"

    def _shown(self, subject: str, recipe: RankedRecipe) -> str:
        shown = f"{subject} is shown {recipe.description} (recipe `{recipe.id}`)."
        if number := recipe.wording.partition("instruction-")[2]:
            shown += f" That is: {one_line(self.spec.search.instructions[int(number) - 1])}"
        return shown


@dataclass(frozen=True)
class _RevisionView:
    spec: ReviseSpec

    def task(self) -> str:
        return _task(self.spec.task)

    def sections(self, job: Job, result: Result) -> list[str]:
        changes = self.spec.changes
        way = way_of(job, result, self.spec.alias_recipe or default_recipe(result))
        said = (
            f"Rows: {changes.added:,} added, {changes.fixed:,} fixed, {changes.removed:,} removed."
        )
        if changes.new_labels or changes.removed_labels:
            said += f" Labels: {len(changes.new_labels)} added, {changes.removed_labels} removed."
        return [
            said,
            f"It serves the recipe `{way.id}`. {way.description}",
            "There is no advice until it is scored on new rows: "
            f"casebook eval {job.id} FILE --against {self.spec.revise}",
            _suspects(result),
        ]


@dataclass(frozen=True)
class _BacklogView:
    spec: PredictSpec

    def task(self) -> str:
        return f"{_task(self.spec.task)}, by the recipe `{self.spec.recipe}`"

    def sections(self, job: Job, result: Result) -> list[str]:
        """It has an output in place of a result."""
        return []


def view_for(spec: AnySpec) -> _BacklogView | _EvaluationView | _OptimizationView | _RevisionView:
    """Chooses the view for the kind of job."""
    if isinstance(spec, PredictSpec):
        return _BacklogView(spec)
    if isinstance(spec, ReviseSpec):
        return _RevisionView(spec)
    return _EvaluationView(spec) if isinstance(spec, EvaluateSpec) else _OptimizationView(spec)


def result(job: Job, found: Result, url: str | None = None) -> str:
    """`url` is the command's `--url`, which the commands that it offers need too."""
    view = view_for(job.spec)
    sections = view.sections(job, found)
    if job.status == "succeeded" and isinstance(view, _OptimizationView):
        sections.append(how_to_use(job, found, url))
    return "\n\n".join(filter(None, sections))


def _task(task: Task) -> str:
    labels = f", {len(task.labels)} labels" if task.labels else ""
    context = f" (with {', '.join(task.context_fields)})" if task.context_fields else ""
    return f"{', '.join(task.input_fields)}{context} -> {task.answer_field} ({task.metric}{labels})"


def _no_advice(result: Result) -> str:
    score, rows = result.recipe.score, result.recipe.scored_on
    if score is None and result.recipe.generator == "best" and result.subsets:
        score, rows = result.subsets[0].score, result.subsets[0].scored_on
    if score is None:
        return "There is no advice."
    return (
        f"There is no advice. The prompt scored {score:.0%} on the {rows} rows that it was "
        "chosen on, so that is likely too high."
    )


def _holdout(holdout: Holdout, spec: JobSpec) -> list[str]:
    selected = holdout.selected
    rows = [
        ["Held out", "Score", "Tokens", "Our gain, in points (95% interval)"],
        [
            f"the {selected.recipe or 'chosen prompt'}",
            f"{selected.score:.0%}",
            _tokens(selected.prompt_tokens),
            "",
        ],
    ]
    for key, name in rival_names(spec, BASELINE_NAMES).items():
        if baseline := holdout.baselines.get(key):
            gain, low, high = (100 * x for x in (baseline.gain, *baseline.interval))
            gained = f"{gain:+.0f} ({low:+.1f} to {high:+.1f})"
            rows.append([name, f"{baseline.score:.0%}", _tokens(baseline.prompt_tokens), gained])
    if holdout.classifier and not selected.recipe:
        rows.append(["a classifier, with no model", f"{holdout.classifier.score:.0%}", "0", ""])
    return [holdout.summary, indent(table(rows), "  "), _field_scores(selected.fields)]


def _field_scores(scores: dict[str, float]) -> str:
    worst_first = sorted(scores, key=lambda name: scores[name])
    rows = [[one_line(name), f"{scores[name]:.0%}"] for name in worst_first]
    return indent(table([["Field", "Score"], *rows]), "  ") if rows else ""


def _race(result: Result) -> str:
    rows = [
        [each.id, f"{each.score:.0%}", str(each.scored_on), _tokens(each.prompt_tokens)]
        for each in result.recipes
        if each.score is not None
    ]
    heading = ["In the race", "Score", "Rows", "Tokens"]
    return indent(table([heading, *rows[:_RECIPES_SHOWN]]), "  ") if rows else ""


def _suspects(result: Result) -> str:
    rows = result.suspect_rows
    if not rows:
        return ""
    listed = ",".join(map(str, rows[:_SUSPECTS_SHOWN]))
    if len(rows) > _SUSPECTS_SHOWN:
        listed += f", and {len(rows) - _SUSPECTS_SHOWN:,} more"
    said = f"Rows whose label may be wrong, for --exclude: {listed}."
    if not result.suggested_labels:
        return said
    suggested = zip(
        map(str, rows[:_SUSPECTS_SHOWN]), map(one_line, result.suggested_labels), strict=False
    )
    return f"{said}\n\n" + indent(table([("Row", "Suggested label"), *suggested]), "  ")


def _tokens(mean: float | None) -> str:
    return "" if mean is None else f"{mean:,.0f}"
