"""The methods that Casebook is measured against. docs/benchmarks.md describes them."""

from collections.abc import Callable
from functools import partial

from app.selection.strategy import Problem, Strategy
from benchmarks.peers.explora import Explora
from benchmarks.peers.facility_location import facility_location
from benchmarks.peers.fit_once import FitOnce
from benchmarks.peers.fixed import fixed_few_shot
from benchmarks.peers.graph_cut import graph_cut
from benchmarks.peers.lens import Lens
from benchmarks.peers.lingape import LinGapE
from benchmarks.peers.lingifa import LinGifa
from benchmarks.peers.one_time import OneTime
from benchmarks.peers.promptpg import PromptPg
from benchmarks.peers.random_search import RandomSearch
from casebook.schemas.values import Subset

SEARCHES: dict[str, Callable[[Problem], Strategy]] = {
    "random-search-20": partial(RandomSearch, rows=20),
    "random-search-50": partial(RandomSearch, rows=50),
    "lingape": LinGapE,
    "lingifa": LinGifa,
    "explora-10": partial(Explora, rows=10),
    "explora-20": partial(Explora, rows=20),
    "one-time": OneTime,
    "fit-once": FitOnce,
    "lens": Lens,
    "promptpg": PromptPg,
}
"""A number in a name is the validation rows that each arm is scored on."""

ON_CANDIDATES = tuple(name for name in SEARCHES if name not in ("lens", "promptpg"))
"""The others compose their own subsets."""

WITHOUT_CALLS: dict[str, Callable[[Problem], Subset]] = {
    "fixed-few-shot": fixed_few_shot,
    "graph-cut": graph_cut,
    "facility-location": facility_location,
}
