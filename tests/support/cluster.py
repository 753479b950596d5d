"""Real `casebook serve` and `casebook worker` processes, on loopback."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Self

import httpx
from sqlalchemy import RowMapping, select

from app.datasets.inference.task import infer_task
from app.engine.optimize.planning.embedding import plan_embedding
from app.planning.plan import PoolPlan
from app.pools.embedders import digests_of, embedder_for
from app.pools.loading import embedding_of
from app.rows import BLOCK_ROWS, Packed
from app.settings import Quota, Settings
from app.store import datasets, embeddings
from app.store.context import Context
from app.store.tables import jobs
from casebook.schemas.task import TaskSpec
from casebook.schemas.values import Row, Vectors
from tests.support.servers import free_port, wait_until
from tests.support.service import Api

CASEBOOK = str(Path(sys.executable).with_name("casebook"))
PATIENCE = 120
"""Seconds to wait for a condition. Only a failing test waits this long."""


def variables(**settings: object) -> dict[str, str]:
    return {
        Settings.model_fields[name].validation_alias or f"CASEBOOK_{name.upper()}": (
            json.dumps(value) if isinstance(value, dict) else str(value or "")
        )
        for name, value in settings.items()
    }


class Logged:
    """A process whose output goes to a file."""

    log: Path

    def logged(self, words: str, times: int = 1) -> Self:
        """Wait until its output holds `words` that many times."""

        def is_there() -> bool:
            ended, output = self.poll() is not None, self.log.read_text()
            assert output.count(words) >= times or not ended, output
            return output.count(words) >= times

        wait_until(is_there, PATIENCE, f"{words!r} in {self.log}")
        return self

    def ready(self) -> Self:
        """Wait until this worker listens to Redis."""
        return self.logged(" ready.")

    def end(self, number: signal.Signals = signal.SIGKILL) -> int:
        self.send_signal(number)
        return self.wait(PATIENCE)


class Process(Logged, subprocess.Popen):
    def __init__(self, command: list[str], environment: dict[str, str], log: Path) -> None:
        self.log = log
        # numpy's own threads would spin on the cores that the other processes need.
        environment = {"OMP_NUM_THREADS": "1"} | os.environ | environment
        with log.open("w") as output:
            super().__init__(
                command,
                env=environment,
                stdout=output,
                stderr=output,
                stdin=subprocess.DEVNULL,
            )


class Cluster:
    """Processes that share `settings`. Each may be given changes of its own."""

    def __init__(self, folder: Path, **settings: object) -> None:
        self.folder = folder
        self.settings = {"home": folder / "home", "database_url": None, "redis_url": None}
        self.settings |= settings
        self.context = Context.open(Settings(**self.settings))
        self.processes: list[Process] = []
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = Api(self.url)

    def start(self, command: list[str], environment: dict[str, str], kind=Process) -> Process:
        log = self.folder / f"{len(self.processes)}-{command[1]}.log"
        self.processes.append(kind(command, environment, log))
        return self.processes[-1]

    def run(self, *arguments: str, **changes: object) -> Process:
        return self.start([CASEBOOK, *arguments], variables(**self.settings | changes))

    def worker(self, **changes: object) -> Process:
        return self.run("worker", **changes)

    def serve(self, **changes: object) -> Process:
        process = self.run("serve", "--port", str(self.port), **changes)

        def answers() -> bool:
            assert process.poll() is None, process.log.read_text()
            try:
                return self.api.get("/healthz").is_success
            except httpx.TransportError:
                return False

        wait_until(answers, PATIENCE, "the API to start")
        return process

    def store(self, rows: list[Row], vectors: Vectors, tenant: str = "default") -> str:
        """A dataset whose `text` is embedded already, so that no process need load a model."""
        db = self.context.db
        dataset = datasets.create(
            db, tenant, datasets.NewDataset("rows", Packed.of(rows)), Quota()
        ).id
        task = infer_task(TaskSpec(input_fields=["text"]), rows[:300])
        chosen = plan_embedding(task, rows, range(len(rows)), self.context.settings)
        plan = PoolPlan(dataset=dataset, outside=[], seed=0, shots=1, wordings=[], **chosen)
        recipe, embedder = embedding_of(task, plan, dataset), embedder_for(db, task, plan, dataset)
        for block, start in enumerate(range(0, len(rows), BLOCK_ROWS)):
            its_vectors = vectors[start : start + BLOCK_ROWS]
            digests = digests_of(embedder, task, plan, rows[start : start + BLOCK_ROWS])
            embeddings.add_block(db, recipe, block, its_vectors, digests)
        return dataset

    def stored(self, job_id: str) -> RowMapping:
        """The job's row, for what the API does not show: its lease, epoch and due time."""
        with self.context.db.reading() as connection:
            return connection.execute(select(jobs).where(jobs.c.id == job_id)).mappings().one()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self.processes:
            process.end()
        self.api.close()
        self.context.db.close()
