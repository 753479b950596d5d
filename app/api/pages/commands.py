"""The commands that a report offers, ready to paste into a shell."""

import json
from dataclasses import dataclass
from shlex import quote

from app.engine.scheduling.next_steps import resume_command
from casebook.prompting.fields import input_values
from casebook.schemas.job import Job
from casebook.schemas.values import Row

_LONGEST_SAMPLE = 200


@dataclass(frozen=True)
class Commands:
    job: Job
    url: str
    """The service's, as the browser reached it."""
    needs_key: bool

    def call(self, exemplar: Row) -> str:
        task = self.job.spec.task
        values = {
            name: value if len(value) <= _LONGEST_SAMPLE and not task.conversation else "Your input"
            for name, value in input_values(task, exemplar).items()
        }
        text = (
            json.dumps(values, ensure_ascii=False) if len(values) > 1 else "".join(values.values())
        )
        body = {"model": self.job.id, "messages": [{"role": "user", "content": text}]}
        return self._curl("/v1/chat/completions", body)

    def resume(self) -> str:
        return f"{resume_command(self.job)} --url {quote(self.url)}"

    def go_on(self) -> str:
        return self._curl("/v1/jobs", {"continue_from": self.job.id})

    def _curl(self, path: str, body: object) -> str:
        lines = [f"curl {quote(self.url + path)}"]
        if self.needs_key:
            lines.append('-H "Authorization: Bearer $CASEBOOK_API_KEY"')
        lines += [
            "-H 'Content-Type: application/json'",
            f"-d {quote(json.dumps(body, ensure_ascii=False))}",
        ]
        return " \\\n  ".join(lines)
