"""The typed client of a Casebook service."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack
from urllib.parse import quote

from casebook._data import Data, as_source
from casebook._draft import Draft
from casebook._job import Job, Progress, parsed
from casebook._transport import PATIENCE_SECONDS, Json, Transport, job_path
from casebook.schemas.dataset import Dataset, FoundDataset, UploadedDataset
from casebook.schemas.job import Status
from casebook.schemas.replies import Alias, Estimate, ServedModel
from casebook.schemas.spec import ROW_SOURCES
from casebook.schemas.values import Row
from casebook.scorer import Metric, ScorerServer

Part = Mapping[str, Any]


class _SharedFields(TypedDict, total=False):
    name: str
    target_llm: Part
    judge_llm: Part
    scorer: Part
    budget: Part
    webhook: Part


class JobFields(_SharedFields, total=False):
    """The fields of a job, as in the body of `POST /v1/jobs`."""

    validation: int | Data
    holdout: int | Data
    task: Part
    llm: Part
    teacher_llm: Part
    search: Part
    continue_from: "Job | str"


class EvaluationFields(_SharedFields, total=False):
    against: "Job | str"
    against_llm: Part
    recipe: str
    compare: Sequence[Part]
    task: Part


class BacklogFields(TypedDict, total=False):
    name: str
    recipe: str
    target_llm: Part
    budget: Part
    webhook: Part


class Client:
    """Calls a running service.

    Every refusal is a `CasebookError`, with the API's `code`, `message` and `param`.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        patience: float = PATIENCE_SECONDS,
        on_outage: Callable[[str], object] | None = None,
    ) -> None:
        """By default CASEBOOK_URL, or else this machine's port 8000, and CASEBOOK_API_KEY.

        A request is repeated for up to `patience` seconds while the service is down, and
        `on_outage` is given a line that says so.
        """
        url = url or os.environ.get("CASEBOOK_URL") or "http://127.0.0.1:8000"
        self._transport = Transport(
            url,
            api_key or os.environ.get("CASEBOOK_API_KEY"),
            patience=patience,
            on_outage=on_outage,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def stop_retrying(self) -> None:
        """Stop waiting out outages, in a request that is under way too."""
        self._transport.patience = 0

    def run(
        self,
        data: Data | None = None,
        *,
        metric: str | Metric | None = None,
        progress: Progress = True,
        **fields: Unpack[JobFields],
    ) -> Job:
        """Submit a job and wait for it. Raises `JobStopped` unless it succeeds. Ctrl-C pauses it.

        `metric` is the name of one, or a function that scores each reply on this thread.
        """
        body = _body(fields, dataset=data)
        if isinstance(metric, str):
            body["task"], metric = {**body.get("task", {}), "metric": metric}, None
        with self.draft(body, metric=metric) as draft:
            return draft.run(progress=progress)

    def evaluate(
        self,
        job: Job | str,
        holdout: Data,
        *,
        metric: Metric | None = None,
        progress: Progress = True,
        **fields: Unpack[EvaluationFields],
    ) -> Job:
        """Score a job or an alias on new rows, and wait. The score is in `result.holdout`."""
        with self.draft(_body(fields, evaluate=job, holdout=holdout), metric=metric) as draft:
            return draft.run(progress=progress)

    def predict(
        self,
        job: Job | str,
        data: Data | Iterable[str],
        *,
        progress: Progress = True,
        **fields: Unpack[BacklogFields],
    ) -> Job:
        """Answer a backlog with a job or an alias, and wait. Ctrl-C pauses it.

        Where the task has one input field, a row may be its text. The answers are in the new
        job's `output()`. For a few inputs and no job, see `Job.predict`.
        """
        body = _body(fields, predict=job, dataset=data)
        if isinstance(rows := body["dataset"], list) and any(isinstance(r, str) for r in rows):
            body["dataset"] = self.job(body["predict"])._rows(rows)
        with self.draft(body) as draft:
            return draft.run(progress=progress)

    def revise(
        self,
        job: Job | str,
        data: Data,
        *,
        name: str | None = None,
        webhook: Part | None = None,
        progress: Progress = True,
    ) -> Job:
        """Refit a job or an alias on corrected rows, with no call, and wait.

        `data` is all the rows as they are now. `spec.changes` counts what differs.
        """
        with self.draft(_body({}, revise=job, dataset=data, name=name, webhook=webhook)) as draft:
            return draft.run(progress=progress)

    def compare(
        self,
        job: Job | str,
        holdout: Data,
        models: Sequence[Part],
        *,
        metric: Metric | None = None,
        progress: Progress = True,
        **fields: Unpack[EvaluationFields],
    ) -> Job:
        """Score a job's prompt on its own model and up to 8 more, and wait.

        Each model is like a job's `llm`. The scores, costs and latencies are in `result.models`.
        """
        fields["compare"] = models
        return self.evaluate(job, holdout, metric=metric, progress=progress, **fields)

    def submit(self, data: Data | None = None, **fields: Unpack[JobFields]) -> Job:
        """Like `run`, without waiting. However often it is retried, it makes one job."""
        with self.draft(_body(fields, dataset=data)) as draft:
            return draft.submit()

    def estimate(self, data: Data | None = None, **fields: Unpack[JobFields]) -> Estimate:
        """What the job would spend. Calls no model, and stores nothing."""
        with self.draft(_body(fields, dataset=data)) as draft:
            return draft.estimate()

    def draft(
        self,
        body: Mapping[str, Any],
        *,
        metric: Metric | ScorerServer | None = None,
        encoding: str | None = None,
    ) -> AbstractContextManager[Draft]:
        """Prepare any body of `POST /v1/jobs`, to estimate it and then run it with one upload.

        A `Path` in place of rows is uploaded, and is deleted on leaving if no job was submitted.
        `encoding` is that of those files.
        """
        return Draft._opened(self._transport, body, metric, encoding)

    def job(self, id: str) -> Job:
        """Read a job by its id, or by an alias, which brings its own recipe."""
        return Job._of(self._transport, self._transport.get(job_path(id)), id)

    def jobs(self, search: str | None = None, *, status: Status | None = None) -> Iterator[Job]:
        """List jobs, newest first. `search` looks in names, aliases, ids and datasets' names."""
        found = self._transport.every("/v1/jobs", q=search, status=status)
        return (Job._of(self._transport, each) for each in found)

    def upload(
        self, data: Data, name: str | None = None, *, encoding: str | None = None
    ) -> UploadedDataset:
        """Store rows once, for several jobs. `encoding` is that of a text file, such as `gbk`."""
        source = as_source(data)
        if isinstance(source, str):
            return UploadedDataset(**dict(self.dataset(source)))
        if isinstance(source, Path):
            return parsed(
                UploadedDataset, self._transport.upload(source, name=name, encoding=encoding)
            )
        body = {"name": name or "rows", "rows": source}
        return parsed(UploadedDataset, self._transport.create("/v1/datasets", body))

    def dataset(self, id: str) -> Dataset:
        return parsed(Dataset, self._transport.get(_path("datasets", id)))

    def datasets(self) -> Iterator[Dataset]:
        return (parsed(Dataset, each) for each in self._transport.every("/v1/datasets"))

    def search_datasets(self, text: str) -> list[FoundDataset]:
        """List the datasets in which a row holds this text, whatever its case and spacing."""
        found = self._transport.post("/v1/datasets/search", {"text": text})["data"]
        return [parsed(FoundDataset, each) for each in found]

    def rows(self, dataset: Dataset | str) -> Iterator[Row]:
        return self._transport.every(f"{_path('datasets', dataset)}/rows")

    def delete_dataset(self, dataset: Dataset | str, *, jobs: bool = False) -> None:
        """With `jobs`, also delete the jobs that use it. If an alias names one, nothing goes."""
        self._transport.delete(_path("datasets", dataset) + ("?jobs=true" if jobs else ""))

    def promote(
        self,
        alias: str,
        job: Job | str,
        *,
        recipe: str | None = None,
        require: Literal["level", "ahead"] | None = None,
        force: bool = False,
    ) -> Alias:
        """Point an alias at a job. With `require`, only if the job's advice is at least that.

        A job that is `behind`, or has not succeeded, needs `force`.
        """
        body = {"job": _id(job), "recipe": recipe, "require": require, "force": force}
        return parsed(Alias, self._transport.put(_path("aliases", alias), body))

    def alias(self, name: str) -> Alias:
        return parsed(Alias, self._transport.get(_path("aliases", name)))

    def aliases(self) -> Iterator[Alias]:
        return (parsed(Alias, each) for each in self._transport.every("/v1/aliases"))

    def delete_alias(self, name: str) -> None:
        self._transport.delete(_path("aliases", name))

    def model(self, name: str) -> ServedModel:
        return parsed(ServedModel, self._transport.get(_path("models", name)))

    def models(self) -> list[ServedModel]:
        return [parsed(ServedModel, each) for each in self._transport.get("/v1/models")["data"]]

    def chat_completion(self, model: Job | str, messages: list[Any], **fields: Any) -> Json:
        """Ask through the drop-in route. To stream, point OpenAI's own client at /v1."""
        body = {"model": _id(model), "messages": messages, **fields, "stream": None}
        return dict(self._transport.post_paid("/v1/chat/completions", body))

    def response(self, model: Job | str, input: str | list[Any], **fields: Any) -> Json:
        """Ask through the drop-in route that has the shape of OpenAI's Responses API."""
        body = {"model": _id(model), "input": input, **fields, "stream": None}
        return dict(self._transport.post_paid("/v1/responses", body))

    def is_alive(self) -> bool:
        return self._transport.answers("/healthz")

    def is_ready(self) -> bool:
        return self._transport.answers("/readyz")

    def metrics(self) -> str:
        """The service's metrics, in Prometheus's text format."""
        self._transport.download("/metrics", text := io.BytesIO())
        return text.getvalue().decode()


def _body(fields: Mapping[str, Any], **more: Any) -> Json:
    body = {name: _id(value) for name, value in {**fields, **more}.items() if value is not None}
    sources = {
        name: given for name in ROW_SOURCES if not isinstance(given := body.get(name, 0), int)
    }
    return body | {name: as_source(given) for name, given in sources.items()}


def _id(value: Any) -> Any:
    if isinstance(value, Job):
        return value._read_as
    return value.id if isinstance(value, Dataset) else value


def _path(kind: str, which: Dataset | str) -> str:
    return f"/v1/{kind}/{quote(_id(which), safe='')}"
