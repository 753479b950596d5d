"""Divides a request's rows into the pool, the validation rows and the holdout."""

from dataclasses import dataclass

from app.datasets.checks.groups import Part, find_groups, how_related
from app.datasets.checks.rows import Inspection, inspect_rows
from app.engine.optimize.planning.subsets import excluded_rows, pinned_rows
from app.engine.submission.sources import Source
from app.evaluation.intervals import score_interval
from app.evaluation.splits import Rows, Splitter, in_order, with_fewer_common
from app.planning.budget import DEFAULT_ROWS, FEWEST_HOLDOUT_ROWS
from app.planning.plan import HoldoutPlan, ValidationPlan
from casebook.errors import Invalid
from casebook.prompting.expected import gold
from casebook.schemas import limits
from casebook.schemas.spec import SearchSpec
from casebook.schemas.task import Task
from casebook.schemas.values import Notice

Wanted = Source | int | None
"""Rows of their own, a count to split off the dataset, or the default count."""

_FEWEST_VALIDATION_ROWS = 2
_MOST_CROSS_FITTED_ROWS = 500
"""The most pool rows that a race is scored on, beside the search's."""
_UNSEARCHED_SHARE = 0.4
"""Of the validation rows: how many the race needs that the search has not seen."""
_TINY = 60
"""With fewer groups than this, a default holdout has under 20 rows."""


@dataclass(frozen=True)
class Division:
    validation: list[int]
    holdout: HoldoutPlan


