"""One seeded split of a replay table's rows, on which any subset can be scored by the model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from app.domain.llm import LlmSpec
from app.domain.plan import Spend
from app.domain.prompt import Prompt
from app.domain.result import Routing
from app.domain.spec import Budget, SearchSpec
from app.domain.task import Task
from app.domain.values import Subset
from app.evaluation.allocation import generator_size
from app.evaluation.routing import choose, routings
from app.evaluation.splits import stratified_order
from app.models.embeddings import Embedder
from app.prompting.generators import pick
from app.prompting.render import render
from app.selection import registry
from app.selection.strategy import Outcome, Problem, Strategy
from app.settings import Settings
from benchmarks.replies import CACHE, CachedModel
from benchmarks.tables import NO_LABEL, Table

SHOTS = 5


@dataclass(frozen=True)
class Run:
    accuracy: float
    """On the held-out rows."""
    calls: int
    """What choosing the prompt would be billed. A reply that came from a file counts."""


class LiveTask:
    """A table's rows and model. An answer is the greedy first token, as in the table."""

    def __init__(self, folder: Path, cache: Path = CACHE) -> None:
        table = Table.read(folder, Embedder(Settings().embedding_model).embed)
        self.name, self.recorded = table.name, table.answers
        self.pool_vectors, self.pool_labels = table.pool_vectors, table.pool_labels
        self.item_vectors, self.item_labels = table.item_vectors, table.item_labels
        self.pool, self.items = (
            list(map(json.loads, (folder / name).read_bytes().splitlines()))
            for name in ("pool.jsonl", "items.jsonl")
        )
        described = json.loads((folder / "task.json").read_text())
        self.task = Task(
            instruction=described["instruction"],
            input_fields=["text"],
            answer_field="label",
            format=described.get("format", "text"),
            labels=sorted({row["label"] for row in self.pool + self.items}, key=str.lower),
        )
        self.model = CachedModel(LlmSpec(model=described["model"], max_output_tokens=1), cache)

    def prompt(self, subset: Subset, item: int) -> Prompt:
        return render(self.task, [self.pool[exemplar] for exemplar in subset], self.items[item])

    def answers(self, pairs: Sequence[tuple[Subset, int]]) -> list[int | None]:
        """The label given for each (subset, item). The table has those of its own subsets."""
        new = [self.prompt(*pair) for pair in pairs if pair[0] not in self.recorded]
        numbers = {label.lower(): number for number, label in enumerate(self.task.labels)}
        live = (numbers.get(reply.lower(), NO_LABEL) for reply in self.model.replies(new))
        given = (self.recorded[s][item] if s in self.recorded else next(live) for s, item in pairs)
        return [None if number == NO_LABEL else int(number) for number in given]

    def scores(self, pairs: Sequence[tuple[Subset, int]]) -> list[float]:
        given = zip(self.answers(pairs), pairs, strict=True)
        return [float(answer == self.item_labels[item]) for answer, (_, item) in given]


class Trial:
    def __init__(self, task: LiveTask, seed: int) -> None:
        self.task = task
        self.seed = seed
        order = stratified_order(task.item_labels.tolist(), np.random.default_rng(seed))
        self.validation, self.held_out = order[: len(order) // 2], order[len(order) // 2 :]

    def problem(
        self,
        budget: int,
        strategy: str = "case",
        *,
        recorded: bool = False,
        rows: int | None = None,
    ) -> Problem:
        """With `recorded`, the arms are the table's: uniform draws whose replies are at hand."""
        task, items = self.task, self.validation[:rows]
        candidates = [list(subset) for subset in task.recorded] if recorded else None
        search = SearchSpec(strategy=strategy, shots=SHOTS, seed=self.seed, candidates=candidates)
        vectors, labels = task.item_vectors[items], task.item_labels[items]
        return Problem(task.pool_vectors, vectors, task.pool_labels, labels, search, budget)

    def search(self, strategy: Strategy, problem: Problem) -> list[Subset]:
        """Drive it to its end, and return its ranking."""
        known: dict[tuple[Subset, int], int | None] = {}
        while True:
            while strategy.ask(problem.budget) is not None:
                pass
            if not strategy.pending:
                return [ranked.subset for ranked in strategy.ranking()]
            oldest = strategy.pending[0]
            if any((oldest.subset, row) not in known for row in oldest.rows):
                pairs = [(pull.subset, row) for pull in strategy.pending for row in pull.rows]
                given = self.task.answers([(s, self.validation[row]) for s, row in pairs])
                known.update(zip(pairs, given, strict=True))
            answers = tuple(known[oldest.subset, row] for row in oldest.rows)
            labels = problem.row_labels[list(oldest.rows)]
            scores = tuple(float(a == label) for a, label in zip(answers, labels, strict=True))
            strategy.tell(Outcome(scores, answers))

    def accuracy(self, subsets: Sequence[Subset]) -> float:
        """Of these subsets, one for each held-out row."""
        return float(np.mean(self.task.scores(list(zip(subsets, self.held_out, strict=True)))))

    def routed_accuracy(self, routing: Routing, ranked: Sequence[Subset]) -> float:
        return self.accuracy([self._pick(routing, ranked, item) for item in self.held_out])

    def auto(self, budget: int) -> tuple[Run, Routing]:
        """`case` and then `generator: auto` on one budget, split as a job splits it."""
        rows, pairs = generator_size(
            Budget(max_calls=budget), Spend(calls=1), Spend(), len(self.validation) // 3
        )
        searched = len(self.validation) - rows
        problem = self.problem(budget - pairs, rows=searched)
        strategy = registry.start(problem)
        ranked = self.search(strategy, problem)

        tried, asked = routings(len(ranked)), []
        for item in self.validation[searched:]:
            picks = [(self._pick(routing, ranked, item), item) for routing in tried]
            if len({*asked, *picks}) > pairs:
                break
            asked += picks
        scores = self.task.scores(asked)
        by_routing = {routing: scores[r :: len(tried)] for r, routing in enumerate(tried)}
        chosen = choose(by_routing) if asked else Routing()
        return Run(self.routed_accuracy(chosen, ranked), strategy.spent + len(set(asked))), chosen

    def _pick(self, routing: Routing, ranked: Sequence[Subset], item: int) -> Subset:
        return pick(routing, ranked, self.task.pool_vectors, self.task.item_vectors[item], SHOTS)
