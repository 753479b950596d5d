"""A job that is ready to be estimated or submitted."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from casebook._job import Job, Progress, hosting, parsed
from casebook._transport import Json, Transport
from casebook.errors import CasebookError
from casebook.schemas.replies import Estimate
from casebook.schemas.spec import ROW_SOURCES
from casebook.scorer import Metric, ScorerServer


class Draft:
    """A job's body with its files uploaded and its scoring function served. See `Client.draft`."""

    def __init__(self, transport: Transport, body: Json, server: ScorerServer | None) -> None:
        self.body = body
        self._transport = transport
        self._server = server
        self._unused_uploads: list[str] = []

    @classmethod
    @contextmanager
    def _opened(
        cls,
        transport: Transport,
        body: Mapping[str, Any],
        metric: Metric | ScorerServer | None,
        encoding: str | None,
    ) -> Iterator[Self]:
        with hosting(transport, metric) as server:
            draft = cls(transport, dict(body), server)
            if server:
                draft.body["scorer"] = server.spec(body.get("scorer") or {})
            try:
                draft._upload_files(encoding)
                yield draft
            finally:
                for dataset_id in draft._unused_uploads:
                    with suppress(CasebookError):
                        transport.delete(f"/v1/datasets/{dataset_id}")

    def estimate(self) -> Estimate:
        return parsed(Estimate, self._transport.post("/v1/jobs/estimate", self.body))

    def submit(self) -> Job:
        job = Job._of(self._transport, self._transport.create("/v1/jobs", self.body))
        self._unused_uploads.clear()
        return job

    def run(self, *, progress: Progress = True) -> Job:
        """Submit the job and wait for it, as `Client.run` does."""
        return self.submit()._follow_or_pause(progress, self._server)

    def _upload_files(self, encoding: str | None) -> None:
        fields = {"encoding": encoding, "backlog": "true" if self.body.get("predict") else None}
        for name in ROW_SOURCES:
            if isinstance(path := self.body.get(name), Path):
                self.body[name] = self._transport.upload(path, **fields)["id"]
                self._unused_uploads.append(self.body[name])
