import csv
import io
import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from app.datasets.files.read import checked_rows
from app.datasets.values import check_value
from casebook.errors import CasebookError, Invalid, TooLarge
from casebook.schemas import limits
from tests.datasets.files import read, refusal

seeded = settings(derandomize=True, database=None, deadline=None)
ROWS = [{"text": "Café, it’s late", "label": "shipping"}, {"text": "007", "label": "NA"}]
CSV = 'text,label\n"Café, it’s late",shipping\n007,NA\n'
SEMICOLONS = "text;label\nCafé, it’s late;shipping\n007;NA\n"
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
SAVED = {
    "clean": CSV,
    "bom": CSV.encode("utf-8-sig"),
    "cp1252": CSV.encode("cp1252"),
    "utf-16": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "excel hint": "sep=;\n" + SEMICOLONS,
    "title": "Tickets\n\n" + CSV,
    "title with a comma": "Tickets, March\n" + CSV,
    "title with a field's name": "Description,Export of March\n" + CSV,
    "empty rows": CSV.replace("\n", "\n\n,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CSV.splitlines()),
    "spaces": ' text , label\n"Café, it’s late", shipping\n007, NA',
    "header again": CSV.replace("007", "text,label\n007"),
    "fenced": f"```csv\n{CSV}```\n",
    "jsonl": JSONL,
    "list": json.dumps(ROWS),
    "wrapped": json.dumps({"version": 1, "tags": ["a"], "data": ROWS}, indent=2),
    "by id": json.dumps({"7": ROWS[0], "9": ROWS[1]}),
    "objects in turn": "".join(json.dumps(row, indent=2) for row in ROWS),
}


@pytest.mark.parametrize("name", ["a.csv", "A.JSON", "a.xlsx", ""])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_rows(form, name):
    assert read(SAVED[form], name) == ROWS


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (",q,a\n0,1.10,null\n", [{"": "0", "q": "1.10", "a": "null"}]),
        ("q,a\nx\ny,z\n", [{"q": "x", "a": ""}, {"q": "y", "a": "z"}]),
        ("q,,a\nx,y,z\n", [{"q": "x", "column 2": "y", "a": "z"}]),
        ('q\ta\n"Wow" I said\tx\n', [{"q": '"Wow" I said', "a": "x"}]),
        ('q\ta\n"Wow\tx\n5"\ty\n', [{"q": '"Wow', "a": "x"}, {"q": '5"', "a": "y"}]),
        ("Kunde,Art\nWo?,question\n", [{"Kunde": "Wo?", "Art": "question"}]),
        ("Export\nKunde,Art\nWo?,Post\n", [{"Kunde": "Wo?", "Art": "Post"}]),
    ],
)
def test_cells_stay_as_typed(content, rows):
    assert read(content) == rows


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        ("", "empty_dataset", "no rows"),
        ("text,label\n", "empty_dataset", "no rows"),
        ("[]", "empty_dataset", "no rows"),
        ("text,text \na,b\n", "duplicate_field", "Line 1"),
        ('text,label\n"a\nb",c\nd,e,f\n', "ragged_row", "Line 4"),
        ("Kunde,Art\na,b,x\nc,d,x\ne,f,x\n", "ragged_row", "Line 2"),
        ("Post;Wo ist es?\nGeld;Wie viel?\nPost;Ja; wann?\n", "missing_header", "Line 3"),
        (json.dumps(ROWS)[:-1] + ",]", "invalid_json", "line 1, column"),
        ('[{"a": 0}, {"a": 1, "a": 2}]', "duplicate_field", "'a' twice, as 1 and 2"),
        (json.dumps([*ROWS, {"a": "\0"}]), "invalid_text", "Row 2"),
        ('text,label\na,b\n"c,d\ne,f\n', "broken_quote", "Line 3"),
        ('text,label\n"c,d\n"e, f",g\n', "broken_quote", "Line 2"),
        ("text,label\na\0b,c\n", "invalid_text", "Line 2"),
        ("text,label\n" + "a" * 100_001 + ",b", "value_too_long", "Line 2"),
        ("text,label\n" + "a" * 200_000 + ",b", "value_too_long", "Line 2"),
        (JSONL + json.dumps({"a": ["b" * 60_000] * 2}), "value_too_long", "Line 3"),
        (JSONL + '{"a": "\\ud800"}', "invalid_text", "Line 3"),
        (JSONL + '{"a": NaN}', "invalid_number", "Line 3"),
        (JSONL + '{"a": [1e999]}', "invalid_number", "Line 3"),
        (JSONL + '{"a": ' + "9" * 400 + "}", "invalid_number", "Line 3"),
        (JSONL + '{"a": ' + "9" * 5000 + "}", "invalid_number", "Line 3"),
        (JSONL + '{"a": ' + "[" * 32 + "]" * 32 + "}", "nested_too_deep", "Line 3"),
        (JSONL + '{"a": ' + "[" * 100_000, "nested_too_deep", "Line 3"),
        (JSONL + '{"a": 1, "a": 2}', "duplicate_field", "Line 3"),
        (JSONL + '{"a": 1\n' + JSONL, "invalid_json", "Line 3"),
        ("// Exported today\n" + JSONL, "invalid_json", "line 1, column 1"),
        (JSONL + "7", "invalid_row", "Line 3"),
        (json.dumps(ROWS)[:-1], "invalid_json", "end of the file"),
        (json.dumps({"train": ROWS, "test": ROWS}), "ambiguous_file", "'train', 'test'"),
        ('{"text": {"0": "a"}, "label": {"0": "b"}}', "unsupported_file", "records"),
        (b"\xd0\xcf\x11\xe0rest", "unsupported_file", ".xls"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_a_broken_file_is_refused_with_cause_and_place(content, code, words):
    error = refusal(content)
    assert error.code == code
    assert words in error.message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["About €5 here", "Acme™", "ÅÄÖ", "é", "charset=cp1252 é"])
