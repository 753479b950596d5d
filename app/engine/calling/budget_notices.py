"""What a job says when it pauses for lack of budget, or because it costs more than estimated."""

from app.planning.budget import amounts_of
from app.planning.spending import Reservation, Spending
from casebook.schemas.values import Notice

OUT_OF_BUDGET = "out_of_budget"
OVER_ESTIMATE = "cost_over_estimate"


def out_of_budget(spending: Spending, refused: Reservation, what: str) -> Notice:
    """Says which cap stopped the job. `what` is the work that the `refused` call was for."""
    cap = spending.cap_reached(refused)
    sentences = [f"`budget.{cap}` leaves too little to {what}."]
    if cap != "max_calls":
        used, worst = amounts_of(spending.used)[cap], amounts_of(refused.worst)[cap]
        sentences.append(f"The job has used {_amount(used)}, and a call may take {_amount(worst)}.")
        if estimate := spending.new_estimate(cap):
            sentences.append(f"At this rate the planned calls take about {_amount(estimate)}.")
    if (lost := amounts_of(spending.lost)[cap]) > 1e-9:
        sentences.append(f"Calls that left no reply count for {_amount(lost)}.")
    sentences.append("Resume the job with a higher cap.")
    return Notice(code=OUT_OF_BUDGET, message=" ".join(sentences))


def over_estimate(spending: Spending) -> Notice:
    used = spending.used.cost
    message = (
        f"The job has cost {_amount(used)}, on an estimate of {_amount(spending.estimate.cost)} "
        "in all. A model that thinks first does that. The new estimate is "
        f"{_amount(spending.new_estimate('max_cost') or used)}. Resume the job to go on, with a "
        "`budget.max_cost` if you want a limit."
    )
    return Notice(code=OVER_ESTIMATE, message=message)


def _amount(amount: float) -> str:
    if amount >= 100 or amount == round(amount):
        return f"{amount:,.0f}"
    return f"{amount:.2f}" if amount >= 0.1 else f"{amount:.6f}".rstrip("0")
