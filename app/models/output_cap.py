"""The search for an output cap under which a model gets to answer, and that its server takes."""

from dataclasses import dataclass, replace
from math import inf
from typing import Self

from cachetools import LRUCache

from app.models.language_model import Reply
from casebook.prompting.dialect import LEAST_CAP, Dialect
from casebook.schemas.prompt import Prompt

THINKING_CAPS = (4_096, 32_768)
"""Each step costs a billed call, so there are few."""
MOST_IN_VAIN = 3
"""By so many, the replies that never ended may outnumber those that a higher cap let finish."""
_MARGIN = 4
"""How many times as long as a wordy reply the next ones may be."""
_FINEST_STEP = 256
_REMEMBERED = 1024


@dataclass(frozen=True)
class CapSearch:
    """Where one prompt stands. Every step narrows it, so it comes to an end."""

    cap: int | None
    """What to send next. None leaves it to the server, which knows what room there is."""
    too_low: int
    """What the answer alone needs, or the highest cap that ran out."""
    too_high: int | None = None
    """The lowest cap that was refused."""
    tried_none: bool = False
    overflowed: bool = False
    """A cap was refused because it did not fit beside this prompt."""
    is_wordy: bool = False
    """The cap was raised for the words before an answer, and not for thinking."""

    @classmethod
    def begin(cls, dialect: Dialect, reply_tokens: int, room: int | None) -> Self:
        cap = dialect.first_cap(reply_tokens, room)
        return cls(cap, max(reply_tokens, LEAST_CAP), tried_none=cap is None)

    @property
    def is_raised(self) -> bool:
        return self.cap is None or self.cap > self.too_low

    def after_running_out(self, written: int, room: int | None) -> Self | None:
        """The next step, if there is one. `room` is what the stated context leaves."""
        tried = replace(self, too_low=max(self.too_low, self.cap or written), is_wordy=False)
        if self.too_high:
            return tried._between(self.too_high)
        steps = (min(step, room or step) for step in THINKING_CAPS)
        higher = next((step for step in steps if step > tried.too_low), None)
        return replace(tried, cap=higher) if higher and self.cap else None

    def after_wordy_reply(self, written: int, room: int | None) -> Self | None:
        """The next step after a cut reply in words, if there is one.

        Words get only the first of the steps, since some models never stop writing.
        """
        if (self.cap or inf) >= THINKING_CAPS[0]:
            return None
        step = self.after_running_out(written, room)
        return replace(step, is_wordy=True) if step else None

    def after_refusal(self, overflowed: bool) -> Self | None:
        too_high = self.cap or self.too_high or THINKING_CAPS[0]
        tried = replace(self, too_high=too_high, overflowed=overflowed)
        if self.tried_none:
            return tried._between(too_high)
        return replace(tried, cap=None, tried_none=True)

    def _between(self, too_high: int) -> Self | None:
        if too_high - self.too_low <= max(_FINEST_STEP, too_high // 8):
            return None
        return replace(self, cap=(self.too_low + too_high) // 2)


class OutputCaps:
    """The searches of one client's prompts. Calls are single attempts, so it remembers for them."""

    def __init__(self) -> None:
        self._under_way: LRUCache[int, CapSearch] = LRUCache(_REMEMBERED)
        self._hopeless_tokens = inf
        """The shortest prompt that fitted under no cap. Longer ones are not searched for."""
        self._in_vain = 0

    def current(self, prompt: Prompt, dialect: Dialect, room: int | None) -> CapSearch:
        known = self._under_way.get(hash(prompt.text))
        return known or CapSearch.begin(dialect, prompt.reply_tokens, room)

    def move(self, prompt: Prompt, tried: CapSearch, step: CapSearch | None) -> bool:
        """Go on from `tried` to `step`, and say whether another attempt is worth making."""
        if step is None and tried.overflowed:
            self._hopeless_tokens = min(self._hopeless_tokens, prompt.tokens)
        if step is None or (step.overflowed and prompt.tokens >= self._hopeless_tokens):
            return False
        # Another sample of this prompt may have got further meanwhile.
        if self._under_way.get(hash(prompt.text), tried) == tried:
            self._under_way[hash(prompt.text)] = step
        return True

    def make_room_for_words(
        self, prompt: Prompt, tried: CapSearch, written: int, room: int | None
    ) -> bool:
        """After a reply that was cut before its answer: whether another attempt is worth making."""
        step = tried.after_wordy_reply(written, room) if self._in_vain < MOST_IN_VAIN else None
        return self.move(prompt, tried, step)

    def learn(self, dialect: Dialect, search: CapSearch, reply: Reply) -> Dialect:
        """The dialect, with the cap that other prompts start from after this one's last reply."""
        if not search.is_wordy:
            # Only now, or one prompt that is too long would lower the cap for all the others.
            return dialect.with_cap(search.cap) if search.too_high else dialect
        self._in_vain += 1 if reply.cut_off else -1
        needed = _MARGIN * reply.completion_tokens
        needed = min(needed, search.cap or needed)
        # A model that never stops would use up whatever cap it is given, on every call.
        return (
            dialect if reply.cut_off or needed <= dialect.output_cap else dialect.with_cap(needed)
        )
