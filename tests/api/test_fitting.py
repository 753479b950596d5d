"""Rankers are fitted beside the job's first calls, and once."""

import pytest
from sqlalchemy import select

from app.pools import fitting
from app.retrieval import fit
from app.store.rankers import JOINED_POOL
from app.store.tables import rankers
from tests.support.servers import wait_until
from tests.support.service import ok
from tests.support.tickets import repeats, short_job


def stored_folds(service, job_id):
    with service.context.db.reading() as connection:
        return sorted(connection.scalars(select(rankers.c.fold).filter_by(job_id=job_id)))


@pytest.fixture
def body(llm, dataset):
    return short_job(llm, dataset=dataset, validation=None)


def test_the_search_opens_while_the_fit_waits_for_its_turn(shared_service, api, llm, body):
    with fitting._one_at_a_time:
        job_id = api.submit(body)
        wait_until(lambda: api.job(job_id)["usage"]["calls"] >= 16, what="the search's opening")
        assert stored_folds(shared_service, job_id) == []

    api.wait(job_id)

    assert api.result(job_id)["holdout"]["classifier"] and repeats(llm) == 0
    assert stored_folds(shared_service, job_id) == [JOINED_POOL]


@pytest.mark.parametrize(("holdout", "regressions"), [(0, 1), (3, 2)])
def test_one_regression_serves_the_folds_and_another_any_rows_that_join(
    api, body, monkeypatch, holdout, regressions
):
    made, start = [], fit.Regression.__init__
    monkeypatch.setattr(fit.Regression, "__init__", lambda *given: made.append(start(*given)))

    api.run(body | {"holdout": holdout})

    assert len(made) == regressions


def test_a_cancelled_job_keeps_only_the_ranker_that_it_serves(shared_service, api, llm, body):
    body["llm"]["requests_per_minute"] = 60
    job_id = api.submit(body)
    wait_until(lambda: len(stored_folds(shared_service, job_id)) > 1, what="the folds' rankers")
    with fitting._one_at_a_time:
        ok(api.post(f"/v1/jobs/{job_id}/cancel"))

    assert stored_folds(shared_service, job_id) == [0]


def test_a_fit_that_fails_ends_its_slice_and_is_tried_again(api, llm, body, monkeypatch):
    failures, start = [MemoryError()], fit.Regression.__init__

    def fails_once(*given):
        if failures:
            raise failures.pop()
        start(*given)

    monkeypatch.setattr(fit.Regression, "__init__", fails_once)

    job = api.run(body)

    assert not failures and repeats(llm) == 0
    assert api.result(job["id"])["holdout"]["classifier"]
