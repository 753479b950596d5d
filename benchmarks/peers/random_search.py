"""Score random arms on a fixed number of rows, and keep the best."""

from benchmarks.peers.peer import Peer, Script


class RandomSearch(Peer):
    def script(self) -> Script:
        yield self.pulls(self.draw(max(self.left // self.rows, 1)))
        if not self.space.left:
            self.ends_on = "exhausted"
