"""In the prepare phase: the teacher writes the exemplars' working."""

import asyncio
from collections.abc import Sequence

from app.engine.calling.ledger import Ledger
from app.engine.calling.scorer import Scorer
from app.engine.calling.stop_signal import Stop, StopSignal
from app.scoring.working import working_in
from app.store import calls, datasets
from app.store.database import Database
from casebook.prompting.compose import Query, compose
from casebook.prompting.pool import Pool
from casebook.schemas.job import Call, Job
from casebook.schemas.plan import Plan
from casebook.schemas.recipe import Recipe
from casebook.schemas.values import Notice

_FIRST_ROWS = 40
"""A teacher that has no working kept after so many is not paid for the rest."""


async def teach(
    db: Database, job: Job, plan: Plan, scorer: Scorer, ledger: Ledger, signal: StopSignal
) -> None:
    if not plan.taught_rows:
        return
    rows = await asyncio.to_thread(datasets.all_rows, db, plan.pool_dataset)
    task = job.spec.task
    # The caller's pattern rules out our usual last line, which is what asks for the working.
    instruction = task.instruction + "\nWork step by step before you answer." * bool(task.extract)
    pool = Pool(task.model_copy(update={"instruction": instruction}), rows)
    zero_shot, search = Recipe.fixed(()), job.spec.search
    for batch in (plan.taught_rows[:_FIRST_ROWS], plan.taught_rows[_FIRST_ROWS:]):
        asked = (compose(zero_shot, pool, Query(rows[row], number=row)) for row in batch)
        await asyncio.gather(*(scorer.start("prepare", each) for each in asked))
        signal.check()
        made = await asyncio.to_thread(calls.of_prompt, db, job.id, "pool", ())
        if not (working := _kept(made)):
            break
    if len(working) < search.subset_size:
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
