"""What people conventionally call their fields."""

import re
from collections.abc import Iterable

INPUTS = frozenset(
    {"text", "input", "question", "prompt", "query", "sentence", "utterance", "problem"}
    | {"message", "review", "ticket", "comment", "content", "body", "description", "request"}
)
CONTEXTS = frozenset(
    {"context", "passage", "document", "table", "table_title", "title", "subject", "instruction"}
    | {"premise", "hypothesis", "sentence1", "sentence2", "options", "choices"}
    | {prefix + letter for prefix in ("", "option_", "choice_") for letter in "abcde"}
)
"""Part of the input too, but seldom all of it."""
HEADINGS = frozenset({"title", "subject", "table_title"})
"""Context that is often written after a row was labelled."""
TOOLS_ANSWERS = frozenset({"ideal", "expectedoutput"})
"""Other tools' names, which yield to any of the rest."""
ANSWERS = frozenset(
    {"answer", "answers", "label", "labels", "output", "target", "correct", "correct_answer"}
    | {"gold", "expected", "expected_output", "ground_truth", "completion", "answer_key"}
    | TOOLS_ANSWERS
)
LIKELY_ANSWERS = frozenset(
    {"category", "class", "intent", "sentiment", "response", "summary", "topic", "tag", "rating"}
)
"""The answer, unless a field has a name from `ANSWERS`."""
REMARKS = frozenset({"note", "notes", "remark", "remarks", "comments"})
OUTPUTS = frozenset({"output", "completion", "response"})
"""In a log, these hold what a model said, whether right or wrong."""
TRUTH_WORDS = frozenset(
    {"true", "truth", "gold", "golden", "correct", "corrected", "expected", "actual", "human"}
)
PREDICTION_WORDS = frozenset({"pred", "predicted", "prediction", "model", "llm"})
RATIONALES = frozenset({"rationale", "solution", "reasoning", "explanation"})
CONVENTIONAL = INPUTS | CONTEXTS | ANSWERS | LIKELY_ANSWERS | RATIONALES
SPLITS = frozenset({"train", "training", "validation", "valid", "val", "dev", "eval", "test"})

_NOTE = re.compile(
    r"(.*_)?(notes?|remarks?|comments|url|date|time|annotator|reviewer|labell?er|author|by)"
)
_BOOKKEEPING = re.compile(
    r"(.*_)?(timestamp|at|split|meta|metadata)|(created|updated)(_by)?"
    r"|tools|tool_choice|functions|parallel_tool_calls"
)
_TIME = re.compile(r"(.*_)?(date|time|datetime|timestamp|at)|created|updated")
_CLASS_WORDS = frozenset({"label", "labels", "class", "category", "intent", "code", "topic", "tag"})
_OWNER_ID = re.compile(
    r"(.*_)?(user|customer|client|account|author|annotator|worker|speaker|session|conversation"
    r"|thread|batch|doc|document|order|patient|participant|student)_(id|uid|uuid|guid)"
)
_GROUP_ID = re.compile(r".+_(id|uid|uuid|guid)")
_LABELLING_WORDS = frozenset({"annotator", "labeler", "labeller", "rater", "worker", "batch"})
_ROW_ID = re.compile(r"(.*_)?(id|uid|uuid|guid)|idx|index|row|no|nr|unnamed_\d+|index_level_\d+|")


def plain(name: str) -> str:
    """Normalises a name: `Ticket ID`, `ticketId` and `data.ticket-id` are all `ticket_id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.removeprefix("data."))
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def named(fields: Iterable[str], convention: frozenset[str]) -> list[str]:
    return [field for field in fields if plain(field) in convention]


def has_word(name: str, words: frozenset[str]) -> bool:
    return not words.isdisjoint(plain(name).split("_"))


def is_time(name: str) -> bool:
    """A name such as `created_at` or `order_date`."""
    return _TIME.fullmatch(plain(name)) is not None


def is_class(name: str) -> bool:
    """A name such as `label` or `intent_id`, whose values are classes even if they are numbers."""
    return has_word(name, _CLASS_WORDS)


def is_note(name: str) -> bool:
    """A name such as `Remarks` or `created_at`, for what is said about a row."""
    return any(pattern.fullmatch(plain(name)) for pattern in (_NOTE, _BOOKKEEPING))


def stands_alone(chat: str, fields: Iterable[str]) -> bool:
    """Whether no other field could be the chat's answer. `prompt` and `system` copy its turns."""
    others = {plain(field) for field in fields if field != chat} - {"prompt", "system", "source"}
    return all(is_row_id(name) or _BOOKKEEPING.fullmatch(name) for name in others)


def is_plural(name: str) -> bool:
    """A name such as `tags` or `emotions`."""
    return re.search(r"[^sui]s$", plain(name)) is not None


def is_owner_id(name: str) -> bool:
    """An id that says whose a row is, and so repeats without being a class."""
    return _OWNER_ID.fullmatch(plain(name)) is not None


def may_name_group(name: str) -> bool:
    """An id of what a row is about, such as `patient_id`: not of its class, or its labelling."""
    is_id = _GROUP_ID.fullmatch(plain(name)) is not None
    return is_id and not has_word(name, _CLASS_WORDS | _LABELLING_WORDS)


def is_row_id(name: str) -> bool:
    """An id, or the unnamed index that a data frame writes."""
    return _ROW_ID.fullmatch(plain(name)) is not None
