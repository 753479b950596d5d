"""What a finished job can tell its owner about the data, at no calls."""

import asyncio
from statistics import fmean

from app.engine.optimize.running.data import OptimizeRun
from app.evaluation.intervals import score_interval
from app.scoring.working import working_in
from app.store import calls
from casebook.prompting.expected import holds_working
from casebook.prompting.pool import Pool
from casebook.prompting.recipe import Recipe
from casebook.schemas.result import Holdout

_MANY_SUSPECTS = 0.02
_NEARLY_ALL, _SURELY_OVER = 0.97, 0.9


async def warn_about_data(
    run: OptimizeRun, pool: Pool, winner: Recipe, holdout: Holdout | None, suspects: list[int]
) -> None:
    if await asyncio.to_thread(_zero_shot_working_wins, run, pool, winner, holdout):
        await run.ledger.warn(
            "working_would_help",
            "The model does best with no examples, when it works step by step. Yours show bare "
            'answers, which teach it not to. Try `task.rationales: "generate"` '
            "(`--rationales generate`), so that they show working.",
        )
    scores = _zero_shot_scores(run)
    if scores and _is_nearly_perfect(scores):
        await run.ledger.warn(
            "examples_cannot_help",
            f"With no examples the model scored {fmean(scores):.0%} on {len(scores):,} rows, so "
            "examples cannot help on these. Try harder rows, or a cheaper model.",
        )
    served = len(pool.numbers) + len(run.plan.pool.joining)
    if len(suspects) > _MANY_SUSPECTS * served:
        await run.ledger.warn(
            "suspect_labels",
            f"{len(suspects):,} of the pool's {served:,} rows have a label that the "
            "other rows speak against, and prompts may show them. Read the result's "
            "`suspect_rows` and `suggested_labels`, and correct the rows or give them as "
            "`search.exclude`.",
        )


def _zero_shot_scores(run: OptimizeRun) -> list[float]:
    """One for each row that the prompt with no examples was scored on."""
    by_row = {
        (key.split, key.row): each.score
        for key, each in run.trials.results.items()
        if key.split != "pool" and not (key.subset or key.wording) and each.score is not None
    }
    return list(by_row.values())


def _is_nearly_perfect(scores: list[float]) -> bool:
    """A few right replies show nothing, so the interval must be high too."""
    lowest, _ = score_interval(mean := fmean(scores), len(scores))
    return mean >= _NEARLY_ALL and lowest >= _SURELY_OVER


def _zero_shot_working_wins(
    run: OptimizeRun, pool: Pool, winner: Recipe, holdout: Holdout | None
) -> bool:
    task, first = pool.task, pool.rows[pool.numbers[0]]
    is_short = bool(task.labels) or task.metric in ("exact", "number", "choice")
    if task.rationale_field or holds_working(task, first) or not is_short:
        return False
    zero_shot = holdout.baselines.get("zero_shot") if holdout else None
    has_won = not (winner.picker.shots or winner.is_own_prompt)
    if not (has_won or (zero_shot and zero_shot.gain < 0)):
        return False
    made = calls.of_prompt(run.db, run.job.id, "holdout" if holdout else "validation", ())
    worked = [working_in(call.reply, call.answer or "") for call in made if call.reply]
    return 2 * sum(map(bool, worked)) > len(worked)
