"""The manual's list of codes is the source's, and its links lead somewhere."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

from app.datasets.checks.rows import _FINDINGS
from app.models.language_model import Fault

ROOT = Path(__file__).parents[1]
PAGES = [
    *(ROOT / name for name in ("README.md", "CHANGELOG.md", "examples/README.md")),
    *sorted((ROOT / "docs").rglob("*.md")),
]

MAKES_A_NOTICE = re.compile(r"\b(Notice|JobError|_?warn)\(")
SPLITS = ("validation", "holdout")
# The codes behind each expression that is neither a string nor a constant.
COMPUTED = {
    ("app/datasets/checks/rows.py", "code"): list(_FINDINGS),
    ("app/datasets/inference/answer_lists.py", "code"): re.findall(
        r'found\["(\w+)"\] =', (ROOT / "app/datasets/inference/answer_lists.py").read_text()
    ),
    ("app/engine/calling/job_caller.py", "failure.fault"): list(Fault),
    ("app/engine/calling/ledger.py", "code"): [],  # Its callers' codes.
    ("app/engine/calling/scorers.py", "error.code"): ["slow_pattern"],
    ("app/engine/optimize/planning/division.py", "code"): [],  # Its callers' codes.
    ("app/engine/optimize/planning/division.py", "f'{name}_rows_in_pool'"): [
        f"{name}_rows_in_pool" for name in SPLITS
    ],
    ("app/engine/optimize/planning/division.py", "f'{name}_rows_overlap'"): [
        f"{name}_rows_overlap" for name in SPLITS
    ],
    ("app/models/language_model.py", "self.fault"): list(Fault),
}


def code_expressions(source):
    """The expression that gives the code, in each call that makes a notice."""
    for call in ast.walk(ast.parse(source)):
        if not isinstance(call, ast.Call):
            continue
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
        if name in ("Notice", "JobError", "warn", "_warn"):
            yield from (each.value for each in call.keywords if each.arg == "code")
        if name in ("warn", "_warn") and len(call.args) == 2:
            yield call.args[0]


def codes_in_source():
    sources = {
        path.relative_to(ROOT).as_posix(): path.read_text()
        for folder in ("app", "client/casebook", "worker")
        for path in (ROOT / folder).rglob("*.py")
    }
    constant = re.compile(r'^([A-Z_]+) = "(\w+)"$', re.MULTILINE)
    anywhere = dict(constant.findall("\n".join(sources.values())))
    codes = set()
    for file, source in sources.items():
        if not MAKES_A_NOTICE.search(source):
            continue
        constants = anywhere | dict(constant.findall(source))
        for expression in code_expressions(source):
            written = ast.unparse(expression)
            if isinstance(expression, ast.Constant):
                codes.add(expression.value)
            elif written in constants:
                codes.add(constants[written])
            elif (file, written) in COMPUTED:
                codes.update(map(str, COMPUTED[file, written]))
            else:
                is_passed_on = written.endswith(".code")
                assert is_passed_on, f"Add the codes of `{written}` in {file} to COMPUTED."
    return codes


def codes_in_manual():
    page = (ROOT / "docs/api.md").read_text()
    section = page.partition("\n## Warnings\n")[2].partition("\n## ")[0]
    first_cells = re.findall(r"^\|([^|]*)\|", section, re.MULTILINE)
    return re.findall(r"`([^`]+)`", " ".join(first_cells))


def test_every_code_is_listed_once_and_no_other():
    assert Counter(codes_in_manual()) == Counter(codes_in_source())


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them of headings."""
    seen = Counter()
    for heading in re.findall(r"^#+ +(.+)$", prose(page), re.MULTILINE):
        text = re.sub(r"\]\([^)]*\)", "", heading.strip().lower())
        anchor = re.sub(r"[^\w -]", "", text).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def relative_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    targets = re.findall(r'(?:\]\(|^\[[^\]]+\]: +|\b(?:src|href)=")([^\s)"]+)', text, re.MULTILINE)
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_relative_link_resolves(page):
    assert [link for link in relative_links(page) if not resolves(page, link)] == []
