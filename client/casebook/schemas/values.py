"""The small types that every layer shares."""

from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

Row = dict[str, Any]
"""One record of a dataset: field names to JSON values."""

Subset = tuple[int, ...]
"""Exemplars, in prompt order."""

Vectors = NDArray[np.float32]
"""Unit-length embeddings, one per row, so that a dot product is a cosine."""

Interval = tuple[float, float]


class Value(BaseModel):
    """An immutable value that refuses unknown fields, so that typos show."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )

    def replace(self, **changes: object) -> Self:
        """A copy with these fields changed. Unlike `model_copy`, it checks them."""
        return self.model_validate(dict(self) | changes)


class Notice(Value):
    """A warning, or the reason why a job stopped."""

    code: Annotated[str, Field(examples=["duplicate_rows"])]
    message: str
