"""Divides a request's rows into the pool, the validation rows and the holdout."""

from dataclasses import dataclass, replace

from app.datasets.checks.chat_groups import chat_keys
from app.datasets.checks.rows import inspect_rows
from app.engine.optimize.planning.subsets import excluded_rows, pinned_rows
from app.engine.submission.sources import Source
from app.evaluation.splits import Rows, Splitter
from app.planning.budget import DEFAULT_ROWS, FEWEST_HOLDOUT_ROWS
from casebook.errors import Invalid
from casebook.prompting.expected import gold
from casebook.schemas import limits
from casebook.schemas.spec import SearchSpec
from casebook.schemas.task import Task
from casebook.schemas.values import Notice

Wanted = Source | int | None
"""Rows of their own, a count to split off the dataset, or the default count."""

_FEWEST_VALIDATION_ROWS = 2


@dataclass(frozen=True)
class Division:
    pool: list[int]
    validation: list[int]
    holdout: list[int]


class Divider:
    def __init__(
        self, task: Task, search: SearchSpec, dataset: Source, is_only_source: bool
    ) -> None:
        self.warnings: list[Notice] = []
        self._task = task
        self._shots = search.most_shots
        self._dataset = self._inspect(dataset)
        self._pinned = pinned_rows(search, task, dataset.rows, self._dataset.inputs)
        # Other sources are matched with the dataset by their inputs' own keys.
        if task.conversation and is_only_source:
            keys = chat_keys(task, dataset.rows, self._dataset.inputs)
            self._dataset = replace(self._dataset, inputs=keys)
        excluded = excluded_rows(search, len(dataset.rows))
        self._splitter = Splitter(self._dataset, self._pinned, search.seed, excluded)
        self.usable = self._dataset.usable
        self._check_pool(len(self.usable))

    def divide(self, validation: Wanted, holdout: Wanted, affordable_holdout: int) -> Division:
        # The holdout chooses first: a row in both must stay unseen by the search.
        held = self._take(holdout) if isinstance(holdout, Source) else None
        validated = self._take(validation) if isinstance(validation, Source) else None
        counts = self._counts(validation, holdout, affordable_holdout)
        if validated is None:
            validated = self._splitter.split_off(counts["validation"])
        if held is None:
            held = self._splitter.split_off(counts["holdout"])
        pool = self._splitter.pool()
        self._check_pool(len(pool))
        if len(validated) < _FEWEST_VALIDATION_ROWS:
            raise Invalid(
                "too_few_rows",
                f"The search needs at least {_FEWEST_VALIDATION_ROWS} validation rows beside the "
                f"{self._shots} shots, and has {len(validated)}. Add rows, raise `validation`, "
                "or lower `search.shots`.",
                "validation",
            )
        return Division(pool, validated, held)

    def rows_to_cross_fit(self, count: int) -> list[int]:
        return self._splitter.rows_to_cross_fit(count)

    def draw(self, count: int) -> list[int]:
        """A smaller pool of about that size. What it leaves can still be scored on."""
        return [
            *sorted(self._pinned),
            *self._splitter.draw(max(count - len(self._pinned), self._shots)),
        ]

    def _counts(self, validation: Wanted, holdout: Wanted, affordable: int) -> dict[str, int]:
        wanted = {"validation": validation, "holdout": holdout}
        counts = {name: count for name, count in wanted.items() if isinstance(count, int)}
        free = self._splitter.free()
        spare = free - max(self._shots - len(self._pinned), 0) - sum(counts.values())
        if spare < 0 and any(counts.values()):
            asked = " and ".join(f"{count} {name} rows" for name, count in counts.items() if count)
            raise Invalid(
                "too_few_rows",
                f"The dataset has {free} usable rows to spare: too few for {asked} beside "
                f"{self._shots} shots. Lower these counts, or leave them out.",
                next(name for name, count in counts.items() if count),
            )
        defaults = [name for name, given in wanted.items() if given is None]
        # The pool keeps as many rows as each default part gets.
        share = (free - sum(counts.values())) // (len(defaults) + 1)
        each = max(0, min(DEFAULT_ROWS, share, spare // max(len(defaults), 1)))
        counts |= dict.fromkeys(defaults, each)
        if holdout is None:
            counts["holdout"] = min(each, affordable)
            if counts["holdout"] < FEWEST_HOLDOUT_ROWS:
                counts["holdout"] = 0
                self._skip_holdout("budget" if affordable < FEWEST_HOLDOUT_ROWS else "dataset")
        if validation is None and not counts.get("holdout"):
            counts["validation"] = max(each, min(DEFAULT_ROWS, free // 2, spare))
        return counts

    def _skip_holdout(self, scarce: str) -> None:
        message = f"The {scarce} is too small for a holdout, so this job will give no advice."
        self.warnings.append(Notice(code="holdout_skipped", message=message))

    def _take(self, source: Source) -> list[int]:
        rows = self._inspect(source)
        if not 0 < len(rows.usable) <= limits.SCORED_ROWS:
            raise Invalid(
                "unusable_split",
                f"`{source.name}` has {len(rows.usable):,} rows with the fields "
                f"{[*self._task.input_fields, self._task.answer_field]}. "
                f"It needs from 1 to {limits.SCORED_ROWS:,}.",
                source.name,
            )
        free, taken = self._splitter.free(), self._splitter.take(rows)
        if leaked := free - self._splitter.free():
            message = (
                f"{leaked} {source.name} rows are also in the dataset, and so kept out of the pool."
            )
            self.warnings.append(Notice(code=f"{source.name}_rows_in_pool", message=message))
        if dropped := len(rows.usable) - len(taken):
            message = (
                f"{dropped} {source.name} rows are left out, as their inputs are also in the "
                "holdout, in a subset that you named, or in an earlier row."
            )
            self.warnings.append(Notice(code=f"{source.name}_rows_overlap", message=message))
        return taken

    def _inspect(self, source: Source) -> Rows:
        inspection = inspect_rows(self._task, source.rows, source.name)
        self.warnings += inspection.warnings
        labelled = bool(self._task.labels)
        labels = [gold(self._task, row) if labelled else "" for row in source.rows]
        return Rows(inspection.usable, inspection.inputs, labels)

    def _check_pool(self, size: int) -> None:
        if size < self._shots:
            raise Invalid(
                "too_few_rows",
                f"`search.shots` is {self._shots}, but the pool has only {size} rows: those with "
                "an input and an answer that are not excluded, or validation or holdout rows. "
                "Add rows, or lower `search.shots`.",
                "search.shots",
            )
