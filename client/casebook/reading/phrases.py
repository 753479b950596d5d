"""The few words that change what a reply says, in widely used languages.

Each is a pattern for the `regex` module, to be matched without regard to case.
"""

import regex

from casebook.reading.text import UNSPACED

_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"


def compiled(pattern: str) -> regex.Pattern[str]:
    # Full case folding, which would match `ß` with `ss`, is many times slower.
    return regex.compile(f"(?-f){pattern}", regex.V1 | regex.IGNORECASE | regex.MULTILINE)


def _any_of(whole_words: str, anywhere: str = "(?!)") -> str:
    """A pattern for any of the words.

    `anywhere` is for endings, and for scripts in which a word has no borders.
    """
    either = "|".join(word.replace("_", " ") for word in whole_words.split())
    return f"(?:(?<!{_LETTER})(?:{either})(?!{_LETTER})|{anywhere})"


NEGATION = _any_of(
    """not no never neither nor cannot hardly unlikely unsure unclear whether if than instead_of
    opposite without except nicht kein\\w{0,2} weder kaum niet geen ikke inte ej ekki ei pas ne ni
    jamais aucune? sans non não nao nem nunca nada tampoco ningun[ao]? ningún sin nu nie není nejde
    nejedná nije nėra nav nincs değil\\w{0,5} yok tidak bukan tak không chưa hindi si[oy]o? не нет
    ни ні немає δεν όχι μη لا ليست? غير لم نیست نه نہیں לא אינ[וה] אין नहीं না নয় இல்லை 안""",
    r"n['’]t\b|不(?![过過错錯])|非(?!常)|[没沒未]|[无無](?!疑)|ない|なく|ません|않|아[니닙닌님]|없|ไม่",
)
OR = _any_of(
    "or oder ou o of eller lub albo nebo vagy veya или або atau hoặc أو یا या 또는",
    "或者?|还是|または|หรือ",
)
AND = _any_of("and und et y e en och og oraz ve и та dan và و और 및 그리고", "和|以?及|และ")
BECAUSE = _any_of("because since weil denn parce car porque pois perché omdat karena vì", "因为")
BOUND_BEFORE = _any_of(
    """(?:more|less|fewer|greater|larger|smaller|higher|lower)_than(?:_or_equal_to)? at_least
    at_most up_to over under above below (?:square_|cube_)?root_of plus_or_minus mindestens
    höchstens (?:mehr|weniger)_als über au_moins au_plus (?:plus|moins|más|menos|mais)_de al_menos
    pelo_menos almeno (?:più|meno)_di (?:не_)?(?:более|менее|больше|меньше)""",
    "至少|至多|最多|最少|超过|[大小多少]于|根号",
)
BOUND_AFTER = _any_of(
    """(?:or|and)_(?:more|less|fewer|above|below|over|under|up|higher|lower|greater) at_least
    at_most squared cubed factorial oder_(?:mehr|weniger) ou_(?:plus|moins|mais|menos)
    o_(?:más|menos) или_(?:больше|меньше)""",
    "以上|以下|未満|이상|이하",
)
OUT_OF = _any_of("out_of of von sur de sobre su van av z из dari", "/")
ANSWER = _any_of(
    """antwort antwoord réponse respuesta resposta risposta odpowiedź odpověď svar cevap jawaban
    đáp_án ответ відповідь الإجابة الجواب उत्तर""",
    "答案|答え|回答|答|정답|คำตอบ",
)
IS = _any_of("ist lautet is est es é è är er to adalah là", "是|为|為|は|은|คือ")
QUESTION = _any_of(
    """q question input problem exercise user human frage aufgabe vraag pregunta problema pergunta
    questão domanda pytanie soru pertanyaan câu_hỏi вопрос задача السؤال سؤال प्रश्न 질문 문제""",
    "问题|問題|质问|質問|题目|输入|问|คำถาม",
)
