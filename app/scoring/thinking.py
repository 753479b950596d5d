"""Thinking that a model writes into its reply, between tags."""

import re

_NAME = r"(?:seed:)?(?:think(?:ing)?|thoughts?|reason(?:ing)?|reflection|analysis|scratchpad)"
_OPEN = re.compile(
    rf"(?:^|(?<=>)) {{0,8}}(?:[<\[◁]{_NAME}[>\]▷]|<\|(?:begin_of|start)_{_NAME}\|>"
    rf"|<\|channel\|?>{_NAME})",
    re.IGNORECASE | re.MULTILINE,
)
_CLOSE = re.compile(
    rf"[<\[◁]/{_NAME}[>\]▷]|<\|end_(?:of_)?{_NAME}\|>|<\|channel\|>final<\|message\|>|<channel\|>",
    re.IGNORECASE,
)
_SPECIAL_TOKEN = re.compile(r"<\|\w{1,30}\|>")


def without_thinking(reply: str) -> str:
    """What follows the thinking, or else what precedes it. Thinking that never ends is dropped."""
    *earlier, last = _CLOSE.split(reply)
    answer = _OPEN.split(last, maxsplit=1)[0]
    if earlier and not answer.strip():
        # Some servers leave out the opening tag, and then all that precedes is thinking.
        before, *thought = _OPEN.split(earlier[0], maxsplit=1)
        answer = before if thought else ""
    return _SPECIAL_TOKEN.sub("", answer).strip() if earlier else answer.strip()


def opening_thoughts(reply: str) -> tuple[str, str | None]:
    """The thinking that a reply opens with, if any, and what follows. None if it never ends."""
    if not _OPEN.match(reply):
        return "", reply
    closed = _CLOSE.search(reply)
    return (reply[: closed.end()], reply[closed.end() :]) if closed else (reply, None)


def names_thinking(pattern: str) -> bool:
    """Whether a caller's pattern finds its way by these tags, and so needs them."""
    return bool(re.search(rf"/{_NAME}", pattern, re.IGNORECASE))