def test_a_very_short_file_is_decoded_rightly(text, encoding):
    assert read(f"text,label\n{text},a\n".encode(encoding)) == [{"text": text, "label": "a"}]


def test_a_lone_jsonl_row_is_not_a_wrapper():
    row = {"turns": [{"say": "hi"}], "label": "a"}
    assert read(json.dumps(row), "a.JSONL") == [row]


def test_long_json_rows_are_read_whole():
    rows = [{"a": "x" * length, "b": [1.5, True, None] * 20} for length in range(1700, 2010)]
    assert read(json.dumps(rows)) == rows


def test_limits_on_rows_and_bytes(monkeypatch):
    monkeypatch.setattr(limits, "DATASET_ROWS", 2)
    assert read(CSV) == ROWS
    assert refusal(CSV + "a,b\n").code == "too_many_rows"
    monkeypatch.setattr(limits, "DATASET_BYTES", 10)
    assert refusal(CSV).code == "dataset_too_large"


def test_posted_rows_and_bodies_get_the_same_checks():
    assert list(checked_rows(ROWS)) == ROWS
    with pytest.raises(Invalid, match="Row 2, field 'a'"):
        list(checked_rows([*ROWS, {"a": float("inf")}]))
    with pytest.raises(Invalid, match="field name"):
        check_value({"task": {"a\0": 1}}, "The body")
    with pytest.raises(TooLarge, match="100,000"):
        check_value({"task": ["a" * 100_001]}, "The body")


