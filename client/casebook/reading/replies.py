"""Where in a reply its answer stands. Every pattern here takes linear time."""

import re
from collections import deque

from casebook.reading import phrases

SPAN = 2000
"""A short answer is looked for in this many characters around its place."""

_IN_BRACES = r"(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,99}+\}){0,99}+\}){0,99}+\}){1,300}+"
MARK = phrases.compiled(
    rf"\\(?:boxed|fbox)\{{(?P<boxed>{_IN_BRACES})\}}"
    r"|<(?:(?:final_)?answer|label|output|result|response)>(?P<tagged>(?:[^<]|<(?!/)){1,500}+)</"
    # Elsewhere than on the last line or before a number, #### starts a Markdown heading.
    r"|####(?=[^\n#]{1,200}\Z|[ $\-]{1,3}[\d.,/]{1,40}%?\n)"
    r"|\b(?:answer|label|(?:correct|right|best) (?:option|choice))s?[*_\" ]{0,4}"
    r"(?:[:：=]|- |(?<= )(?:is|are|would be)\b[*_]{0,2}:?)"
    rf"|{phrases.ANSWER}[*_ ]{{0,3}}(?:[:：]|{phrases.IS}[:：]?)"
    r"|\bfinal answer[*_]{0,2}\n"
)
_NEXT_BOX = phrases.compiled(
    rf"\}}(?:\\\)|[$ ]){{0,3}}(?:,|,? ?(?:{phrases.AND}|{phrases.OR}))"
    rf"(?:\\\(|[$ ]){{0,3}}\\boxed\{{"
)
_FENCED = re.compile(r"```(?:[\w+#-]{0,20}[ \r]{0,3}\n(?!```))?(.*?)(?:```|\Z)", re.DOTALL)
_BLOCK = re.compile(r"^ {0,8}(`{3,9}|~{3,9})[^`\n]{0,80}\n(.*?)(?:\1 *$|\Z)", re.DOTALL | re.M)
_INLINE_CODE = re.compile(r"`([^`]+)`")
_CONCLUDING = re.compile(r"[\W_]{0,8}(?:therefore|thus|hence|so|in conclusion)\b", re.IGNORECASE)
_WHOLE = re.compile(r"(?:[.!。！।]|\*\*)[*\"')]{0,4}$|^\W{0,4}\w\W{0,4}$|^\(?[A-Z]\)")
_MATHS_OPENING = re.compile(r"\A(?:\$\$|\\\[)\s{1,9}")
_CUE = re.compile(r"\A(?:\*\*)?(?:Answer|Label|Output):(?:\*\*)?")


def marked(reply: str, *, in_prose: bool = False) -> list[str]:
    """What follows each of the last few marks such as `Answer:`, the last one first.

    Prose can speak of an answer or a label in passing, so there a mark must open its line.
    """
    reply = _NEXT_BOX.sub(", ", reply)  # boxes side by side are one answer
    marks = deque(MARK.finditer(reply), maxlen=4)
    spans = [
        mark["boxed"] or mark["tagged"] or reply[mark.end() :].removeprefix("**")
        for mark in marks
        if not in_prose or len(reply[: mark.start()].rpartition("\n")[2].split()) <= 2
    ]
    return [_MATHS_OPENING.sub("", span.strip()) for span in reversed(spans) if span.strip()]


def unfenced(text: str) -> str:
    """The inside of the code fence that the text opens with, or else the text."""
    fenced = _FENCED.match(text)
    return fenced[1].strip() if fenced else text


def as_written(text: str) -> str:
    """Without the cue, fence or backticks that a chat model puts around code."""
    text = without_cue(text)
    inline = _INLINE_CODE.fullmatch(text)
    return inline[1] if inline else code_block(text)


def code_block(text: str) -> str:
    """The inside of a fence that at most one line announces, or else the text."""
    lead, fence, rest = text.partition("```")
    if fence and "\n" not in lead.strip() and lead.rstrip()[-1:] in ("", ":", "："):
        return unfenced(fence + rest)
    return text


def code_in(text: str) -> str:
    """The longest fenced block with its indentation, whatever is said around it, or the text."""
    blocks = [found[2].rstrip() for found in _BLOCK.finditer(text)]
    return max(blocks, key=len) if blocks else as_written(text)


def without_cue(text: str) -> str:
    """The text without an opening `Answer:`, which chat models repeat from a text prompt."""
    return _CUE.sub("", text).strip()


def first_line(text: str) -> str:
    return unfenced(text).partition("\n")[0].strip()[:SPAN]


def last_line(text: str) -> str:
    """The last line that holds more than the end of a fence or a formula."""
    lines = reversed(text[-SPAN:].splitlines())
    return next((line.strip() for line in lines if line.strip("`$\\] ")), "")


def conclusions(reply: str) -> list[str]:
    """The lines in which an unmarked reply may conclude, the likeliest first.

    The last line of a reply that the output cap cut off is part of the working, and is left out.
    """
    lines = reply[-SPAN:].splitlines()
    last = last_line(reply)
    whole = len(lines) == 1 or _WHOLE.search(last) or last.replace(" ", "").isalpha()
    return ([last] if whole else []) + list(filter(_CONCLUDING.match, lines))[-1:]


def first_paragraph(text: str) -> str:
    """Up to a blank line, unless that is inside a fence or only ends an announcement."""
    opening, _, rest = text.partition("\n\n")
    return text if "```" in opening or (rest.startswith("```") and opening[-1:] == ":") else opening
