"""A `predict` job answers a backlog of rows with a finished job's recipe."""

from app.engine.predict.planning import plan, preview
from app.engine.predict.running import run

__all__ = ["plan", "preview", "run"]