@seeded
@given(
    st.lists(st.text(" ab,;|\t\"\n'{}", max_size=12), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
)
def test_any_written_table_reads_back(texts, separator):
    # Such a value can look just like two rows of unquoted TSV, which are the likelier reading.
    assume(separator != "\t" or not any("\t" in text and "\n" in text for text in texts))
    rows = [{"text": text, "label": "x"} for text in texts]
    writer = csv.DictWriter(file := io.StringIO(), ["text", "label"], delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    assert read(file.getvalue()) == rows


@seeded
@given(st.binary(max_size=40) | st.text('{}[]":,\n a1\\\t', max_size=40))
def test_any_file_gives_rows_or_a_refusal(content):
    try:
        outcome = read(content, "a.json")
    except CasebookError as error:
        outcome = error.message
    assert outcome


def test_a_header_is_found_when_a_name_is_also_a_label_or_is_missing():
    assert list(read("Inbox export\nMail,Spam\nBuy,Spam\nHi,Ham\n")[0]) == ["Mail", "Spam"]
    assert list(read("Frage,Wert,\n1+1,2,a\n2+2,4,b\n")[0]) == ["Frage", "Wert", "column 3"]


def test_a_stray_comma_does_not_shift_a_row_into_an_empty_last_column():
    with pytest.raises(Invalid, match="4 values"):
        read("text,label,notes\nWhere is it,shipping,\nHi, my card broke,billing,\n")


POLISH = (
    "Nie mogę się zalogować. Płatność została pobrana dwa razy i proszę o zwrot pieniędzy. "
    "Przesyłka wciąż nie dotarła. Chciałbym zmienić hasło. Aplikacja przestała działać. "
    "Faktura ma błędną kwotę. Czy można dodać więcej użytkowników? Dziękuję za odpowiedź."
)
TURKISH = (
    "Siparişim hâlâ gelmedi. Kartımdan iki kez ödeme alındı ve paramı geri istiyorum. Hesabıma "
    "giriş yapamıyorum. Şifremi değiştirmek için bağlantı gönderir misiniz? Uygulama açılışta "
    "çöküyor. Ürün kırık çıktı. Yardımınız için çok teşekkür ederim."
)
FRENCH = (
    "Ma carte a été débitée deux fois et je suis très déçu. Le colis déjà payé est arrivé abîmé. "
    "La fenêtre se ferme après le démarrage. Je préfère être remboursé dès que possible. Où est "
    "mon reçu? Le numéro de téléphone indiqué ne répond pas à côté de mon dépôt."
)


def test_a_long_text_in_windows_1252_loads_unaided():
    assert read(f"text,label\n{FRENCH},a\n".encode("cp1252")) == [{"text": FRENCH, "label": "a"}]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("こんにちは、世界。", "shift_jis"),
        ("こんにちは、世界。", "utf-32"),
        ("Где моя посылка?", "cp1251"),
        ("да или нет", "cp1251"),
        ("我的包裹在哪里", "gbk"),
        ("你好", "gbk"),
        ("Πού είναι το δέμα μου", "cp1253"),
        ("내 소포는 어디에 있나요", "cp949"),
        (POLISH, "cp1250"),
        (TURKISH, "cp1254"),
        (FRENCH, "mac_roman"),
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 500])
def test_another_encoding_is_refused_until_it_is_named(text, encoding, plain_rows):
    content = ("text,label\n" + "Where is it?,a\n" * plain_rows + f"{text},a\n").encode(encoding)
    assert "name its `encoding`" in refusal(content).message
    assert read(content, encoding=encoding)[-1] == {"text": text, "label": "a"}


@pytest.mark.parametrize(
    "text", ["Não há atenção", "«\xa0Où ça\xa0?\xa0» 5\xa0€", "Hyvää päivää", "£5 ———— ½"]
)
def test_western_text_in_windows_1252_loads_unaided(text):
    assert read(f"text,label\n{text},a\n".encode("cp1252")) == [{"text": text, "label": "a"}]


@pytest.mark.parametrize("text", ["Café", "it’s", "Где моя посылка?", "我的包裹", "🙂"])
@pytest.mark.parametrize("byte", [b"\xff", b"\xe9", b"\x81"])
def test_utf_8_with_a_damaged_byte_is_refused_with_its_line(text, byte):
    content = f"text,label\n{text},a\nb".encode() + byte + b",c\n"
    assert "damaged: line 3" in refusal(content).message


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("ascii", "line 2"), *((name, "no encoding") for name in ("x", "zlib", "punycode", "a\0"))],
)
def test_a_wrong_encoding_is_refused(encoding, words):
    assert words in refusal(CSV, encoding=encoding).message
