import json

from tests.support.tickets import LABEL_OF, ROWS, short_job, shown


def record(text):
    return {
        "team": LABEL_OF[text],
        "Size": {"words": len(text.split()), "ends": [text[0], text[-1]]},
    }


def test_json_reports_the_score_of_each_field(api, llm):
    def answer(request):
        right = record(shown(request)[1])
        return json.dumps(
            {"team": right["team"], "size": {"ends": right["Size"]["ends"], "words": 0}}
        )

    llm.behaviour = answer
    rows = [{"text": row["text"], "answer": record(row["text"])} for row in ROWS[:30]]

    job = api.run(short_job(llm, dataset=rows, task={"metric": "json"}))

    fields = api.result(job["id"])["holdout"]["selected"]["fields"]
    assert fields == {"team": 1, "Size.ends": 1, "Size.words": 0}
    assert "Size.words" in api.get(f"/v1/jobs/{job['id']}/report").text
