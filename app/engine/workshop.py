"""What the phases of one slice share."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from app.engine.halt import Brake
from app.engine.ledger import Ledger
from app.engine.materials import Materials
from app.engine.scorer import Scorer
from app.store.calls import Mark
from app.store.database import Database


@dataclass(frozen=True)
class Workshop:
    db: Database
    materials: Materials
    ledger: Ledger
    scorer: Scorer
    brake: Brake

    async def marks_of(self, started: Iterable[asyncio.Task[Mark]]) -> list[Mark]:
        """Raises if the slice was halted meanwhile, since marks may then be missing."""
        marks = await asyncio.gather(*started)
        self.brake.check()
        return marks
