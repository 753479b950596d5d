"""The CASE paper's ablation without a loop: score each listed arm once, and take the best."""

from benchmarks.peers.peer import Peer, Script


class OneTime(Peer):
    def script(self) -> Script:
        arms = self.listed_arms()
        rows = min(max(self.left // len(arms), 1), len(self.problem.row_vectors))
        yield self.pulls(arms, rows)
