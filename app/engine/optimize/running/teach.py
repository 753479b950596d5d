"""In the prepare phase: the teacher writes the exemplars' working."""

import asyncio
from collections.abc import Sequence

from app.engine.calling.stop_signal import Stop
from app.engine.calling.trials import UNPAID
from app.engine.optimize.running.data import OptimizeRun
from app.scoring.working import working_in
from app.store import calls, datasets
from casebook.prompting.compose import compose
from casebook.prompting.pool import Pool
from casebook.prompting.query import Query
from casebook.prompting.recipe import ZERO_SHOT
from casebook.schemas.job import Call
from casebook.schemas.values import Notice

_FIRST_ROWS = 40
"""A teacher that has no working kept after so many is not paid for the rest."""


async def teach(run: OptimizeRun) -> None:
    db, job, plan, ledger = run.db, run.job, run.plan, run.ledger
    rows = await asyncio.to_thread(datasets.all_rows, db, plan.pool.dataset)
    task, search = run.spec.task, run.spec.search
    if task.extract:
        # The caller's pattern rules out our usual last line, which is what asks for the working.
        instruction = f"{task.instruction}\nWork step by step before you answer."
        task = task.model_copy(update={"instruction": instruction})
    pool = Pool(task, rows)
    results = []
    for batch in (plan.taught_rows[:_FIRST_ROWS], plan.taught_rows[_FIRST_ROWS:]):
        asked = (compose(ZERO_SHOT, pool, Query(rows[row], number=row)) for row in batch)
        results += await run.wait_for(run.trials.start("prepare", each) for each in asked)
        made = await asyncio.to_thread(calls.of_prompt, db, job.id, "pool", ())
        if not (working := _kept(made)):
            break
    if len(working) < search.subset_size:
        if UNPAID in results:
            raise ledger.pause_for_budget("write working for a prompt's examples")
        raise Stop("failed", _too_little(len(working), search.subset_size, made))
    if bare := sorted(search.named_rows - working.keys()):
        await ledger.warn(
            "working_missing",
            f"The teacher got {len(bare)} rows of the subsets that you named wrong, such as row "
            f"{bare[0]}. Those subsets show them with their answer alone.",
        )
    await ledger.write(ledger.lease.keep_working, working)


def _kept(made: Sequence[Call]) -> dict[int, str]:
    right = {call.row for call in made if call.score == 1}
    written = {
        call.row: working_in(call.reply or "", call.answer or "")
        for call in made
        if call.row in right and not call.judge
    }
    return {row: steps for row, steps in written.items() if steps}


def _too_little(kept: int, shots: int, made: Sequence[Call]) -> Notice:
    replies = [call for call in made if call.reply is not None and not call.judge]
    message = (
        f"Only {kept} of the teacher's {len(replies)} replies showed working and a right answer, "
        f"and a prompt needs {shots}. Give a stronger `teacher_llm`, or a larger budget."
    )
    if replies:
        message += f" For row {replies[0].row} it replied {(replies[0].reply or '')[:300]!r}."
    return Notice(code="too_little_working", message=message)
