"""Where in a reply its answer stands. Every pattern here takes linear time."""

import re
from collections import deque

from app.domain.task import Task

SPAN = 2000
"""A short answer is looked for in this many characters around its place."""
FINAL_MARK = "####"
"""GSM8K's mark between the working and the answer."""

_MARK = re.compile(
    r"\\boxed\{(?P<boxed>(?:[^{}]|\{[^{}]{0,100}\}){1,100})\}"
    # Elsewhere than on the last line or before a number, #### starts a Markdown heading.
    r"|####(?=[^\n#]{1,200}\Z|[ $-]{1,3}[\d.,/]{1,40}%?\n)"
    r"|\b(?:answer|label|(?:correct|right|best) (?:option|choice))[*_\" ]{0,4}"
    r"(?:[:：=]|- |(?<= )(?:is|would be)\b[*_]{0,2}:?)"
    r"|\bfinal answer[*_]{0,2}\n",
    re.IGNORECASE,
)
_FENCED = re.compile(r"```(?:[\w+#-]{0,20}[ \r]{0,3}\n(?!```))?(.*?)(?:```|\Z)", re.DOTALL)
_CONCLUDING = re.compile(r"[\W_]{0,8}(?:therefore|thus|hence|so|in conclusion)\b", re.IGNORECASE)
_WHOLE = re.compile(r"(?:[.!。]|\*\*)[*\"')]{0,4}$|^\W{0,4}\w\W{0,4}$|^\(?[A-Z]\)")
_CUE = re.compile(r"\A(?:\*\*)?(?:Answer|Label):(?:\*\*)?")


def block_opening(task: Task) -> str:
    """How each block of a text prompt begins."""
    return "Input:" if len(task.input_fields) == 1 else f"{task.input_fields[0]}:"


def own_part(task: Task, reply: str) -> str:
    """The reply up to where the model runs on into an example of its own making."""
    return reply.rstrip().partition(f"\n{block_opening(task)} ")[0].strip()


def marked(reply: str) -> list[str]:
    """What follows each of the last few marks such as `Answer:`, the last one first."""
    marks = deque(_MARK.finditer(reply), maxlen=4)
    spans = [mark["boxed"] or reply[mark.end() :].removeprefix("**").strip() for mark in marks]
    return [span for span in reversed(spans) if span]


def unfenced(text: str) -> str:
    """The inside of the code fence that the text opens with, or else the text."""
    fenced = _FENCED.match(text)
    return fenced[1].strip() if fenced else text


def without_cue(text: str) -> str:
    """Chat models repeat the word that a text prompt ends in."""
    return _CUE.sub("", text).strip()


def first_line(text: str) -> str:
    return unfenced(text).partition("\n")[0].strip()[:SPAN]


def last_line(text: str) -> str:
    return text.rstrip("`$\\] \r\n").rpartition("\n")[2].strip()[-SPAN:]


def conclusions(reply: str) -> list[str]:
    """The lines in which an unmarked reply may conclude, the likeliest first.

    The last line of a reply that the output cap cut off is part of the working, and is left out.
    """
    lines = reply[-SPAN:].splitlines()
    last = last_line(reply)
    whole = len(lines) == 1 or _WHOLE.search(last) or last.replace(" ", "").isalpha()
    return ([last] if whole else []) + list(filter(_CONCLUDING.match, lines))[-1:]


def first_paragraph(text: str) -> str:
    return unfenced(text) if text.startswith("```") else text.partition("\n\n")[0]
