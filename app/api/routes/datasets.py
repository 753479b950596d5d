"""Datasets."""

from typing import Annotated

from fastapi import Depends, Header, Query
from fastapi.exceptions import RequestValidationError
from pydantic import Field, ValidationError
from starlette.datastructures import FormData, UploadFile

from app.api.bodies import CheckedRequest
from app.api.deps import Ctx, Paging, Who, router_for
from app.api.examples import ROWS
from app.api.tenants import in_thread
from app.datasets.files.sizes import LONGEST_IN_BACKLOG
from app.datasets.values import check_value
from app.store import datasets, deleting, searching
from app.store.caches import forget_deleted
from casebook.errors import Invalid
from casebook.schemas import limits
from casebook.schemas.dataset import Dataset, FoundDataset, UploadedDataset
from casebook.schemas.replies import Page
from casebook.schemas.task import Text
from casebook.schemas.values import Row, Value

router = router_for("Datasets", "/v1/datasets")
_NAME_LENGTH = 200
_BACKLOG = "For a `predict` job: a value that is too long is kept, and only its row gets an error."


class NewDataset(Value):
    name: Annotated[str, Field(max_length=_NAME_LENGTH)] = "rows"
    rows: Annotated[list[Row], Field(json_schema_extra={"minItems": 1})]
    backlog: Annotated[bool, Field(description=_BACKLOG)] = False


class DatasetSearch(Value):
    text: Text
    """Some of a row's text. Case and spacing do not count, and no character is a wildcard."""


# One route takes both forms, so FastAPI cannot work out this part of the document.
_FILE = {"type": "string", "format": "binary"}
_ENCODING = {"type": "string", "description": "Of a text file, such as cp1251 or gbk."}
_PARTS = {
    "file": _FILE,
    "encoding": _ENCODING,
    "backlog": {"type": "boolean", "description": _BACKLOG},
}
_UPLOAD = {"type": "object", "required": ["file"], "properties": _PARTS}
_BODIES = {
    "application/json": {"schema": NewDataset.model_json_schema(), "example": {"rows": ROWS}},
    "multipart/form-data": {"schema": _UPLOAD},
}


async def _own_dataset(context: Ctx, who: Who, dataset_id: str) -> Dataset:
    return await in_thread(datasets.get, context.db, who.tenant, dataset_id)


OwnDataset = Annotated[Dataset, Depends(_own_dataset)]


@router.post(
    "", status_code=201, openapi_extra={"requestBody": {"required": True, "content": _BODIES}}
)
async def create_dataset(
    request: CheckedRequest,
    context: Ctx,
    who: Who,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> UploadedDataset:
    """Upload a CSV, TSV, JSON, JSONL, XLSX or Parquet `file`, or post rows. It never changes.

    The same `Idempotency-Key` with the same name and rows answers with the first dataset.
    """
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        async with request.form(max_files=1, max_fields=4) as form:
            new, encoding = await _from_file(request, form)
    else:
        new = datasets.NewDataset(_name_in(await request.json()), request.rows["rows"])
        encoding = None
    quota = context.settings.quota_of(who.tenant)
    stored = await in_thread(datasets.create, context.db, who.tenant, new, quota, idempotency_key)
    return UploadedDataset(**dict(stored), encoding=encoding)


async def _from_file(
    request: CheckedRequest, form: FormData
) -> tuple[datasets.NewDataset, str | None]:
    """The dataset, and the encoding in which its file was read."""
    file, name, encoding = form.get("file"), form.get("name"), form.get("encoding")
    if not isinstance(file, UploadFile):
        raise Invalid("missing_field", "`file` is missing. With curl: -F file=@rows.csv", "file")
    filename = file.filename or "file"
    name = name if name and isinstance(name, str) else filename
    check_value(name, "The dataset's name")
    encoding = encoding[:_NAME_LENGTH] if encoding and isinstance(encoding, str) else None
    longest = LONGEST_IN_BACKLOG if form.get("backlog") == "true" else limits.VALUE_CHARACTERS
    rows, used = await request.file_rows(file.file, filename[-_NAME_LENGTH:], encoding, longest)
    return datasets.NewDataset(name[:_NAME_LENGTH], rows), used


def _name_in(body: object) -> str:
    try:
        return NewDataset.model_validate(body).name
    except ValidationError as error:
        faults = [{**fault, "loc": ("body", *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults) from error


@router.get("")
def list_datasets(context: Ctx, who: Who, window: Paging) -> Page[Dataset]:
    """Newest first. Rows that came inside a job's body are not listed."""
    return datasets.page(context.db, who.tenant, window)


@router.post("/search")
def search_datasets(body: DatasetSearch, context: Ctx, who: Who) -> Page[FoundDataset]:
    """The datasets in which a row holds a text, with those that came inside a job's body.

    Newest first, and all on one page. The text is in the body, since proxies log URLs.
    """
    return Page(data=searching.holding(context.db, who.tenant, body.text), next=None)


@router.get("/{dataset_id}")
async def read_dataset(dataset: OwnDataset) -> Dataset:
    """Its size and fields."""
    return dataset


@router.get("/{dataset_id}/rows")
def list_rows(dataset: OwnDataset, context: Ctx, window: Paging) -> Page[Row]:
    """The rows as they were read, from row 0."""
    return datasets.page_rows(context.db, dataset, window)


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(
    dataset: OwnDataset,
    context: Ctx,
    who: Who,
    jobs: Annotated[bool, Query(description="Also delete the jobs that use it")] = False,
) -> None:
    """Remove its rows and embeddings. 409 while a job uses it, or with `jobs`, an alias's job."""
    if jobs:
        deleting.remove_with_jobs(context.db, who.tenant, dataset.id)
    else:
        datasets.remove(context.db, dataset)
    forget_deleted(context.db)
