"""Thinking that a model writes into its reply, between tags or fixed phrases."""

import re

_NAME = r"(?:\w{1,9}:)?(?:think(?:ing)?|thoughts?|reason(?:ing)?|reflection|analysis|scratchpad)"
_FORMS = [
    (rf"[<\[◁]{_NAME}[>\]▷]", rf"[<\[◁]/{_NAME}[>\]▷]"),
    (rf"<\|(?:begin_of|start)_{_NAME}\|>", rf"<\|end_(?:of_)?{_NAME}\|>"),
    (rf"<\|channel\|>{_NAME}", r"<\|channel\|>final(?: ?<\|constrain\|>\w{1,20})?<\|message\|>"),
    # The same, from a server that drops the tokens and leaves the words between them.
    (r"\A(?-i:analysis(?=[A-Z][\w']{0,20} [a-z]|(?s:.*)assistantfinal))", "assistantfinal"),
    (rf"<\|channel>{_NAME}", r"<channel\|>"),
    (r'<details type="reasoning"', r'\A<details type="reasoning"(?s:.*?)</details>'),
    (rf"\A```{_NAME}\n", rf"\A```{_NAME}\n(?s:.*?)```"),
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),
    ("<unused94>", "<unused95>"),
    (r"\AHere is my thought process:", "^Here is my response:"),
    (r"\AHere are my reasoning steps:(?=(?s:.*)\[BEGIN FINAL)", r"\[BEGIN FINAL RESPONSE\]"),
    (r"\AThinking\.\.\.\n(?=(?s:.*)done thinking)", r"^\.\.\.done thinking\."),
]
"""What opens and what closes the thinking. An ending that is common markup includes its start."""
_FLAGS = re.IGNORECASE | re.MULTILINE
_OPEN = re.compile(rf"(?:^|(?<=>)) {{0,8}}(?:{'|'.join(start for start, _ in _FORMS)})", _FLAGS)
_CLOSE = re.compile("|".join(end for _, end in _FORMS), _FLAGS)


def without_thinking(reply: str) -> str:
    """What follows the thinking, or else what precedes it. Thinking that never ends is dropped."""
    *earlier, last = _CLOSE.split(reply)
    answer = _OPEN.split(last, maxsplit=1)[0]
    if earlier and not answer.strip():
        # Some servers leave out the opening tag, and then all that precedes is thinking.
        before, *thought = _OPEN.split(earlier[0], maxsplit=1)
        answer = before if thought else ""
    return answer.strip()


def opening_thoughts(reply: str) -> tuple[str, str | None]:
    """The thinking that a reply opens with, if any, and what follows. None if it never ends."""
    if not _OPEN.match(reply):
        return "", reply
    closed = _CLOSE.search(reply)
    return (reply[: closed.end()], reply[closed.end() :]) if closed else (reply, None)


def names_thinking(pattern: str) -> bool:
    """Whether a caller's pattern finds its way by these tags, and so needs them."""
    return bool(re.search(rf"/{_NAME}", pattern, re.IGNORECASE))
