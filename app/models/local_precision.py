"""Matrix products in bfloat16. Norms, attention and the logits stay in float32."""

from typing import Any

import torch
from transformers.pytorch_utils import Conv1D


class _Bfloat16(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, linear: Any) -> None:
        super().__init__()
        self.linear = linear.to(torch.bfloat16)

    def forward(self, inputs: Any) -> Any:
        return self.linear(inputs.to(torch.bfloat16)).float()


def use_bfloat16(network: Any) -> None:
    # Rounded logits would tie, and the head often shares its weights with the embeddings.
    head = network.get_output_embeddings()
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, torch.nn.Linear | Conv1D) and child is not head:
                setattr(parent, name, _Bfloat16(child))
