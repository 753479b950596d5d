"""What the phases of one slice share."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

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

    @cached_property
    def early_rows(self) -> Iterator[int]:
        """The holdout rows whose baselines may still be started before the holdout."""
        rows = self.data.plan.holdout_rows
        return iter(rows[: len(rows) // 2])

    async def wait_for(self, started: Iterable[asyncio.Task[CallResult]]) -> list[CallResult]:
        """Raises if the slice was halted meanwhile, since results may then be missing."""
        results = await asyncio.gather(*started)
        self.signal.check()
        return results
