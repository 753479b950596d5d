"""PromptPG (Lu et al., 2023): a policy that picks exemplars per input, trained by REINFORCE."""

import numpy as np

from app.selection.bandit import Pull
from app.selection.ridge import Array
from benchmarks.peers.peer import Peer, Script
from casebook.schemas.values import Subset, Vectors

CANDIDATES = 20
BATCH = 20
SHARPNESS = 5.0
"""The policy starts as KNN: its logits are this times the cosine similarity."""
LEARNING_RATE = 2.0


class PromptPg(Peer):
    """logit(e | q) = eᵀ W q. What it learns is `pick`; `ranking` is only for comparison."""

    def script(self) -> Script:
        pool, rows = self.problem.pool_vectors, self.problem.row_vectors
        shots = self.problem.search.shots
        self._candidates = self.rng.permutation(len(pool))[: max(CANDIDATES, shots)]
        # Only each candidate's eᵀW matters, so that is what is kept and trained.
        self._weights = SHARPNESS * pool[self._candidates].astype(np.float64)
        for start in range(0, self.problem.budget, BATCH):
            batch = [row % len(rows) for row in range(start, start + BATCH)]
            logits = rows[batch] @ self._weights.T
            # Gumbel noise makes the top k a sample without replacement.
            chosen = np.argsort(logits + self.rng.gumbel(size=logits.shape))[:, -shots:]
            subsets = [tuple(each) for each in self._candidates[chosen].tolist()]
            yield [Pull(subset, (row,)) for subset, row in zip(subsets, batch, strict=True)]

            rewards = [self.observed(s).get(row) for s, row in zip(subsets, batch, strict=True)]
            known = [reward for reward in rewards if reward is not None]
            advantage = [0 if r is None else r - sum(known) / len(known) for r in rewards]
            gradient = np.array(advantage)[:, None] * _log_policy_gradient(logits, chosen)
            self._weights += LEARNING_RATE * gradient.T @ rows[batch]

    def pick(self, query: Vectors) -> Subset:
        """The likeliest exemplars, with the likeliest of all last."""
        order = np.argsort(self._weights @ query)
        return tuple(self._candidates[order[-self.problem.search.shots :]].tolist())

    def preference(self, subset: Subset) -> tuple[float, ...]:
        logits = self._weights @ self.problem.row_vectors.mean(axis=0)
        return (float(logits[np.isin(self._candidates, subset)].sum()),)


def _log_policy_gradient(logits: Array, chosen: np.ndarray) -> Array:
    """Of Σ log softmax(logits)[chosen], with respect to the logits."""
    policy = np.exp(logits - logits.max(axis=1, keepdims=True))
    policy /= policy.sum(axis=1, keepdims=True)
    return np.eye(logits.shape[1])[chosen].sum(axis=1) - chosen.shape[1] * policy
