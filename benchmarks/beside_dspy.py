"""DSPy's methods on the same model, rows, embeddings and prompt text as a job."""

import contextlib
import sys
from dataclasses import dataclass
from typing import Any

import dspy
import numpy as np
from dspy import lm15
from dspy.adapters.base import Prompt as DspyPrompt

from app.models.embeddings import Embedder
from app.scoring.settling import with_instruction
from app.settings import Settings
from benchmarks.live_jobs import SHOTS
from benchmarks.live_model import CONCURRENCY, StoredModel
from benchmarks.live_runs import DSPY, Key, Run
from benchmarks.live_tasks import LiveTask, Row
from casebook.prompting.render import render
from casebook.reading.answers import extract_answer
from casebook.schemas.prompt import Prompt
from casebook.schemas.task import Task

NO_ANSWER = "?"
"""DSPy takes an empty reply for an error. Here, as in a job, it is a wrong answer."""


class SamePrompt(dspy.Adapter):
    """Writes Casebook's prompt for DSPy's demos, answers it, and reads the reply as a job does."""

    def __init__(self, model: StoredModel, task: LiveTask) -> None:
        super().__init__()
        self._model = model
        self._task = with_instruction(Task(**task.spec), task.setup.instruction)
        self._written: dict[str, Prompt] = {}
        self.sent: set[str] = set()
        """What reached the model. A repeat is free, as DSPy's cache would make it."""

    def format(self, signature: Any, demos: list[Any], inputs: dict[str, Any]) -> DspyPrompt:
        prompt = render(self._task, [dict(demo) for demo in demos], inputs)
        self._written[prompt.text] = prompt
        return DspyPrompt((lm15.Message.user(prompt.text),))

    def complete(self, request: lm15.Request) -> lm15.Response:
        prompt = self._written[request.messages[-1].text]
        self.sent.add(prompt.text)
        reply = self._model.reply(prompt.text, prompt.stop, prompt.reply_tokens)
        message = lm15.Message.assistant(reply.text or NO_ANSWER)
        return lm15.Response(None, request.model, message, "stop", lm15.Usage())

    def parse(self, signature: Any, completion: str) -> dict[str, str]:
        return {"label": extract_answer(self._task, completion, {}) or NO_ANSWER}


class FixedInstruction(dspy.MIPROv2):
    """Only the search is compared, so it proposes no instructions, and pays for none."""

    def _propose_instructions(self, program: dspy.Module, *_: Any, **__: Any) -> dict:
        return {0: [program.predictors()[0].signature.instructions]}


@dataclass(frozen=True)
class Sizes:
    """DSPy has no cap on calls, so these are what spend about that many."""

    programs: int
    validation_rows: int
    bootstrapped: int

    @classmethod
    def of(cls, task: LiveTask, calls: int) -> "Sizes":
        # A bootstrapped demo takes calls until the model is right, which in free text is rare.
        share, bootstrapped = (0.9, SHOTS) if task.setup.has_labels else (0.6, 1)
        # Four rows to a program: fewer rows rank by luck, and fewer programs leave no choice.
        programs = max(4, round((share * calls / 4) ** 0.5))
        return cls(programs, round(share * calls / programs), bootstrapped)


def run(model: StoredModel, task: LiveTask, key: Key, calls: int) -> Run:
    adapter, sizes = SamePrompt(model, task), Sizes.of(task, calls)
    lm = dspy.BaseLM("casebook", engine=adapter, cache=False, num_retries=0)
    # DSPy's own shuffles have fixed seeds, so the rows' order is what varies its draws.
    order = np.random.default_rng(key.seed).permutation(len(task.rows))
    rows = _examples([task.rows[row] for row in order])

    def metric(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
        score = task.score(prediction.label, example.label)
        # With a trace, the question is whether the reply may be shown as a demo.
        return score if trace is None else score == 1

    method = key.method.removeprefix(DSPY).removesuffix(f"-{calls}")
    with dspy.context(lm=lm, adapter=adapter), contextlib.redirect_stdout(sys.stderr):
        program = _compiled(method, rows, metric, sizes, key.seed)
        spent = len(adapter.sent)
        tested = dspy.Evaluate(
            devset=_examples(task.test), metric=metric, num_threads=CONCURRENCY, max_errors=1
        )(program)
    details = {"dspy": dspy.__version__, "demos": [demo.text for demo in program.demos]}
    details |= {} if method == "knn" else vars(sizes)
    return Run(key, [score for *_, score in tested.results], spent, details=details)


def _compiled(method: str, rows: list, metric: Any, sizes: Sizes, seed: int) -> dspy.Module:
    program = dspy.Predict("text -> label")
    if method == "knn":
        # By default it would replace the neighbours' true labels with the model's guesses.
        demos = {"max_bootstrapped_demos": 0, "max_labeled_demos": SHOTS}
        return dspy.KNNFewShot(SHOTS, rows, _embed, **demos).compile(program)

    shared = {
        "metric": metric,
        "max_bootstrapped_demos": sizes.bootstrapped,
        "max_labeled_demos": SHOTS,
        "num_threads": CONCURRENCY,
        "max_errors": 1,
    }
    split = {"valset": rows[: sizes.validation_rows], "trainset": rows[sizes.validation_rows :]}
    if method == "random-search":
        # It adds three programs of its own: no demos, labelled ones, and unshuffled ones.
        search = dspy.BootstrapFewShotWithRandomSearch(
            num_candidate_programs=sizes.programs - 3, **shared
        )
        return search.compile(program, **split)
    # A repeated trial is free. DSPy's presets also use no minibatches on up to 50 rows.
    mipro = FixedInstruction(auto=None, num_candidates=sizes.programs, seed=seed, **shared)
    return mipro.compile(
        program, num_trials=4 * sizes.programs, minibatch=sizes.validation_rows > 50, **split
    )


def _examples(rows: list[Row]) -> list[dspy.Example]:
    return [dspy.Example(text=row["text"], label=row["label"]).with_inputs("text") for row in rows]


def _embed(texts: list[str]) -> np.ndarray:
    """Without the field's name that DSPy puts first, so that the vectors are a job's."""
    bare = [text.removeprefix("text: ") for text in texts]
    return Embedder(Settings().embedding_model).embed(bare)
