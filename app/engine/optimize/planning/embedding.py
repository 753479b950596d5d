"""Settles how a new job's inputs are embedded: what is read of them, and by which model."""

import random
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import PurePath
from typing import Any, TypedDict

import regex

from app.models.embeddings import MULTILINGUAL
from app.models.revisions import current_revision
from app.retrieval.shared_phrases import shared_phrases
from app.settings import Settings
from casebook.prompting.expected import gold
from casebook.prompting.input_readers import Dialogue, OwnText
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_SAMPLE = 200
_FOREIGN_SHARE = 0.1
_SURE = 0.5
_LANGUAGE_CHARACTERS = 300
_SCRIPT_SHARE = 0.3
_NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}]", regex.V1)
_E5 = regex.compile(r"(?<![a-z0-9])e5[-_](?!.*instruct)", regex.IGNORECASE)


class EmbeddingChoices(TypedDict):
    """Some fields of a `PoolPlan`."""

    embedding_model: str
    embedding_revision: str | None
    embedding_prompt: str | None
    reader: OwnText | Dialogue


def plan_embedding(
    task: Task, rows: Sequence[Row], pool: Collection[int], settings: Settings
) -> EmbeddingChoices:
    numbers = random.Random(0).sample(sorted(pool), min(len(pool), _SAMPLE))
    sample = [rows[number] for number in numbers]
    reader = Dialogue() if task.conversation else OwnText()
    inputs = [reader.turn_texts(task, row) for row in sample]
    answers = [gold(task, row) for row in sample]
    reader = reader.replace(shared=shared_phrases(inputs, answers, has_labels=bool(task.labels)))
    name = settings.embedding_model
    if "embedding_model" not in settings.model_fields_set:
        foreign = sum(_is_foreign(reader.text(task, row)[:_LANGUAGE_CHARACTERS]) for row in sample)
        name = MULTILINGUAL if foreign > _FOREIGN_SHARE * len(sample) else name
    return EmbeddingChoices(
        embedding_model=name,
        embedding_revision=current_revision(name),
        # These were trained with it, but their files do not say so.
        embedding_prompt="query: " if _E5.search(PurePath(name).name) else None,
        reader=reader,
    )


def _is_foreign(text: str) -> bool:
    """Whether it is in another language than English."""
    if len(_NOT_LATIN.findall(text)) > _SCRIPT_SHARE * sum(map(str.isalpha, text)):
        return True
    language, chance = _identifier().classify(text)
    # `zxx` is for what is no language, such as code.
    return language not in ("en", "zxx") and chance > _SURE


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