class Divider:
    def __init__(
        self, task: Task, search: SearchSpec, dataset: Source, validation: Wanted, holdout: Wanted
    ) -> None:
        self._task, self._shots, self._seed = task, search.most_shots, search.seed
        self._dataset, self._validation, self._holdout = dataset, validation, holdout
        sources = [each for each in (dataset, holdout, validation) if isinstance(each, Source)]
        found = [inspect_rows(task, source.rows, source.name) for source in sources]
        self.warnings = [warning for each in found for warning in each.warnings]
        self.usable = found[0].usable
        self._pinned = pinned_rows(search, task, dataset.rows, found[0].inputs)
        compared = [sorted({*self.usable, *self._pinned}), *(each.usable for each in found[1:])]
        parts = [Part(each.rows, rows) for each, rows in zip(sources, compared, strict=True)]
        self._rows = {
            source.name: self._split_by(source, inspection, groups)
            for source, inspection, groups in zip(
                sources, found, find_groups(task, parts), strict=True
            )
        }
        excluded = excluded_rows(search, len(dataset.rows))
        self._splitter = Splitter(self._rows["dataset"], self._pinned, search.seed, excluded)
        self.groups = len(set(self._rows["dataset"].groups.values()))
        self._is_even = task.average == "labels"
        self._check_pool(len(self.usable))

    def divide(self, affordable_holdout: int) -> Division:
        validation, holdout = self._validation, self._holdout
        # The holdout chooses first: a row in both must stay unseen by the search.
        held = self._set_aside(holdout) if isinstance(holdout, Source) else None
        validated = self._set_aside(validation) if isinstance(validation, Source) else None
        counts = self._counts(affordable_holdout)
        # Of a rare label's rows, the pool keeps half, or a third if it loses validation rows too.
        held_share = 1 / 3 if isinstance(validation, int) else 1 / 2
        if held is None and self._is_even:
            held = self._splitter.split_off(counts["holdout"], held_share)
        if validated is None:
            share = 1 / 2 if self._is_even else None
            validated = self._splitter.split_off(counts["validation"], share)
        if held is None:
            held = self._splitter.split_off(counts["holdout"])
        self._check_pool(len(self._splitter.pool()))
        if len(validated) < _FEWEST_VALIDATION_ROWS:
            raise self._too_few(
                f"The search needs at least {_FEWEST_VALIDATION_ROWS} validation rows beside the "
                f"{self._shots} shots, and has {len(validated)}. Add rows, raise `validation`, "
                "or lower `search.shots`.",
                "validation",
            )
        if holdout is None:
            self._warn_of_small_holdout(len(held), affordable_holdout)
        source = self._source_of(holdout)
        return Division(validated, HoldoutPlan.of(source.id, held, self._rows[source.name].groups))

    def draw(self, count: int) -> list[int]:
        """A smaller pool of about that size. What it leaves can still be scored on."""
        return [
            *sorted(self._pinned),
            *self._splitter.draw(max(count - len(self._pinned), self._shots)),
        ]

    def validation_plan(
        self, rows: list[int], *, cross_fitted: bool, has_both: bool
    ) -> ValidationPlan:
        """Shares the validation `rows` out, if the job `has_both` a search and a race."""
        source, unsearched = self._source_of(self._validation), []
        if self._validation is None:
            share = 1 if self._is_even else None
            unsearched = self._splitter.rows_to_cross_fit(_MOST_CROSS_FITTED_ROWS, share)
        labels, groups = self._rows[source.name].labels, self._rows[source.name].groups
        if self._is_even:
            rows = with_fewer_common(rows, labels, self._seed)
            unsearched = with_fewer_common(unsearched, labels, self._seed)
        in_turn = list(dict.fromkeys(groups[row] for row in rows))
        if has_both and (lacking := int(_UNSEARCHED_SHARE * len(in_turn)) - len(unsearched)) > 0:
            raced = set(in_turn[-lacking:])
            unsearched += [row for row in rows if groups[row] in raced]
            rows = [row for row in rows if groups[row] not in raced]
            if self._is_even:
                unsearched = in_order(unsearched, labels, self._seed)
        return ValidationPlan(
            dataset=source.id,
            search_rows=rows,
            unsearched_rows=unsearched,
            cross_fitted=cross_fitted,
            relatives=self._splitter.relatives(rows + unsearched) if cross_fitted else {},
        )

    def pool(self, validation: list[int]) -> set[int]:
        """The pool's rows, with the groups of any `validation` rows that are to be cross-fitted."""
        groups = self._rows["dataset"].groups
        kept = {groups[row] for row in validation}
        return {*self._splitter.pool(), *(row for row in self.servable() if groups[row] in kept)}

    def servable(self) -> list[int]:
        return self._splitter.servable()

    def unusable(self) -> dict[str, list[int]]:
        """By dataset id: the rows that play no part."""
        sources = map(self._source_of, (self._validation, self._holdout, self._dataset))
        return {
            each.id: [
                row for row in range(len(each.rows)) if row not in self._rows[each.name].groups
            ]
            for each in sources
        }

    def _source_of(self, wanted: Wanted) -> Source:
        return wanted if isinstance(wanted, Source) else self._dataset

    def _split_by(self, source: Source, inspection: Inspection, groups: dict[int, int]) -> Rows:
        labels = [""] * len(source.rows)
        for row in groups if self._task.labels else ():
            labels[row] = gold(self._task, source.rows[row])
        return Rows(inspection.usable, groups, labels)

    def _counts(self, affordable: int) -> dict[str, int]:
        wanted = {"validation": self._validation, "holdout": self._holdout}
        counts = {name: count for name, count in wanted.items() if isinstance(count, int)}
        free, rows = self._splitter.free(), self._rows["dataset"]
        spare = free - max(self._shots - len(self._pinned), 0) - sum(counts.values())
        if spare < 0 and any(counts.values()):
            asked = " and ".join(f"{count} {name} rows" for name, count in counts.items() if count)
            raise self._too_few(
                f"The dataset has {free} usable rows to spare: too few for {asked} beside "
                f"{self._shots} shots. Lower these counts, or leave them out.",
                next(name for name, count in counts.items() if count),
            )
        defaults = [name for name, given in wanted.items() if given is None]
        # The pool keeps as many rows as each default part gets, and a row of each label.
        left, parts = free - sum(counts.values()), max(len(defaults), 1)
        beside_labels = left - len({rows.labels[row] for row in rows.usable})
        share = min(left // (len(defaults) + 1), max(beside_labels // parts, FEWEST_HOLDOUT_ROWS))
        each = max(0, min(DEFAULT_ROWS, share, spare // parts))
        counts |= dict.fromkeys(defaults, each)
        if self._holdout is None:
            counts["holdout"] = min(each, affordable)
            if counts["holdout"] < FEWEST_HOLDOUT_ROWS:
                counts["holdout"] = 0
        if self._validation is None and not counts.get("holdout"):
            counts["validation"] = max(each, min(DEFAULT_ROWS, free // 2, spare))
        return counts

    def _warn_of_small_holdout(self, rows: int, affordable: int) -> None:
        if affordable < FEWEST_HOLDOUT_ROWS:
            message = "The budget is too small for a holdout, so this job will give no advice."
            self._warn("holdout_skipped", message)
        elif not rows:
            message = "The dataset is too small for a holdout, so this job will give no advice."
            self._warn("holdout_skipped", message + self._grouping())
        elif self.is_tiny:
            low, high = score_interval(0.5, rows)
            self._warn(
                "few_rows",
                f"The dataset has {len(self.usable):,} usable rows, and {rows} are held out. A "
                f"score on so few can be off by {50 * (high - low):.0f} points. So this job can "
                "show that the task works, and give you a prompt, but hardly which prompt is "
                f"best. That takes about {3 * DEFAULT_ROWS} rows.{self._grouping()}",
            )

    @property
    def is_tiny(self) -> bool:
        return self.groups < _TINY

    def _grouping(self) -> str:
        """A sentence to add where rows are too few, if their groups are fewer still."""
        if self.groups >= len(self.usable):
            return ""
        said = (
            f" Rows count as one if they are {how_related(self._task)}, so these "
            f"{len(self.usable):,} count as {self.groups:,}."
        )
        way_out = ' If that field does not tie rows together, set `task.group_field` to "".'
        return said + way_out if self._task.group_field else said

    def _too_few(self, message: str, param: str) -> Invalid:
        grouping = self._grouping()
        is_by_field = grouping and self._task.group_field
        return Invalid(
            "too_few_rows", message + grouping, "task.group_field" if is_by_field else param
        )

    def _set_aside(self, source: Source) -> list[int]:
        rows, name, related = self._rows[source.name], source.name, how_related(self._task)
        if not 0 < len(rows.usable) <= limits.SCORED_ROWS:
            raise Invalid(
                "unusable_split",
                f"`{name}` has {len(rows.usable):,} rows with the fields "
                f"{[*self._task.input_fields, self._task.answer_field]}. "
                f"It needs from 1 to {limits.SCORED_ROWS:,}.",
                name,
            )
        before, taken = len(self.servable()), self._splitter.set_aside(rows)
        if leaked := before - len(self.servable()):
            self._warn(
                f"{name}_rows_in_pool",
                f"{leaked} of the dataset's rows are kept out of the pool, as they and {name} "
                f"rows are {related}.",
            )
        if dropped := len(rows.usable) - len(taken):
            self._warn(
                f"{name}_rows_overlap",
                f"{dropped} {name} rows are left out, as they and rows in the holdout, or in a "
                f"subset that you named, are {related}.",
            )
        return taken

    def _warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code=code, message=message))

    def _check_pool(self, size: int) -> None:
        if size < self._shots:
            raise self._too_few(
                f"`search.shots` is {self._shots}, but the pool has only {size} rows: those with "
                "an input and an answer that are not excluded, or validation or holdout rows. "
                "Add rows, or lower `search.shots`.",
                "search.shots",
            )
