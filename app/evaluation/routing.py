"""`generator: auto`: which routings to try, and which one the evidence favours."""

from collections.abc import Mapping, Sequence

from app.domain.result import Routing
from app.domain.spec import GeneratorName
from app.evaluation.intervals import adjusted_gain

BEST = Routing()

PAIRS_PER_ROW = 5
"""About how many distinct subsets the routings pick for one row: `knn` often agrees with `best`."""

# The prior mean and deviation of each generator's gain over `best`. Routing among subsets that
# were scored moves a score a little. Prompts that were never scored can move it a lot either way.
_PRIOR: dict[GeneratorName, tuple[float, float]] = {
    "knn": (0.0, 0.05),
    "mmr": (-0.03, 0.08),
    "knn-pool": (-0.02, 0.15),
    "mmr-pool": (-0.03, 0.12),
}


def routings(subsets: int) -> list[Routing]:
    """The routings worth trying over this many ranked subsets."""
    counts = sorted({min(count, subsets) for count in (2, 3, subsets)} - {1})
    return [
        BEST,
        *(Routing(generator="knn", subsets=count) for count in counts),
        *(Routing(generator="mmr", subsets=count) for count in counts[-1:]),
        Routing(generator="knn-pool"),
        Routing(generator="mmr-pool"),
    ]


def choose(scores: Mapping[Routing, Sequence[float]]) -> Routing:
    """The routing with the highest posterior gain over `best`, given scores on the same rows.

    With so few rows the highest raw score is mostly luck. A tie goes to `best`, whose fixed prompt
    needs no embedding, can be cached by the endpoint, and exports whole.
    """

    def posterior_gain(routing: Routing) -> float:
        if routing == BEST:
            return 1e-9
        mean, deviation = _PRIOR[routing.generator]
        gain, error = adjusted_gain(scores[routing], scores[BEST])
        return mean + (gain - mean) * deviation**2 / (deviation**2 + error**2)

    return max(scores, key=posterior_gain)
