from benchmarks.gsm8k import compare
from tests.api.test_generated_working import SUMS, numbers
from tests.support.tickets import shown

ROWS = [row | {"answer": f"By the authors.\n#### {row['answer']}"} for row in SUMS[:80]]


def misled_by_the_authors(request):
    """Right, unless it is shown the authors' working and a sum that is odd."""
    total = sum(numbers(shown(request)[1]))
    is_misled = "By the authors" in request.text and total % 2
    return f"I add them up.\nAnswer: {total + 1 if is_misled else total}"


def test_the_two_jobs_are_paired_on_their_rows_and_a_second_run_is_free(api, llm):
    llm.behaviour = misled_by_the_authors
    arguments = (api, ROWS, {"base_url": llm.url, "model": "mock"}, 160, 10)

    table = compare(*arguments)

    authors, generated = (int(line.split("|")[4]) for line in table.splitlines()[2:4])
    assert 0 < authors < generated == 100
    assert f"on 10 rows: +{generated - authors} (" in table
    made = len(llm.requests)
    assert compare(*arguments) == table
    assert len(llm.requests) == made
