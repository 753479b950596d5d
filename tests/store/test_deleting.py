"""What is deleted is gone: from the tables, and from SQLite's files."""

import random
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import delete, event, func, insert, select

from app.rows import Packed
from app.settings import Quota, Settings
from app.store import datasets, deleting, rankers, tables
from app.store.context import Context
from app.store.erasing import erase_deleted
from casebook.retrieval.ranker import Ranker
from tests.support.servers import wait_until
from tests.support.service import ok, running
from tests.support.tickets import ROWS, least_job

MARK = "a-private-remark"
MARKED = [row | {"text": f"{row['text']} {MARK}"} for row in ROWS[:30]]
RANKER = (Path(__file__).parents[1] / "retrieval/rankers/1-labels.npz").read_bytes()


def holds(home, words=MARK):
    """Read by another process: closing the file in this one would drop SQLite's locks."""
    return subprocess.run(["grep", "-qF", words, *home.glob("casebook.db*")]).returncode != 1


def count(db, table, *conditions):
    with db.reading() as connection:
        return connection.scalar(select(func.count()).select_from(table).where(*conditions))


def store(db, rows):
    return datasets.create(db, "default", datasets.NewDataset("rows", Packed.of(rows)), Quota())


@pytest.fixture
def db(tmp_path):
    with closing(Context.open(Settings(home=tmp_path)).db) as opened:
        event.listen(opened.engine, "connect", lambda c, _: c.execute("PRAGMA synchronous = 0"))
        yield opened


def test_deleted_text_leaves_the_files_while_other_requests_run(tmp_path, llm):
    with running(home=tmp_path) as service, ThreadPoolExecutor() as threads:
        api, done = service.api, threading.Event()
        other = api.upload(ROWS)
        job = api.run(least_job(llm, dataset=MARKED, holdout=3))["id"]
        dataset = api.upload([{"text": "another-remark"}] * 300)

        def keep_asking(request):
            while not done.is_set():
                request()

        busy = [
            threads.submit(keep_asking, lambda: ok(api.get(f"/v1/datasets/{other}/rows"))),
            threads.submit(keep_asking, lambda: api.upload(ROWS[:3])),
        ]
        try:
            for path, words in (f"jobs/{job}", MARK), (f"datasets/{dataset}", "another-remark"):
                assert holds(tmp_path, words)
                ok(api.delete(f"/v1/{path}"))
                wait_until(lambda words=words: not holds(tmp_path, words), what="the text to go")
        finally:
            done.set()
        assert [each.result() for each in busy] == [None, None]


def test_a_shutdown_erases_what_the_sweep_has_not(tmp_path):
    with closing(sqlite3.connect(tmp_path / "casebook.db")) as keeps_the_log:
        with running(home=tmp_path, sweep_seconds=60) as service:
            keeps_the_log.execute("SELECT * FROM jobs").fetchall()
            ok(service.api.delete(f"/v1/datasets/{service.api.upload(MARKED)}"))
        assert not holds(tmp_path)


def test_a_long_read_only_delays_it(db, tmp_path):
    dataset = store(db, MARKED)
    with db.reading() as reader:
        reader.exec_driver_sql("BEGIN")
        reader.execute(select(tables.datasets)).all()
        datasets.remove(db, dataset)
        erase_deleted(db)
        assert holds(tmp_path)
        reader.commit()

    erase_deleted(db)

    assert not holds(tmp_path)


def test_no_piece_stays_of_rows_that_shared_pages_with_others(db, tmp_path):
    rng = random.Random(0)
    groups = [[] for _ in range(6)]
    for _ in range(400):
        number = rng.randrange(len(groups))
        groups[number].append(store(db, [{"text": f"<group{number}>" * rng.randint(3, 150)}]))

    for number, group in enumerate(groups):
        for dataset in group:
            datasets.remove(db, dataset)
        erase_deleted(db)
        assert not holds(tmp_path, f"<group{number}>")


def test_inline_rows_go_when_their_two_jobs_go_at_once(postgres, tmp_path, llm):
    with running(database_url=postgres.new_database(), home=tmp_path) as service:
        api, db = service.api, service.context.db
        first = api.run(least_job(llm))["id"]
        second = api.run({"continue_from": first})["id"]
        both = threading.Barrier(2)

        @event.listens_for(db.engine, "after_cursor_execute")
        def overlap(_connection, _cursor, statement, *_):
            """Neither commits until both have looked for unused rows, if both can."""
            if statement.startswith("DELETE FROM datasets") and not both.broken:
                with pytest.raises(threading.BrokenBarrierError):
                    both.wait(0.5)

        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda job: deleting.remove_job(db, job), [first, second]))

        assert count(db, tables.datasets) == count(db, tables.row_blocks) == 0


def test_a_fold_fitted_after_its_job_ended_is_not_kept(service, llm):
    # A job with labels has a ranker of its own.
    db, job = service.context.db, service.api.run(least_job(llm, task={"labels": []}))["id"]

    for fold in (rankers.WHOLE_POOL, 1):
        rankers.load_or_fit(db, job, fold, lambda: Ranker.from_bytes(RANKER))

    assert count(db, tables.rankers) == count(db, tables.rankers, tables.rankers.c.fold == 0) == 1


def test_an_upgrade_removes_what_earlier_releases_left(service, llm):
    api, db = service.api, service.context.db
    uploaded, gone, kept = api.upload(ROWS), *(api.run(least_job(llm)) for _ in range(2))
    with db.writing() as connection:
        connection.execute(delete(tables.jobs).filter_by(id=gone["id"]))
        connection.execute(insert(tables.rankers).values(job_id=kept["id"], fold=1, arrays=RANKER))

    with db.writing() as connection, Operations.context(MigrationContext.configure(connection)):
        import_module("migrations.versions.0006_leftovers").upgrade()

    with db.reading() as connection:
        for column in (tables.datasets.c.id, tables.row_blocks.c.dataset_id):
            assert set(connection.scalars(select(column))) == {uploaded, kept["spec"]["dataset"]}
    assert count(db, tables.rankers, tables.rankers.c.fold == 1) == 0
