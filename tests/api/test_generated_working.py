"""`task.rationales: "generate"`: a teacher writes the exemplars' working."""

import io
import re
import zipfile

import pytest

from tests.support.mock_llm import MockLlm, error
from tests.support.providers import Meter, thinker
from tests.support.service import ok, refusal
from tests.support.tickets import chance, job_body, label_of, repeats, shown

SUMS = [
    {"question": f"Ann has {a} pears and buys {b}. How many has she?", "answer": str(a + b)}
    for a in range(10, 150, 7)
    for b in range(3, 90, 9)
]
NEW = [{"question": "Ann has 4 pears and buys 5. How many has she?"}]


def numbers(question):
    return [int(each) for each in re.findall(r"\d+", question)]


def teacher_is_right(question):
    return numbers(question)[0] % 3 != 0


def teaching(request):
    question = shown(request)[1]
    a, b = numbers(question)
    if teacher_is_right(question):
        return f"Adding {a} and {b} gives {a + b}.\n\n**Answer:** {a + b}"
    return f"Mistakenly, it is {a - b}.\nAnswer: {a - b}"


def student(request):
    """Works it out, and is mostly right, unless its examples show bare answers."""
    a, b = numbers(shown(request)[1])
    replies = request.turns[2:-1:2]
    works = all("Adding" in reply for reply in replies)
    accuracy = 0.95 if works and replies else 0.7 if works else 0.2
    total = a + b + 1 if chance(request.text) > accuracy else a + b
    return f"I add them up.\nAnswer: {total}" if works else str(total)


@pytest.fixture(scope="module")
def sums(api):
    return api.upload(SUMS)


@pytest.fixture
def teacher(llm):
    llm.behaviour = student
    with MockLlm(teaching) as mock:
        yield mock


def taught(llm, teacher, sums, **changes):
    body = job_body(llm, dataset=sums, validation=None, holdout=3, budget={"max_calls": 120})
    teacher_llm = {"base_url": teacher.url, "model": "teacher"}
    return body | {"task": {"rationales": "generate"}, "teacher_llm": teacher_llm} | changes


@pytest.mark.parametrize("generator", ["best", "learned-pool"])
def test_only_right_working_is_ever_shown_and_the_teacher_is_paid_once(
    api, sums, llm, teacher, generator
):
    body = taught(llm, teacher, sums, search={"generator": generator})
    estimate = ok(api.post("/v1/jobs/estimate", json=body))

    job = api.run(body)

    path, lessons = f"/v1/jobs/{job['id']}", len(teacher.requests)
    assert estimate["phases"]["prepare"]["calls"] == lessons >= 20
    assert job["usage"]["calls"] == lessons + len(llm.requests) <= estimate["calls"] <= 120
    asked = {shown(request)[1] for request in teacher.requests}
    assert not asked & {shown(request)[1] for request in llm.requests}
    [served] = ok(api.post(f"{path}/prompts", json={"inputs": NEW}))["prompts"]
    for messages in [served["messages"], *(request.body["messages"] for request in llm.requests)]:
        for question, reply in zip(messages[1:-1:2], messages[2::2], strict=True):
            a, b = numbers(question["content"])
            assert teacher_is_right(question["content"])
            assert reply["content"] == f"Adding {a} and {b} gives {a + b}.\nAnswer: {a + b}"
    assert len(served["rows"]) == 5
    bundle = zipfile.ZipFile(io.BytesIO(api.get(f"{path}/export").content))
    assert served["messages"][2]["content"].split("\n")[0] in bundle.read("rows.jsonl").decode()
    if generator != "learned-pool":
        exemplar = api.result(job["id"])["subsets"][0]["exemplars"][0]
        assert exemplar["working"].startswith("Adding")
        exports = [f"export?recipe=best&format={name}" for name in ("json", "dspy", "langchain")]
        for shown_in in ("report", *exports):
            assert exemplar["working"] in api.get(f"{path}/{shown_in}").text
    ok(api.post(f"{path}/predictions", json={"inputs": NEW}))

    more = {"continue_from": job["id"], "search": {"generator": "best"}}
    continued = api.run(more | {"budget": {"max_calls": 30}})
    ok(api.get(f"/v1/jobs/{continued['id']}/checkpoint"))
    assert api.result(continued["id"])["subsets"][0]["exemplars"][0]["working"]
    assert len(teacher.requests) == lessons and repeats(llm) == 0


def test_a_pause_while_teaching_loses_no_working(api, sums, llm, teacher):
    broke = error(402, "Out of credit")
    teacher.behaviour = lambda request: broke if len(teacher.requests) > 15 else teaching(request)
    paused = api.run(taught(llm, teacher, sums), "paused")
    paid = {request.text for request in teacher.requests[:8]}
    teacher.behaviour, before = teaching, len(teacher.requests)

    ok(api.post(f"/v1/jobs/{paused['id']}/resume", json={}))

    assert paused["phase"] == "prepare" and api.wait(paused["id"])["usage"]["calls"] <= 120
    assert not paid & {request.text for request in teacher.requests[before:]}


