"""Runs a `predict` job. It reads a block of rows at a time, a little ahead of the model."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from app.engine.calling.trials import UNPAID
from app.engine.predict.inputs import Inputs
from app.engine.predict.planning import answerer_of
from app.engine.predict.recording import Recorder
from app.engine.stages.embed import embed_datasets
from app.engine.stages.job_run import JobRun
from app.planning.plan import PredictPlan
from app.pools.embedders import embed_rows, embedder_for
from app.pools.loading import load_pool
from app.rows import BLOCK_ROWS
from app.store import answers, calls, datasets
from app.store.answers import Answer
from casebook.answering.answerers import Question
from casebook.prompting.compose import Composer
from casebook.prompting.query import Query
from casebook.schemas.job import PredictSpec
from casebook.schemas.replies import Prediction
from casebook.schemas.values import Notice, Row

PredictRun = JobRun[PredictSpec, PredictPlan]

_NO_ANSWER = Notice(code="no_answer", message="No answer could be read from the model's reply.")


async def run(run: PredictRun) -> None:
    plan = run.plan
    if run.job.phase == "prepare":
        await embed_datasets(run, run.spec.task, plan.pool, [plan.pool.dataset])
        await run.ledger.write(run.ledger.lease.enter, "backlog")
    starter = await asyncio.to_thread(_Starter, run)
    stored = await asyncio.to_thread(answers.tally, run.db, run.job.id)
    recorder = Recorder(run.ledger, stored, plan.row_count)
    every_row = range(plan.row_count)
    spans = (every_row[start : start + BLOCK_ROWS] for start in every_row[::BLOCK_ROWS])
    left = [span for block, span in enumerate(spans) if stored.done.get(block) != len(span)]

    storing = asyncio.create_task(recorder.keep_storing(run.signal))
    try:
        await _Backlog(run, starter, recorder).answer(left)
        await recorder.store()
    finally:
        storing.cancel()
    run.signal.check()
    if recorder.rows_left:
        raise run.ledger.pause_for_budget(f"answer the other {recorder.rows_left:,} rows")


class _Starter:
    """Takes inputs as far as they get with no call. Their vectors are not stored."""

    def __init__(self, run: PredictRun) -> None:
        self._run = run
        self._answerer = answerer = answerer_of(run.spec, run.plan)
        self.inputs = Inputs(run.spec.task, answerer, run.job.id)
        picker = answerer.recipe and answerer.recipe.picker
        self._is_embedded = answerer.needs_classifier or bool(picker and picker.needs_embeddings)
        with_ranker = answerer.needs_classifier or bool(picker and picker.needs_ranker)
        self._pool = load_pool(run.db, run.job, run.plan.pool, with_ranker=with_ranker)
        self._shown_before = {key.row: key.subset for key in run.trials.results}

    def start(self, rows: dict[int, Row]) -> list[Prediction | Question]:
        db, task, plan = self._run.db, self._run.spec.task, self._run.plan.pool
        queries = [Query(row, number=number) for number, row in rows.items()]
        if self._is_embedded and rows:
            embedder = embedder_for(db, task, plan, plan.dataset)
            vectors = embed_rows(embedder, task, plan, rows.values())
            queries = [replace(q, vector=v) for q, v in zip(queries, vectors, strict=True)]
        return list(map(self._step, queries))

    def _step(self, query: Query) -> Prediction | Question:
        step = self._answerer.start(Composer(self._pool, query, self._run.spec.target))
        if isinstance(step, Question) and query.number in self._shown_before:
            # Rounding may pick other exemplars this time, and so miss the reply that was paid for.
            return replace(step, asked=replace(step.asked, rows=self._shown_before[query.number]))
        return step


class _Backlog:
    """Answers rows in order. Of the rows that have one input, only the first is asked about."""

    def __init__(self, run: PredictRun, starter: _Starter, recorder: Recorder) -> None:
        self._run = run
        self._starter = starter
        self._recorder = recorder
        self._waiting: dict[bytes, list[int]] = {}
        """By an input's digest, the rows that wait for the model's answer to it."""
        self._asking: set[asyncio.Task[None]] = set()
        self._room = asyncio.Semaphore(2 * run.spec.target.concurrency + BLOCK_ROWS)
        """For enough questions to keep the model busy while the next block is embedded."""
        self._has_stopped = False

    async def answer(self, spans: Collection[range]) -> None:
        """Goes on until the rows, the budget or the slice end. Replies in flight are waited for."""
        try:
            for span in spans:
                self._run.signal.check()
                if not self._has_stopped:
                    await self._start_block(span)
        except Exception as error:
            self._run.signal.send(error)
        await asyncio.gather(*self._asking)

    async def _start_block(self, span: range) -> None:
        rows, digests = await asyncio.to_thread(self._read, span)
        sharing = await self._new_inputs(digests)
        firsts = {numbers[0]: rows[numbers[0]] for numbers in sharing.values()}
        steps = await asyncio.to_thread(self._starter.start, firsts)
        for (digest, numbers), step in zip(sharing.items(), steps, strict=True):
            if isinstance(step, Prediction):
                self._recorder.add(numbers, _answer_of(step), digest)
                continue
            await self._room.acquire()
            if self._has_stopped:
                return
            self._waiting[digest] = numbers
            self._asking.add(task := asyncio.create_task(self._ask(step, digest)))
            task.add_done_callback(self._asking.discard)

    def _read(self, span: range) -> tuple[dict[int, Row], dict[int, bytes | Notice]]:
        """The block's rows, and the digest of each that is not done yet."""
        db = self._run.db
        rows = datasets.rows_at(db, self._run.plan.backlog, span)
        if not rows:
            raise datasets.deleted(self._run.plan.backlog)
        done = answers.of_rows(db, self._run.job.id, span)
        return rows, {n: self._starter.inputs.digest(rows[n]) for n in span if n not in done}

    async def _new_inputs(self, digests: dict[int, bytes | Notice]) -> dict[bytes, list[int]]:
        """Gives the rows of each input that is new. Others get an earlier answer, or an error."""
        sharing: dict[bytes, list[int]] = defaultdict(list)
        for number, digest in digests.items():
            if isinstance(digest, Notice):
                self._recorder.add([number], Answer(error=digest))
            elif digest in self._waiting:
                self._waiting[digest].append(number)
            else:
                sharing[digest].append(number)
        # After this, every earlier input that was not waiting just now can be looked up.
        await self._recorder.store()
        known = await asyncio.to_thread(answers.of_inputs, self._run.db, sharing)
        for digest, answer in known.items():
            self._recorder.add(sharing.pop(digest), answer)
        return sharing

    async def _ask(self, question: Question, digest: bytes) -> None:
        """Never raises. A failure sends the stop signal."""
        try:
            if prediction := await self._prediction(question):
                self._recorder.add(self._waiting[digest], _answer_of(prediction), digest)
            else:
                self._has_stopped = True
        except Exception as error:
            self._has_stopped = True
            self._run.signal.send(error)
        del self._waiting[digest]
        self._room.release()

    async def _prediction(self, question: Question) -> Prediction | None:
        """None if the budget or the slice ended first."""
        run, asked = self._run, question.asked
        result = await run.trials.start("backlog", asked)
        if result is UNPAID:
            return None
        run.trials.forget("backlog", asked)
        if not result.fault:
            return question.answered(result.answer, None)
        of_row = asked.rows, asked.wording.name, asked.query.number
        made = await asyncio.to_thread(calls.of_prompt, run.db, run.job.id, "backlog", *of_row)
        return question.failed(next(call.error for call in made if call.error))


def _answer_of(prediction: Prediction) -> Answer:
    if prediction.answer is None:
        return Answer(error=prediction.error or _NO_ANSWER)
    return Answer(prediction.answer, prediction.confidence, prediction.source)
