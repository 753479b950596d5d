"""The CASE paper's ablation without exploration: fit the linear model once, and trust it."""

from benchmarks.peers.gap_index import LinearModel
from benchmarks.peers.peer import Peer, Script
from casebook.schemas.values import Subset


class FitOnce(Peer):
    def script(self) -> Script:
        top_m = self.problem.search.top_m
        self._predicted: dict[Subset, float] = {}
        arms = self.listed_arms()
        sample = arms[: max((self.left - top_m) // self.rows, 1)]
        yield self.pulls(sample)

        xs = self.features(arms)
        model = LinearModel(xs.shape[1])
        for arm, x in zip(sample, xs, strict=False):
            if self.observed(arm):
                model.update(x, self.mean(arm))
        self._predicted = dict(zip(arms, xs @ model.alpha, strict=True))
        # A ranking holds only scored subsets, so each pick gets a call. It changes no rank.
        yield self.pulls(sorted(arms, key=self.preference, reverse=True)[:top_m], rows=1)

    def preference(self, subset: Subset) -> tuple[float, ...]:
        return self._predicted.get(subset, 0), self.mean(subset)