def test_a_dear_teacher_keeps_to_the_cost_cap_beside_a_free_model(api, sums, llm, teacher):
    teacher.behaviour = lambda request: "Well. " * 3000 + teaching(request)
    body = taught(llm, teacher, sums, budget={"max_calls": 300, "max_cost": 0.05})
    body["llm"]["price"] = {"input": 0, "output": 0}
    body["teacher_llm"] |= {"price": {"input": 1, "output": 1}, "concurrency": 1}

    job = ok(api.get(f"/v1/jobs/{api.submit(body)}", params={"wait": 100}))

    assert 0.04 < job["usage"]["cost"] <= 0.05 and len(teacher.requests) < 14


@pytest.mark.parametrize("thinking", [0, 500], ids=["short working", "long working"])
def test_teaching_64_rows_at_once_under_a_cost_cap_succeeds(api, sums, llm, teacher, thinking):
    price = {"input": 1, "output": 4}
    teacher.behaviour = meter = Meter(thinker(teaching, thinking), price)
    body = taught(llm, teacher, sums, budget={"max_calls": 200})
    for role in ("llm", "teacher_llm"):
        body[role] |= {"price": price, "concurrency": 64}
    cap = body["budget"]["max_cost"] = ok(api.post("/v1/jobs/estimate", json=body))["cost"] / 2

    job = api.run(body)

    assert meter.cost < job["usage"]["cost"] <= cap
    assert api.result(job["id"])["holdout"]["rows"] == 3


def test_a_named_row_whose_working_is_wrong_shows_its_answer_alone(api, sums, llm, teacher):
    wrong = next(n for n, row in enumerate(SUMS) if not teacher_is_right(row["question"]))
    search = {"generator": "best", "candidates": [[0, wrong]]}

    job = api.run(taught(llm, teacher, sums, search=search))

    right, bare = api.result(job["id"])["subsets"][0]["exemplars"]
    assert right["working"] and not bare["working"]
    assert "working_missing" in {warning["code"] for warning in job["warnings"]}
    body = {"inputs": [{"question": SUMS[wrong]["question"]}], "generator": "knn-pool"}
    assert (
        wrong not in ok(api.post(f"/v1/jobs/{job['id']}/prompts", json=body))["prompts"][0]["rows"]
    )


@pytest.mark.parametrize("reply", ["No idea.\nAnswer: -1", "Answer: {}", "The answer is {}."])
def test_a_teacher_with_no_right_working_fails_the_job_early(api, sums, llm, teacher, reply):
    teacher.behaviour = lambda request: reply.format(sum(numbers(shown(request)[1])))

    job = api.run(taught(llm, teacher, sums, budget={"max_calls": 600}), "failed")

    assert job["error"]["code"] == "too_little_working" and "teacher_llm" in job["error"]["message"]
    assert (len(teacher.requests), len(llm.requests)) == (40, 0)


def test_the_setting_is_suggested_when_zero_shot_working_wins(api, sums, llm, teacher):
    job = api.run(taught(llm, teacher, sums, task={}, teacher_llm=None))

    assert api.result(job["id"])["recipe"]["generator"] == "zero-shot"
    assert "working_would_help" in {warning["code"] for warning in job["warnings"]}


def test_few_options_get_a_warning_and_an_idle_teacher_a_refusal(api, dataset, sums, llm, teacher):
    def warnings(data):
        estimate = ok(api.post("/v1/jobs/estimate", json=taught(llm, teacher, data)))
        return {warning["code"] for warning in estimate["warnings"]}

    assert "working_may_be_wrong" in warnings(dataset) - warnings(sums)
    idle = api.post("/v1/jobs", json=taught(llm, teacher, sums, task={}))
    assert refusal(idle, 422)["param"] == "teacher_llm"


def test_a_teacher_with_a_higher_cap_is_asked_again(api, sums, llm, teacher):
    teacher.behaviour = lambda request: teaching(request)[: request.body["max_tokens"]]
    body = taught(llm, teacher, sums)
    body["teacher_llm"]["max_output_tokens"] = 6
    failed = api.run(body, "failed")

    job = api.run({"continue_from": failed["id"], "teacher_llm": {"max_output_tokens": 500}})

    assert api.result(job["id"])["subsets"][0]["exemplars"][0]["working"]


def test_an_own_prompt_that_answers_first_is_read_as_without_the_setting(
    api, dataset, llm, teacher
):
    teacher.behaviour = lambda request: f"It is about that.\nAnswer: {label_of(request)}"
    llm.behaviour = lambda request: f"{label_of(request)}\nSomeone in billing may help later."
    own = {
        "messages": [{"role": "system", "content": "Go."}, {"role": "user", "content": "{{text}}"}]
    }

    job = api.run(taught(llm, teacher, dataset, search={"current": own}))

    assert api.result(job["id"])["holdout"]["baselines"]["current"]["score"] == 1
