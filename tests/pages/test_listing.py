"""The search for jobs, and the empty list."""

import re

from tests.pages.reading import pasted, snippets, words
from tests.support.mock_llm import error
from tests.support.service import ok, running
from tests.support.tickets import FILE, ROWS, label_of, least_job


def test_whatever_the_list_shows_is_found_in_any_case(service, llm):
    api = service.api
    named = {"name": "Überweisungen_ΟΔΟΣ_İzmir_振込.csv", "rows": ROWS[:20]}
    body = least_job(llm, dataset=ok(api.post("/v1/datasets", json=named))["id"], holdout=2)
    first = api.run(body | {"llm": body["llm"] | {"model": "Модель-4o"}})["id"]
    ok(api.put("/v1/aliases/Prod", json={"job": first, "force": True}))
    llm.behaviour = lambda request: error(401, "Ungültiger Schlüssel")
    second = api.run(body | {"dataset": ROWS[:20], "name": "Straße 100%"}, "paused")["id"]

    def searched(text):
        return [job["id"] for job in ok(api.get("/v1/jobs", params={"q": text}))["data"]]

    lines = re.findall("<li>(.*?)</li>", api.get("/").text, re.DOTALL)
    for job_id, line in zip([second, first], lines, strict=True):
        for word in set(words(line).replace("·", "").split()):
            assert job_id in searched(word.swapcase()), word
    for text in ("überweisungen", "UBERW", "οδος", "izmir", "振込", "модель prod"):
        assert searched(text) == [first], text
    assert searched("STRASSE schlüssel") == [second]
    assert searched("prod straße") == searched("%%") == searched("cal") == []
    page = ok(api.get("/v1/jobs", params={"q": "optimize", "limit": 1}))
    rest = ok(api.get("/v1/jobs", params={"q": "optimize", "limit": 1, "cursor": page["next"]}))
    assert ([job["id"] for job in page["data"] + rest["data"]], rest["next"]) == (
        [second, first],
        None,
    )


def test_the_empty_lists_command_runs_on_the_service_that_shows_it(tmp_path, llm, monkeypatch):
    llm.behaviour = label_of
    (tmp_path / "rows.csv").write_bytes(b"".join(FILE.read_bytes().splitlines(True)[:31]))
    monkeypatch.chdir(tmp_path)
    local = {"local": {"base_url": llm.url, "model": "mock"}}
    with running(home=tmp_path / "home", endpoints=local) as service:
        [command] = snippets(service.api.get("/").text)

        pasted(command)

        assert [job["status"] for job in service.api.every("/v1/jobs")] == ["succeeded"]
