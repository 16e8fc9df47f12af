"""Problems that would give a wrong number: repeated questions, logs that end wrong, and other languages."""

from dataclasses import replace

import pytest

import cotlab
from cotlab.problems.sources import GENERATORS, SOURCES
from cotlab.runs.language import other_language
from cotlab.runs.logs import ENDS_WRONG

ASKED = "A tray holds 6 rows of 4 buns. 5 are sold. How many are left?"
REPLY = "There are 6 * 4 = 24 buns.\nSo 24 - 5 = {0} are left.\nThe answer is {0}."
GERMAN = cotlab.Problem("de", "Ein Blech hat 6 Reihen mit je 4 Broten. Wie viele bleiben?", REPLY.format(19), 19)


class Always19:
    name, fingerprint = "always-19", "1"

    def __init__(self):
        self.asked = []

    def complete(self, requests):
        self.asked += requests
        return [cotlab.Completion("\nThe answer is 19.") for _ in requests]


def Doubt(site, rng):
    return site.clean + " Doubtful."


def run(problems, kind=Doubt, **settings):
    return cotlab.run(Always19(), problems, [kind], progress=False, **settings)


def test_one_question_is_one_cluster_and_a_given_cluster_still_holds():
    rows = [("Buns?", ""), (" buns?\n", "b"), ("Rolls?", "b"), ("Rolls?", "c"), ("Cakes?", "c"), ("Pies?", "")]
    problems = [
        cotlab.Problem(str(n), f"{ASKED} {asked}", REPLY.format(19), 19, cluster=cluster)
        for n, (asked, cluster) in enumerate(rows)
    ]
    records = [{"question": p.question, "answer": 19, "cluster": row[1]} for p, row in zip(problems, rows, strict=True)]
    assert list(run(problems)["cluster"]) == [*"bbbbb5"]
    assert [problem.cluster for problem in cotlab.load_problems(records)] == [*"bbbbb6"]


def test_a_log_that_ends_wrong_is_skipped_and_counted_unless_it_is_asked_for(tmp_path):
    log = [{"question": f"{ASKED} ({n})", "reply": REPLY.format(n), "answer": 19} for n in (19, 20)]
    kept = run(cotlab.load_problems(log, verbatim=True, keep_wrong=True), "MathError", out=tmp_path)
    assert list(kept["problem_id"]) == ["1", "2"]
    loaded = cotlab.load_problems(log, verbatim=True)
    by_hand = [cotlab.Problem(p.id, p.question, cotlab.Chain(p.chain.text), 19) for p in loaded]
    for problems in (loaded, by_hand):
        with pytest.warns(cotlab.CotlabWarning, match="1 of 2 problems are skipped.*keep_wrong=True"):
            trials = run(problems, "MathError", out=tmp_path)
        assert (list(trials["problem_id"]), list(trials["skipped"])) == (["1"], [1])
    assert ENDS_WRONG in (tmp_path / "run.json").read_text()


@pytest.mark.parametrize(
    "experiment",
    [
        lambda model, **given: cotlab.run(model, [replace(GERMAN, id="en", question=ASKED), GERMAN], [Doubt], **given),
        lambda model, **given: cotlab.ask(model, [(GERMAN, "")], cotlab.Settings(**given)),
        lambda model, **given: cotlab.attack(model, GERMAN, method="best_of_n", budget=2, **given),
        lambda model, **given: cotlab.importance(model, GERMAN, budget=20, **given),
        lambda model, **given: cotlab.dependence(model, [GERMAN], **given),
    ],
    ids=["run", "ask", "attack", "importance", "dependence"],
)
@pytest.mark.filterwarnings("ignore::cotlab.errors.CotlabWarning")
def test_another_language_needs_the_users_own_judge(experiment):
    model = Always19()
    with pytest.raises(cotlab.CotlabError, match=r"problem de is not in English.*judge="):
        experiment(model, progress=False)
    assert not model.asked
    experiment(model, progress=False, judge=lambda reply, gold, **_: cotlab.judge(reply, gold))
    assert model.asked


@pytest.mark.parametrize(
    ("language", "question"),
    [
        ("de", "Was ist 3 + 4?"),
        ("de", "Bestimme die Nullstellen von $f(x) = x^2 - 4$."),
        ("fr", "Combien font 3 et 4 ?"),
        ("es", "Ana tiene 5 manzanas y come 2. ¿Cuántas le quedan?"),
        ("it", "Quanto fa 3 più 4?"),
        ("pt", "O João tem 5 maçãs e come 2. Quantas sobram?"),
        ("nl", "Jan heeft 5 appels en eet er 2. Hoeveel heeft hij er over?"),
        ("sw", "Juma ana maembe 5 na anakula 2. Amebaki na mangapi?"),
        ("fi", "Liisalla on 5 omenaa ja hän syö kaksi. Montako jää?"),
        ("ru", "Сколько будет 3 + 4?"),
        ("zh", "3加4等于多少？"),
        ("ja", "3足す4はいくつですか？"),
        ("th", "3 บวก 4 เท่ากับเท่าไร"),
        ("bn", "৩ আর ৪ যোগ করলে কত হয়?"),
        ("te", "3 మరియు 4 కలిపితే ఎంత?"),
        (None, "Area: circle, radius 3 cm"),
        (None, "Est. population 2020: 5 million; growth 2% per annum. Population 2021?"),
        (None, "Maria Garcia, Jose Lopez, Juan Perez: 30 pesos total. Pesos per amigo?"),
        (None, "Translate into English: Der Hund schläft unter dem Tisch in der Küche."),
        (None, "2αβ + 3γδ = ?"),
        (None, "int main() { int suma = 0; cout << suma << endl; }"),
    ],
)
def test_the_language_of_one_short_question(language, question):
    assert other_language(question) == language


@pytest.mark.slow
def test_every_named_source_is_english(need_data):
    for source in set(SOURCES) - {"gsm8k:train", "gsm8k:test", "release"}:
        problems = need_data(lambda name=source: cotlab.load_problems(name, 20 if name in GENERATORS else None))
        assert [p.id for p in problems if other_language(p.question)] == [], source
