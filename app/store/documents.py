"""The JSON that a job is stored as. A migration brings older versions up to this one."""

from typing import Any, TypeVar

from pydantic import TypeAdapter

from app.planning.plan import AnyPlan, Plan
from casebook.errors import Conflict
from casebook.schemas.job import AnySpec, JobSpec
from casebook.schemas.result import Result
from casebook.schemas.values import Value

VERSION = 3

Document = dict[str, Any]
T = TypeVar("T")

_SPEC: TypeAdapter[AnySpec] = TypeAdapter(AnySpec)
_PLAN: TypeAdapter[AnyPlan] = TypeAdapter(AnyPlan)
_RESULT = TypeAdapter(Result)


def written(value: Value) -> Document:
    return {"version": VERSION, **value.model_dump(mode="json")}


def read_spec(stored: Document) -> JobSpec:
    return _read(_SPEC, stored)


def read_plan(stored: Document) -> Plan:
    return _read(_PLAN, stored)


def read_result(stored: Document) -> Result:
    return _read(_RESULT, stored)


def _read(kind: TypeAdapter[T], stored: Document) -> T:
    if stored.get("version") != VERSION:
        message = "Another release of Casebook wrote this job. Upgrade every process."
        raise Conflict("unreadable_job", message)
    # A request's unknown field is a typo. A document's is from a release that added it.
    return kind.validate_python(stored, extra="ignore")
