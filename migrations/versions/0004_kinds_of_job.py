"""Format 3: a spec and a plan for each kind of job, and a reply's key that names its model."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from casebook.prompting.expected import stated_answers
from casebook.prompting.pickers import PICKERS
from casebook.prompting.recipe import Recipe
from casebook.released.tasks import other_instruction, settled_task
from casebook.schemas.task import Task

revision = "0004"
down_revision = "0003"

Document = dict[str, Any]

_JSON = sa.JSON(none_as_null=True)
_INPUTS = sa.table(
    "job_inputs", sa.column("job_id"), sa.column("spec", _JSON), sa.column("plan", _JSON)
)
_CHECKPOINTS = sa.table(
    "checkpoints", sa.column("job_id"), *(sa.column(n, _JSON) for n in ("state", "race", "result"))
)
_CALLS = sa.table(
    "calls",
    *map(sa.column, ("job_id", "split", "model", "wording")),
    sa.column("against", sa.Boolean),
)
_BLOCKS = sa.table("row_blocks", *map(sa.column, ("dataset_id", "block", "rows")))

_ONLY_IN = {
    "optimize": ("validation", "teacher_llm", "search", "continue_from"),
    "evaluate": ("evaluate", "against", "against_llm"),
}
_ROLE_OF = {"pool": "teacher_llm", "validation": "llm", "holdout": "target_llm"}
_OF_A_MODEL = (
    *("endpoint", "base_url", "model", "api"),
    *("temperature", "extra_body", "max_output_tokens"),
)


def upgrade() -> None:
    key = ["job_id", "split", "subset", "row", "sample", "judge"]
    with op.batch_alter_table("calls") as calls:
        calls.drop_constraint(op.f(f"uq_calls_{'_'.join(key)}_digest_wording"), type_="unique")
        calls.alter_column("digest", new_column_name="model")
        calls.add_column(
            sa.Column("against", sa.Boolean(), nullable=False, server_default=sa.false())
        )
    with op.batch_alter_table("calls") as calls:
        calls.create_unique_constraint(op.f("uq_calls_key"), [*key, "model", "wording", "against"])

    connection = op.get_bind()
    tasks: dict[str, Task] = {}
    for job_id in connection.scalars(sa.select(_INPUTS.c.job_id)).all():
        _upgrade_job(connection, job_id, tasks)


def _upgrade_job(connection: sa.Connection, job_id: str, tasks: dict[str, Task]) -> None:
    """`tasks` are those settled so far. Many jobs share one, and settling reads all their rows."""
    of_inputs, of_checkpoints = _INPUTS.c.job_id == job_id, _CHECKPOINTS.c.job_id == job_id
    _, spec, plan = connection.execute(sa.select(_INPUTS).where(of_inputs)).one()
    _, state, race, result = connection.execute(sa.select(_CHECKPOINTS).where(of_checkpoints)).one()
    if "version" not in plan:
        plan = _plan_from_1(plan, spec["search"])
    datasets = sorted({plan[f"{split}_dataset"] for split in _ROLE_OF})
    if (name := json.dumps([spec["task"], datasets])) not in tasks:
        tasks[name] = _task(connection, spec["task"], datasets)
    kind = "evaluate" if spec.get("evaluate") else "optimize"

    connection.execute(
        sa.update(_INPUTS)
        .where(of_inputs)
        .values(spec=_spec(kind, spec, tasks[name]), plan=_plan(kind, plan, spec, tasks[name]))
    )
    connection.execute(
        sa.update(_CHECKPOINTS)
        .where(of_checkpoints)
        .values(
            state=state and _search_state(state),
            race=race and _race_state(race),
            # A result used to count only once it had a subset.
            result=_result(result, spec) if result and result["subsets"] else None,
        )
    )
    _name_models(connection, job_id, spec, plan)


def _task(connection: sa.Connection, stored: Document, datasets: list[str]) -> Task:
    def rows() -> Iterator[Document]:
        blocks = sa.select(_BLOCKS.c.dataset_id, _BLOCKS.c.block)
        for dataset, block in connection.execute(
            blocks.where(_BLOCKS.c.dataset_id.in_(datasets))
        ).all():
            query = sa.select(_BLOCKS.c.rows).filter_by(dataset_id=dataset, block=block)
            yield from json.loads(connection.execute(query).scalar_one())

    task = settled_task(stored, rows())
    # Version 1 read a whole paragraph of any reply. Today a task says so if its answers need that.
    is_free_text = task.metric in ("exact", "token_f1") and not task.labels
    if stored.get("version", 1) == 1 and is_free_text:
        answers = (answer for row in rows() for answer in stated_answers(task, row))
        if any("\n" in answer for answer in answers):
            return task.replace(reading="paragraph")
    return task


def _spec(kind: str, spec: Document, task: Task) -> Document:
    foreign = [name for other, names in _ONLY_IN.items() if other != kind for name in names]
    return _without(spec, *foreign) | {
        "version": 3,
        "kind": kind,
        "task": task.model_dump(mode="json"),
    }


def _plan_from_1(plan: Document, search: Document) -> Document:
    """Format 1 ran a whole search, and then chose among five generators."""
    generators = ["best" if search["generator"] == "auto" else search["generator"]]
    if plan["generator_pairs"]:
        generators = ["best", "knn", "mmr", "knn-pool", "mmr-pool"]
    return plan | {
        "cross_fitted": False,
        "generators": generators,
        "shot_counts": [search["shots"]],
        "shots_given": True,
        "opening_pairs": None,
        "screen_pairs": 0,
    }


def _plan(kind: str, plan: Document, spec: Document, task: Task) -> Document:
    rates = plan["rates"]
    shared = {
        "version": 3,
        "kind": kind,
        "pool": _pool_plan(plan, spec["search"], task),
        "holdout": {"dataset": plan["holdout_dataset"], "rows": plan["holdout_rows"]},
    }
    if kind == "evaluate":
        return shared | {
            "holdout_row": rates["holdout_row"],
            "against_recipe": plan["against_recipe"],
        }
    return shared | {
        "validation": {
            "dataset": plan["validation_dataset"],
            "search_rows": plan["search_rows"],
            "unsearched_rows": plan["generator_rows"],
            "cross_fitted": plan["cross_fitted"],
        },
        "taught_rows": plan.get("taught_rows", []),
        "race": {name: plan[name] for name in ("generators", "shot_counts", "shots_given")},
        "rates": {
            "trial": rates["pair"],
            "holdout_row": rates["holdout_row"],
            "taught_row": rates.get("taught_row", {}),
        },
        "shares": {
            "search": {
                "opening_trials": plan["opening_pairs"],
                "screen_trials": plan["screen_pairs"],
            },
            "race_trials": plan["generator_pairs"],
        },
        "inherited_trials": plan.get("inherited_pairs", 0),
    }


def _pool_plan(plan: Document, search: Document, task: Task) -> Document:
    counts = search["shots"] if isinstance(search["shots"], list) else [search["shots"]]
    instructions = enumerate(search.get("instructions", []), 1)
    wordings = [other_instruction(task, number, text) for number, text in instructions]
    if isinstance(search["current"], dict):
        wordings.append({"prompt": search["current"]})
    return {
        "dataset": plan["pool_dataset"],
        "outside": plan["outside_pool"],
        "embedding_model": plan["embedding_model"],
        "seed": search["seed"],
        "shots": min(filter(None, counts), key=lambda count: (abs(count - 5), count)),
        "wordings": wordings,
    }


def _search_state(state: Document) -> Document:
    kept = {name: state[name] for name in ("budget", "strategy")}
    return kept | {"version": 2, "trials_told": state["pairs_told"]}


def _race_state(saved: Document) -> Document:
    """A pending pull may be of a recipe that is no longer raced. Asking again costs no call."""
    return saved | {"race": saved["race"] and saved["race"] | {"pending": []}}


def _result(result: Document, spec: Document) -> Document:
    if "version" not in result:
        result = result | _recipes_from_1(result, spec["search"]["shots"])
    holdout = result["holdout"] and _without(result["holdout"], "verdict", "against")
    kept = _without(result, "generator", "routed_subsets", "generator_trials")
    return kept | {"version": 3, "holdout": holdout}


def _without(document: Document, *names: str) -> Document:
    return {name: value for name, value in document.items() if name not in names}


def _recipes_from_1(result: Document, shots: int) -> Document:
    subsets = [subset["rows"] for subset in result["subsets"]]

    def ranked(generator: str, top: int, score: float | None, scored_on: int) -> Document:
        recipe = Recipe(PICKERS[generator].of(shots, subsets[:top]))
        return recipe.ranked(score, scored_on).model_dump(mode="json")

    served = ranked(result["generator"], result["routed_subsets"], None, 0)
    tried = [
        ranked(each["generator"], each["subsets"], each["score"], each["scored_on"])
        for each in sorted(result["generator_trials"], key=lambda each: -each["score"])
    ]
    recipes = list({each["id"]: each for each in [served, *tried]}.values())
    return {"recipe": recipes[0], "recipes": recipes}


def _name_models(connection: sa.Connection, job_id: str, spec: Document, plan: Document) -> None:
    of_job = sa.update(_CALLS).where(_CALLS.c.job_id == job_id)
    for split, role in _ROLE_OF.items():
        own = of_job.where(_CALLS.c.split == split, _CALLS.c.wording != "against")
        connection.execute(own.values(model=_model_key(spec, role)))
    if recipe := plan.get("against_recipe"):
        # A recipe's id ends in its wording.
        _, mark, number = recipe.partition("instruction-")
        wording = "current" if recipe == "current" else mark + number
        connection.execute(
            of_job.where(_CALLS.c.wording == "against").values(
                model=_model_key(spec, "against_llm"), wording=wording, against=True
            )
        )


def _model_key(spec: Document, role: str) -> str:
    roles = [role, "judge_llm"] if spec["task"]["metric"] == "judge" else [role]
    named = [[(spec.get(each) or spec["llm"])[name] for name in _OF_A_MODEL] for each in roles]
    return hashlib.sha256(json.dumps(named, sort_keys=True).encode()).hexdigest()[:16]
