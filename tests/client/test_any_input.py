"""A job retrieves well on awkward inputs, and its bundle gives the same prompts."""

from itertools import product

import pytest

from casebook import Prompter
from tests.retrieval.test_input_readers import filler
from tests.support.tickets import ALL_ROWS

THAI = {
    "delivery": ["พัสดุยังไม่มาถึง", "ของส่งช้ามาก", "คนส่งของส่งผิดบ้าน", "ติดตามพัสดุไม่ได้"],
    "billing": ["ถูกเก็บเงินสองครั้ง", "ขอคืนเงิน", "ใบแจ้งหนี้ผิด", "บัตรเครดิตถูกหักเงินเกิน"],
    "login": ["ลืมรหัสผ่าน", "เข้าสู่ระบบไม่ได้", "บัญชีถูกล็อก", "ต้องการเปลี่ยนรหัสผ่าน"],
}


def run(client, llm, rows, generator):
    model = {"base_url": llm.url, "model": "mock"}
    llm.behaviour = lambda request: rows[0]["label"]
    search = {"generator": generator, "shots": 3}
    return client.run(rows, llm=model, search=search, holdout=0, progress=False)


def share_alike(rows, inputs, served):
    """Of the examples shown, those with their input's label."""
    alike = [
        rows[number]["label"] == each["label"]
        for each, prompt in zip(inputs, served, strict=True)
        for number in prompt.rows
    ]
    return sum(alike) / len(alike)


@pytest.mark.parametrize("generator", ["knn-pool", "learned-pool"])
def test_a_shared_opening_costs_nothing(client, llm, tmp_path, generator):
    plain = ALL_ROWS[:100]
    rows = [row | {"text": f"{filler(288)}\n{row['text']}"} for row in plain]
    job, without = run(client, llm, rows[:80], generator), run(client, llm, plain[:80], generator)

    served = job.prompts(rows[80:])

    usual = share_alike(plain, plain[80:], without.prompts(plain[80:]))
    assert share_alike(rows, rows[80:], served) > usual - 0.05
    prompter = Prompter.load(job.export(tmp_path / "a.casebook"))
    long = [{"text": " ".join(row["text"] for row in plain[at : at + 30])} for at in (0, 40)]
    assert list(map(prompter.prompt, rows[80:] + long)) == served + job.prompts(long)


def test_thai_gets_a_model_that_reads_it(client, llm, tmp_path):
    rows = [
        {"text": f"{opening}{texts[number]}", "label": label}
        for number, opening in product(range(4), ["", "สวัสดีครับ ", "ช่วยด้วย "])
        for label, texts in THAI.items()
    ]
    job, inputs = run(client, llm, rows[:27], "knn-pool"), rows[27:]

    served = job.prompts(inputs)

    # The inputs share no complaint with the pool, and chance gives a third.
    assert share_alike(rows, inputs, served) > 2 / 3
    assert "inputs_unread_by_embedding" not in [warning.code for warning in job.warnings]
    assert list(map(Prompter.load(job.export(tmp_path / "a.casebook")).prompt, inputs)) == served
