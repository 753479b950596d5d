"""An evaluation scores a finished job's recipe on new rows, alone or against another job's."""

from app.engine.evaluate.planning import plan, preview
from app.engine.evaluate.running import run

__all__ = ["plan", "preview", "run"]
