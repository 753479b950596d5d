"""An input that is a list of turns."""

from typing import TypeGuard

ROLES = ("system", "developer", "user", "assistant", "tool")


def is_turns(value: object) -> TypeGuard[list[dict[str, object]]]:
    """Whether it has the shape of a chat's messages, whatever their roles are."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(turn, dict) and "role" in turn for turn in value)
    )
