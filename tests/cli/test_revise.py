from tests.support.tickets import ROWS, least_job

PRIVATE = "Mein Name ist Jürgen Tintenfaß"


def test_revise_then_search_and_delete(casebook, served, api, llm, tickets):
    old = api.upload([{"text": PRIVATE, "label": "account"}, *ROWS[:30]])
    first = api.run(least_job(llm, dataset=old))["id"]

    revised = casebook("revise", first, tickets)

    assert revised.code == 0, revised.err
    assert "Rows: 10 added, 0 fixed, 1 removed." in revised.out
    [_, line] = casebook("datasets", "search", "jürgen tintenfass").out.splitlines()
    assert (line.split()[0], line.split()[-1]) == (old, first)
    assert "--jobs" in casebook("datasets", "delete", old).refusal
    assert casebook("datasets", "delete", old, "--jobs").code == 0
    assert casebook("datasets", "search", PRIVATE, "--json").json == []
    listed = casebook("datasets", "list").out
    assert old not in listed
    assert "tickets.csv" in listed


def test_a_revision_says_that_the_cascade_answers(casebook, served, cascade_job, tickets):
    revised = casebook("revise", cascade_job["id"], tickets)

    assert "It serves the recipe `cascade`. A classifier" in " ".join(revised.out.split())
