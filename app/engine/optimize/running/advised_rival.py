"""Makes the baseline that the advice recommends one of the job's recipes, so that it can serve."""

from app.engine.optimize.running.baselines import baselines_of
from casebook.prompting.own_prompt import needs_only_inputs
from casebook.schemas.job import OptimizeSpec
from casebook.schemas.result import Result


def with_advised_rival(result: Result, spec: OptimizeSpec) -> Result:
    """Adds the rival that the chosen prompt is behind, if it was not in the race."""
    holdout = result.holdout
    if not (holdout and holdout.advice and holdout.advice.outcome == "behind"):
        return result
    name, own = holdout.advice.rival, spec.search.own_prompt
    rival, is_current = holdout.baselines[name], name == "current"
    if rival.recipe or (is_current and own and not needs_only_inputs(spec.task, own)):
        return result
    recipe = baselines_of(spec.search)[name].ranked(prompt_tokens=rival.prompt_tokens)
    if is_current and not own:
        # Any fixed subset is called `best`, and the search's own has that id.
        recipe = recipe.replace(id=name, description="your current examples")
    baselines = holdout.baselines | {name: rival.replace(recipe=recipe.id)}
    return result.replace(
        recipes=[*result.recipes, recipe], holdout=holdout.replace(baselines=baselines)
    )
