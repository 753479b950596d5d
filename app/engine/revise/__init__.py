"""A revision keeps a finished job's recipes, and refits them on corrected rows with no call."""

from app.engine.revise.planning import plan, preview
from app.engine.revise.running import run

__all__ = ["plan", "preview", "run"]
