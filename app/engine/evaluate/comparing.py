"""Scores several models on the same prompts. One that fails does not stop the others.

They take turns, so that on a shared server none is slowed by another's calls.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from app.engine.calling.failure_streak import NOTHING_SCORED
from app.engine.calling.model_keys import model_key
from app.engine.calling.stop_signal import Outage, Stop, StopSignal
from app.engine.calling.trials import UNPAID
from app.engine.stages.job_run import JobRun
from app.evaluation.advice import LEAST_SCORED
from app.evaluation.holdout_scores import HeldOutRows, RowScores
from app.evaluation.model_scores import ModelRows, score_models
from app.models.language_model import Fault
from app.planning.plan import EvaluatePlan
from app.store import calls
from app.store.calls import CallResult
from casebook.prompting.compose import Composed
from casebook.prompting.expected import gold
from casebook.schemas.job import EvaluateSpec, JobError
from casebook.schemas.llm import COMPARED, Role
from casebook.schemas.result import ModelScore, Result
from casebook.schemas.values import Notice

EvaluateRun = JobRun[EvaluateSpec, EvaluatePlan]


@dataclass(frozen=True)
class _Turn:
    """How one model's calls went."""

    role: Role
    results: list[CallResult]
    failure: Stop | Outage | None
    quiet_seconds: float
    """For which its endpoint asked not to be called."""

    @property
    def scored(self) -> int:
        return sum(each.score is not None for each in self.results)


def scored_roles(spec: EvaluateSpec) -> list[Role]:
    """The job's own model, then each compared one that was not named before."""
    first_with: dict[str, Role] = {}
    for role in spec.playing("target_llm"), *COMPARED[: len(spec.compare)]:
        first_with.setdefault(model_key(spec, role), role)
    return list(first_with.values())


async def compare_models(run: EvaluateRun, result: Result, asked: Sequence[Composed]) -> Result:
    """Gives the result with its `models`, which are stored after each model's turn.

    A model that is gone is left with its error. If waiting or a new key may help one, the job waits
    or pauses, but only after the others have been scored.
    """
    spec, holdout = run.spec, run.plan.holdout
    held_out = HeldOutRows(
        expected=[gold(spec.task, each.query.row) for each in asked],
        average=spec.task.average,
        groups=holdout.groups,
    )
    lines = {each.role: each for each in result.models}
    measured: list[ModelRows] = []
    turns: list[_Turn] = []
    for role in scored_roles(spec):
        turns.append(turn := await _take_turn(run, role, asked, lines.get(role)))
        measured.append(await asyncio.to_thread(_measure, run, turn, asked))
        lines |= {each.role: each for each in score_models(measured, held_out)}
        result = result.replace(models=list(lines.values()))
        await run.ledger.write(run.ledger.lease.keep_result, result)
        paid, needed = len(asked) - turn.results.count(UNPAID), LEAST_SCORED * len(asked)
        if not turn.failure and paid < needed:
            raise run.ledger.pause_for_budget("score every model")
    await _act_on_failures(run, turns)
    return result


async def _take_turn(
    run: EvaluateRun, role: Role, asked: Sequence[Composed], before: ModelScore | None
) -> _Turn:
    """Runs a model's trials. `before` is its line from an earlier slice."""
    signal = run.signal.branch()
    if before and before.error and _is_gone(before.error, before.rows):
        # Only its stored replies are read.
        signal.send(Stop("failed", JobError(**dict(before.error), role=role)))
    trials, started = run.trials.under(signal), []
    for each in asked:
        started.append(trials.start("holdout", each, role=role))
        await asyncio.sleep(0)
    results = await run.wait_for(started)
    return _Turn(role, results, _own_failure(signal, role, results), signal.quiet_seconds)


def _own_failure(
    signal: StopSignal, role: Role, results: Sequence[CallResult]
) -> Stop | Outage | None:
    """What stopped this model alone. Raises what would stop any, such as the judge's failure."""
    reason = signal.reason
    if reason is None:
        return None
    if not isinstance(reason, Stop | Outage):
        raise reason
    if isinstance(reason.why, JobError) and reason.why.role == role:
        return reason
    faults = Counter(each.fault for each in results if each.fault and each != UNPAID)
    if reason.why.code == NOTHING_SCORED and faults and not any(each.answer for each in results):
        [(fault, _)] = faults.most_common(1)
        message = f"None of its first {faults.total()} calls gave an answer. Most met `{fault}`."
        return Stop("failed", Notice(code=NOTHING_SCORED, message=message))
    raise reason


def _is_gone(why: Notice, rows_scored: int) -> bool:
    """Whether neither waiting nor resuming is expected to help. `resume` takes no new model."""
    if why.code == Fault.UNAVAILABLE:
        return rows_scored == 0
    return why.code not in (Fault.KEY, Fault.CREDIT, Fault.RATE_LIMITED)


async def _act_on_failures(run: EvaluateRun, turns: Sequence[_Turn]) -> None:
    gone: list[Notice] = []
    for turn in turns:
        if turn.failure and not _is_gone(turn.failure.why, turn.scored):
            run.signal.keep_quiet(turn.quiet_seconds)
            raise turn.failure
        if turn.failure:
            gone.append(turn.failure.why)
    if len(gone) == len(turns) and not any(turn.scored for turn in turns):
        raise Stop("failed", gone[0].replace(message=f"No model answered. {gone[0].message}"))
    if gone:
        names = ", ".join(str(run.spec.llms[turn.role].model) for turn in turns if turn.failure)
        message = f"Some models failed, and the rest were scored without them: {names}."
        await run.ledger.warn("model_failed", message)


def _measure(run: EvaluateRun, turn: _Turn, asked: Sequence[Composed]) -> ModelRows:
    """Reads the time and cost of the model's replies from the store, which has every slice's."""
    sent = {(each.query.number, each.rows, each.wording.name) for each in asked}
    seconds, costs = [], defaultdict[int, float](float)
    for each in calls.measures(run.db, run.job.id, model_key(run.spec, turn.role)):
        if (each.row, each.subset, each.wording) in sent:
            seconds.append(each.seconds)
            if each.cost is not None:
                costs[each.row] += each.cost
    why = turn.failure.why if turn.failure else None
    return ModelRows(
        turn.role,
        str(run.spec.llms[turn.role].model),
        RowScores(
            [each.score for each in turn.results], faults=[each.fault for each in turn.results]
        ),
        seconds,
        list(costs.values()),
        error=Notice(code=why.code, message=why.message) if why else None,
    )
