"""What the phases of one slice share."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from app.engine.calling.ledger import Ledger
from app.engine.calling.scorer import Scorer
from app.engine.calling.stop_signal import StopSignal
from app.engine.job_data import JobData
from app.store.calls import CallResult
from app.store.database import Database


@dataclass(frozen=True)
class JobRun:
    db: Database
    data: JobData
    ledger: Ledger
    scorer: Scorer
    signal: StopSignal

    async def wait_for(self, started: Iterable[asyncio.Task[CallResult]]) -> list[CallResult]:
        """Raises if the slice was halted meanwhile, since results may then be missing."""
        results = await asyncio.gather(*started)
        self.signal.check()
        return results
