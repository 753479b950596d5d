from sqlalchemy import select

from app.store.tables import deliveries, job_inputs
from tests.support.mock_llm import error
from tests.support.receiver import SECRET, Receiver
from tests.support.servers import wait_until
from tests.support.service import ok, refusal, running
from tests.support.tickets import job_body, learner, short_job


def stored(service, table):
    with service.context.db.reading() as connection:
        return connection.execute(select(table)).all()


def test_a_pause_and_the_end_are_told_once_each_and_retried_until_taken(service, llm):
    api, llm.behaviour = service.api, lambda request: error(401, "Wrong key")
    with Receiver(500, 302) as receiver:
        job = api.run(short_job(llm, webhook=receiver.spec, name="Told"), "paused")
        wait_until(lambda: len(receiver.received) == 3)
        llm.behaviour = learner
        ok(api.post(f"/v1/jobs/{job['id']}/resume", json={"llm": {"api_key": "sk-new"}}))
        ended = api.wait(job["id"])
        wait_until(lambda: len(receiver.received) == 4 and not stored(service, deliveries))

    *paused, (last_id, last) = receiver.received
    assert paused == [paused[0]] * 3
    assert (paused[0][1]["type"], paused[0][1]["data"]["error"]) == ("job.paused", job["error"])
    assert (last["type"], last_id != paused[0][0]) == ("job.succeeded", True)
    assert last["data"] == {
        name: ended[name] for name in ("id", "name", "status", "error", "advice")
    }
    assert SECRET[6:] not in str([ended, stored(service, job_inputs)])


def test_a_silent_receiver_holds_up_no_job_and_no_other_message(tmp_path, llm):
    with running(home=tmp_path, worker_slots=1) as service, Receiver(None) as receiver:
        body = short_job(llm, webhook=receiver.spec)
        first = service.api.run(body)["id"]
        wait_until(lambda: receiver.received)
        second = service.api.run({"continue_from": first})["id"]
        wait_until(lambda: len(receiver.received) == 2)

        assert [message["data"]["id"] for _, message in receiver.received] == [first, second]


def test_a_receiver_that_is_gone_is_given_up_in_the_events(api, dataset, llm):
    llm.behaviour = lambda request: error(404, "No such model")
    with Receiver(410) as receiver:
        job = api.run(job_body(llm, dataset=dataset, webhook=receiver.spec), "failed")

        def last_event():
            return api.every(f"/v1/jobs/{job['id']}/events")[-1]["data"]

        wait_until(lambda: last_event().get("code") == "webhook_failed")
    assert ("410" in last_event()["message"], len(receiver.received)) == (True, 1)


def test_a_bad_webhook_is_refused_at_submission(tmp_path, llm):
    with (
        running(home=tmp_path, allowed_llm_hosts=[f"127.0.0.1:{llm.port}"]) as service,
        Receiver() as receiver,
    ):
        api, allowed = service.tenant("acme"), {"url": llm.url, "secret": SECRET}
        for webhook, status, param in [
            (receiver.spec, 403, "webhook.url"),
            (allowed | {"url": "hooks"}, 422, "webhook.url"),
            (allowed | {"secret": None}, 422, "webhook.secret"),
            (allowed | {"secret": "whsec_"}, 422, "webhook.secret"),
            (allowed | {"secret": "clé"}, 422, "webhook.secret"),
        ]:
            reply = api.post("/v1/jobs", json=job_body(llm, webhook=webhook))
            assert refusal(reply, status)["param"] == param
