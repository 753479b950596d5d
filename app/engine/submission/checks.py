"""Checks on a job's spec, when it is submitted and when it is resumed."""

from casebook.errors import Invalid
from casebook.schemas.job import JobSpec
from casebook.schemas.llm import LOCAL, Role


def check_parts(spec: JobSpec) -> None:
    """Refuses a scorer or a teacher that does not fit the task's settings."""
    if spec.task.metric == "remote" and spec.is_scored and not spec.scorer:
        message = 'The metric `remote` needs a `scorer`: {"url": "https://…"}.'
        raise Invalid("missing_field", message, "scorer")
    if spec.scorer and spec.task.metric != "remote":
        message = f"`scorer` is for the metric `remote`, but `task.metric` is {spec.task.metric}."
        raise Invalid("invalid_field", message, "scorer")
    if spec.task.rationales and spec.task.structure:
        message = (
            "A reply that must be a tool call or fit a schema has no room for working. Leave out "
            "`task.rationales`, or the tools and schema in `llm.extra_body`."
        )
        raise Invalid("invalid_field", message, "task.rationales")
    if "teacher_llm" in spec.llms and not spec.task.rationales:
        message = '`teacher_llm` has nothing to do without `task.rationales: "generate"`.'
        raise Invalid("invalid_field", message, "teacher_llm")


def check_prices(spec: JobSpec, llm_param: Role = "llm") -> None:
    """`llm_param` is the request's field for the model that plays `llm`."""
    for role, llm in spec.llms.items():
        if spec.budget.max_cost and llm.price is None and llm.endpoint != LOCAL:
            param = f"{llm_param if role == 'llm' else role}.price"
            raise Invalid(
                "missing_price",
                f"`budget.max_cost` needs a price, and none is listed for {llm.model!r} at this "
                f'server. Give `{param}`: {{"input": …, "output": …}}, per million tokens. Or cap '
                "the calls or the tokens instead.",
                param,
            )
