"""LENS (Li and Qiu, 2023): filter exemplars by their worth as single shots, then beam search."""

from collections import Counter

import numpy as np

from benchmarks.peers.peer import Peer, Script
from casebook.schemas.values import Subset

FILTER_SHARE = 0.4
SURVIVORS_PER_SHOT = 4
BEAM = 4
DIVERSITY = 1.0


class Lens(Peer):
    def script(self) -> Script:
        shots = self.problem.search.shots
        alive = self.rng.permutation(len(self.problem.pool_vectors)).tolist()
        # Halving the exemplars while doubling the rows, each stage costs half of the first.
        stages = max(int(np.log2(len(alive) / (SURVIVORS_PER_SHOT * shots))), 1)
        first_stage = int(FILTER_SHARE * self.left / (0.5 + stages / 2))
        alive = alive[: max(first_stage, 2**stages * shots)]
        depth = max(first_stage // len(alive), 1)
        for _ in range(stages):
            depth = min(depth, len(self.problem.row_vectors))
            yield self.pulls([(exemplar,) for exemplar in alive], depth)
            alive = self._most_helpful(alive)[: max(len(alive) // 2, shots)]
            depth *= 2

        starts = [alive[start : start + shots] for start in range(0, len(alive) - shots + 1, shots)]
        tried = [tuple(self.rng.permutation(start).tolist()) for start in starts[:BEAM]]
        beam: list[Subset] = []
        for _ in range(self.problem.budget):
            if self.left < self.rows:
                return
            yield self.pulls(tried[: self.left // self.rows])
            beam = sorted(dict.fromkeys(beam + tried), key=self.mean, reverse=True)[:BEAM]
            tried = [self._swapped(arm, alive) for arm in beam]
            tried.append(tuple(self.rng.permutation(beam[0]).tolist()))

    def preference(self, subset: Subset) -> tuple[float, ...]:
        return len(subset), *super().preference(subset)

    def _label(self, exemplar: int) -> int:
        return 0 if self.problem.pool_labels is None else int(self.problem.pool_labels[exemplar])

    def _most_helpful(self, exemplars: list[int]) -> list[int]:
        """Each label's best, then each label's second best, so that every label survives."""
        turns: Counter[int] = Counter()
        turn = {}
        for exemplar in sorted(exemplars, key=lambda e: self.mean((e,)), reverse=True):
            turns[self._label(exemplar)] += 1
            turn[exemplar] = turns[self._label(exemplar)]
        return sorted(turn, key=turn.__getitem__)

    def _swapped(self, arm: Subset, alive: list[int]) -> Subset:
        """One exemplar gives way to a helpful one of its label, unlike those that stay."""
        place = int(self.rng.integers(len(arm)))
        others = [exemplar for exemplar in alive if exemplar not in arm]
        vectors = self.problem.pool_vectors
        staying = vectors[[e for e in arm if e != arm[place]]].sum(axis=0) / len(arm)

        def worth(exemplar: int) -> tuple[bool, float]:
            same_label = self._label(exemplar) == self._label(arm[place])
            return same_label, self.mean((exemplar,)) - DIVERSITY * vectors[exemplar] @ staying

        return (*arm[:place], max(others, key=worth, default=arm[place]), *arm[place + 1 :])
