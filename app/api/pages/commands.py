"""The commands and code that a page offers. Each runs as it is, on the service that shows it."""

import json
from dataclasses import dataclass
from shlex import join, quote

from app.evaluation.ways import Way
from casebook.prompting.lookup import as_text, field_value, has_field
from casebook.schemas.cascade import CASCADE
from casebook.schemas.job import FINISHED, Job
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_LONGEST_SAMPLE = 200
_NEW_ALIAS = "my-app"
_ASK = """\
def ask(messages):  # Only called if the classifier is unsure.
    print(messages)
    return ""  # Call your model here, and return its text.
"""


@dataclass(frozen=True)
class Snippet:
    title: str
    note: str
    code: str


@dataclass(frozen=True)
class Commands:
    url: str
    """The service's, as the browser reached it."""
    needs_key: bool

    def casebook(self, *words: str) -> str:
        return join(["casebook", *words, "--url", self.url])

    def curl(self, path: str, body: object) -> str:
        lines = [f"curl {quote(self.url + path)}"]
        if self.needs_key:
            lines.append('-H "Authorization: Bearer $CASEBOOK_API_KEY"')
        lines += [
            "-H 'Content-Type: application/json'",
            f"-d {quote(json.dumps(body, ensure_ascii=False))}",
        ]
        return " \\\n  ".join(lines)


@dataclass(frozen=True)
class Usage:
    """How to use one of a job's ways to answer."""

    commands: Commands
    job: Job
    way: Way
    row: Row
    """The snippets send its input."""
    alias: str | None
    """One that already names this way."""
    can_promote: bool
    is_chosen_prompt: bool
    """It is what the job's id stands for on the OpenAI-style routes."""

    def snippets(self) -> list[Snippet]:
        offered = [self._answer(), self._answer_file(), self._from_openai(), self._in_python()]
        return list(filter(None, offered))

    def _answer(self) -> Snippet:
        body = {"inputs": [self._input], **({} if self.alias else {"recipe": self.way.id})}
        code = self.commands.curl(f"/v1/jobs/{self.alias or self.job.id}/predictions", body)
        return Snippet("Get answers", "Send one input, or many.", code)

    def _answer_file(self) -> Snippet | None:
        if self.job.status not in FINISHED:
            return None
        recipe = [] if self.alias else ["--recipe", self.way.id]
        words = [self.alias or self.job.id, "inputs.csv", "-o", "answers.csv", *recipe]
        note = f"Save the inputs as `inputs.csv`, with the header `{','.join(self._input)}`."
        return Snippet("Answer a whole file", note, self.commands.casebook("predict", *words))

    def _from_openai(self) -> Snippet | None:
        if self.alias or not self.can_promote:
            if not (self.alias or self.is_chosen_prompt):
                return None
            model, promotion = self.alias or self.job.id, ""
        else:
            model = _NEW_ALIAS
            promote = self.commands.casebook("promote", model, self.job.id, "--recipe", self.way.id)
            promotion = f"{promote} &&\n"
        body = {"model": model, "messages": [{"role": "user", "content": self._message}]}
        note = f"Point the client at `{self.commands.url}/v1`, with `{model}` as its model."
        if promotion:
            note = f"Give it a name, which you can later move to a better job. {note}"
        code = promotion + self.commands.curl("/v1/chat/completions", body)
        return Snippet("From an OpenAI client", note, code)

    def _in_python(self) -> Snippet:
        if self.way.prompt is None:
            note, use = "get the same answers.", "print(prompter.answer(row, ask=None))"
        elif self.way.id == CASCADE:
            note, use = "get the same answers.", f"\n{_ASK}\nprint(prompter.answer(row, ask))"
        else:
            note, use = "build the same prompts.", "print(prompter.messages(row))"
        code = (
            "from casebook import Client, Prompter\n\n"
            f"job = Client({self.commands.url!r}).job({self.job.id!r})\n"
            f"file = job.export({self.job.id + '.casebook'!r}, recipe={self.way.id!r})\n\n"
            "prompter = Prompter.load(file)\n"
            f"row = {self._input!r}\n{use}"
        )
        return Snippet("In Python, with no service", f"Export it once, and {note}", code)

    @property
    def _input(self) -> Row:
        return _short_input(self.job.spec.task, self.row)

    @property
    def _message(self) -> str:
        if self.job.spec.task.conversation:
            return "Hello"
        values = self._input
        return as_text(values if len(values) > 1 else next(iter(values.values())))


def _short_input(task: Task, row: Row) -> Row:
    if task.conversation:
        return {task.input_fields[0]: [{"role": "user", "content": "Hello"}]}
    values = {name: field_value(row, name) for name in task.given_fields if has_field(row, name)}
    if task.metric == "choice":  # a list of options cannot be cut
        return values
    return {
        name: value if len(as_text(value)) <= _LONGEST_SAMPLE else as_text(value)[:_LONGEST_SAMPLE]
        for name, value in values.items()
    }
