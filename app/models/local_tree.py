"""Next-token logits for many sequences at once, with each distinct prefix computed once.

The sequences form a tree of tokens. A forward pass packs the tree's new tokens into one row, with
no padding, and a mask lets each see only its ancestors. Keys and values stay in numbered slots
until newer tokens need the room, so a subset's prefix also serves its later pulls.
"""

import inspect
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

PASS_TOKENS = 256
"""Enough to fill the matrix units. Past it, attention over masked tokens is the larger waste."""

_ROOT = -1
_NEEDED = {"cache", "position_ids", "logits_to_keep"}


class _Slots:
    """Stands where transformers expects a cache: stores a pass's tokens, returns all it may see."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._layers: dict[int, list[Any]] = {}
        self.written = self.visible = torch.empty(0, dtype=torch.long)

    def update(self, keys: Any, values: Any, layer: int, *_: Any, **__: Any) -> tuple[Any, ...]:
        new = (keys, values)  # each is (1, heads, tokens, width)
        if layer not in self._layers:
            self._layers[layer] = [
                part.new_empty(part.shape[1], self._capacity, part.shape[3]) for part in new
            ]
        for stored, part in zip(self._layers[layer], new, strict=True):
            stored.index_copy_(1, self.written, part[0])
        return tuple(stored.index_select(1, self.visible)[None] for stored in self._layers[layer])


class TokenTree:
    def __init__(self, network: Any, capacity: int) -> None:
        # A network ignores arguments that it does not know, and would answer without its prefix.
        if not _NEEDED.issubset(inspect.signature(network.forward).parameters):
            raise ValueError(f"{type(network).__name__} does not take all of {sorted(_NEEDED)}.")
        self._network = network
        self._slots = _Slots(capacity)
        self._free = list(reversed(range(capacity)))
        self._nodes: OrderedDict[tuple[int, int], int] = OrderedDict()
        """(parent's slot, token) to slot. Least recently used first, and so leaves first."""
        self._computed = np.zeros(capacity, dtype=bool)

    def next_logits(self, sequences: Sequence[Sequence[int]]) -> Any:
        """One row of logits per sequence. Their distinct prefixes must fit the capacity."""
        for tokens in sequences:
            self._touch(tokens)  # so that one sequence does not evict what the next has cached
        paths = [self._grow(tokens) for tokens in sequences]

        rows: list[Any] = []
        start = 0
        new: dict[int, tuple[int, int, int]] = {}
        for number, (tokens, path) in enumerate(zip(sequences, paths, strict=True)):
            # Logits are not kept, so a sequence's last token is always computed.
            for depth in [*np.flatnonzero(~self._computed[path[:-1]]).tolist(), len(path) - 1]:
                new[path[depth]] = (number - start, depth, tokens[depth])
            if len(new) >= PASS_TOKENS or number == len(paths) - 1:
                rows.append(self._forward(paths[start : number + 1], new))
                start, new = number + 1, {}
        return torch.cat(rows)

    def _touch(self, tokens: Sequence[int]) -> list[int]:
        """The slots of the longest known prefix, now marked as just used."""
        path: list[int] = []
        edges = []
        slot = _ROOT
        for token in tokens:
            if (edge := (slot, token)) not in self._nodes:
                break
            slot = self._nodes[edge]
            edges.append(edge)
            path.append(slot)
        for edge in reversed(edges):
            self._nodes.move_to_end(edge)
        return path

    def _grow(self, tokens: Sequence[int]) -> list[int]:
        path = self._touch(tokens)
        parent = path[-1] if path else _ROOT
        for token in tokens[len(path) :]:
            slot = self._free.pop() if self._free else self._nodes.popitem(last=False)[1]
            self._computed[slot] = False
            self._nodes[parent, token] = slot
            parent = slot
        return self._touch(tokens)

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def _forward(self, paths: list[list[int]], new: dict[int, tuple[int, int, int]]) -> Any:
        """Runs the network on the new tokens.

        `new` maps each slot to compute to a path that holds it, its depth and its token.
        """
        visible = np.unique(np.concatenate(paths))
        columns = [np.searchsorted(visible, path) for path in paths]
        mask = np.full((len(new), len(visible)), -np.inf, dtype=np.float32)
        for row, (number, depth, _) in enumerate(new.values()):
            mask[row, columns[number][: depth + 1]] = 0

        written = list(new)
        _, depths, tokens = zip(*new.values(), strict=True)
        self._slots.written = torch.tensor(written)
        self._slots.visible = torch.from_numpy(visible)
        output = self._network(
            input_ids=torch.tensor([tokens]),
            position_ids=torch.tensor([depths]),
            attention_mask=torch.from_numpy(mask)[None, None],
            cache=self._slots,
            logits_to_keep=torch.tensor([written.index(path[-1]) for path in paths]),
        )
        self._computed[written] = True
        return output.logits[0]
