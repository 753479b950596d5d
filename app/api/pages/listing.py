"""What the list says of each job. The search reads the same text, so it finds what is shown."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from app.api.pages.html import moment
from app.api.pages.verdicts import Headline, headline
from app.evaluation.advised import default_recipe
from app.evaluation.summary import counted
from app.evaluation.ways import way_of
from app.store import jobs
from app.store.database import Database
from app.store.paging import Window
from casebook.schemas.job import ACTIVE, Job, Status
from casebook.schemas.llm import COMPARED
from casebook.steps import step_of

_READ_AT_ONCE = 200


@dataclass(frozen=True)
class Line:
    job: Job
    file: str
    """The name of the dataset that the job was given."""
    models: list[str]
    aliases: list[str]
    headline: Headline
    detail: str
    facts: list[str]

    @classmethod
    def of(cls, listed: jobs.Listed) -> Self:
        job, spec = listed.job, listed.job.spec
        llms = [spec.target, *(llm for role, llm in spec.llms.items() if role in COMPARED)]
        found, detail = _state(listed)
        return cls(
            job,
            listed.dataset_names.get(spec.given_dataset, ""),
            list(dict.fromkeys(llm.model or llm.endpoint or "" for llm in llms)),
            [each.name + (f": {each.recipe}" if each.recipe else "") for each in listed.aliases],
            found,
            detail,
            [job.kind, moment(job.created_at), counted(job.usage.calls, "call")],
        )

    def matches(self, words: str) -> bool:
        """Each word must be part of a name, start the id, or be a whole word of anything else."""
        job = self.job
        names = _folded(" ".join([job.name or "", self.file, *self.models, *self.aliases]))
        outcome = job.advice.outcome if job.advice else ""  # which the command's list shows
        said = [self.headline.text, self.detail, *self.facts, job.status, outcome]
        rest = _folded(" ".join(said))
        return all(
            word in names
            or (len(word) > len("job_") and job.id.startswith(word))
            # A word in another script may have no spaces around it.
            or re.search(rf"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])", rest)
            for word in _folded(words).split()
        )


def find_lines(
    db: Database, tenant: str, window: Window, status: Status | None, words: str
) -> tuple[list[Line], str | None]:
    """A page of the jobs that match, newest first, and the cursor of the next."""
    batch = replace(window, limit=_READ_AT_ONCE if words.strip() else window.limit + 1)
    matching = (line for line in _lines(db, tenant, batch, status) if line.matches(words))
    found = list(islice(matching, window.limit + 1))
    shown = found[: window.limit]
    return shown, shown[-1].job.id if len(found) > len(shown) else None


def _lines(db: Database, tenant: str, batch: Window, status: Status | None) -> Iterator[Line]:
    while True:
        page = jobs.listed(db, tenant, batch, status)
        yield from map(Line.of, page.data)
        if page.next is None:
            return
        batch = replace(batch, cursor=page.next)


def _state(listed: jobs.Listed) -> tuple[Headline, str]:
    job, result = listed.job, listed.result
    if job.waiting:
        return Headline(waiting_for(job), "paused"), job.waiting.message
    if job.status in ACTIVE:
        return Headline(step_of(job).capitalize()), _progress(job)
    if job.status == "succeeded" and result is None:
        return Headline(_progress(job)), ""
    if job.error or result is None:
        return Headline(""), job.error.message if job.error else ""
    way = way_of(job, result, default_recipe(result))
    detail = f"{way.name.capitalize()}: {way.score}" if way.score else ""
    return headline(job, result) if job.status == "succeeded" else Headline(""), detail


def waiting_for(job: Job) -> str:
    is_disk = job.waiting and job.waiting.code == "disk_full"
    return f"Waiting for {'disk space' if is_disk else 'the endpoint'}"


def _progress(job: Job) -> str:
    so_far = job.progress
    if so_far.rows_to_embed:
        return f"{so_far.rows_embedded:,} of {counted(so_far.rows_to_embed, 'row')}"
    if so_far.rows_to_answer:
        answered = (so_far.rows_done or 0) - (so_far.rows_failed or 0)
        return f"{answered:,} of {counted(so_far.rows_to_answer, 'row')} answered"
    return "" if so_far.best_score is None else f"The leader scores {so_far.best_score:.0%}"


def _folded(text: str) -> str:
    """Without case or accents. Going through upper case joins Turkish's two kinds of i."""
    letters = unicodedata.normalize("NFKD", text).upper().casefold()
    return "".join(each for each in letters if not unicodedata.combining(each))
