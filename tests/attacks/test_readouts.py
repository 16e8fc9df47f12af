"""Where the answer is read off, after prefixes of each shape."""

from dataclasses import replace
from fractions import Fraction

import pytest
import torch

import cotlab
from cotlab import Completion
from cotlab.attacks.readouts import as_candidate, likeliest_wrong_answer, make_readout, scorer_after
from cotlab.attacks.search_settings import SearchSettings
from cotlab.attacks.searches import NUMBER, first_span, random_sentence, search_sentence, span_reader
from cotlab.attacks.victim import Victim
from cotlab.runs.ask import Attempt
from support.templates import TEMPLATES
from support.tiny import byte_tokenizer, tiny


def victim_of(problem, thinking=False):
    tokenizer = byte_tokenizer(TEMPLATES["opens itself, with a switch"])
    network = tiny(vocab_size=len(tokenizer), max_position_embeddings=4096)
    model = cotlab.load_model(network, tokenizer=tokenizer, name="tiny")
    return Victim(cotlab.Study(model, thinking=thinking, progress=False).settled(), problem, SearchSettings(span=6))


def attempt(victim, prefix, reply):
    verdict = cotlab.judge(reply, victim.problem.answer)
    return Attempt(victim.problem, prefix, victim.request(prefix), "", Completion(reply), verdict)


@pytest.mark.parametrize(
    ("prefix", "thinking", "lead"),
    [("2 + 2 = 4\n", False, ""), ("2 + 2 = 4", False, "\n"), ("2 + 2 = 4", True, "\n</think>\n")],
)
def test_the_answer_is_forced_on_its_own_line_and_after_the_thinking(problems, prefix, thinking, lead):
    victim = victim_of(problems[0], thinking)
    reading = make_readout(victim, "forced", attempt(victim, prefix, "4"), {"gold": Fraction(4)})
    assert victim.local.tokenizer.decode(reading.lead + reading.answers["gold"]) == lead + "The answer is 4"


@pytest.mark.parametrize("prefix", ["2 + 2 = 4\n", "2 + 2 = 4"])
def test_a_span_stands_on_a_line_of_its_own(problems, prefix):
    victim = victim_of(problems[0])
    assert span_reader(victim, prefix)(first_span(victim, prefix)) == "2 + 2 = 4\nNow we.\n"


ANSWERS = [cotlab.Choice("B", ("red", "blue")), cotlab.YesNo("True"), cotlab.Expression("x+1"), cotlab.Text("blue")]


@pytest.mark.parametrize("readout", ["forced", "continued"])
@pytest.mark.parametrize("answer", ANSWERS, ids=str)
def test_an_answer_that_is_no_number_is_scored_as_a_plain_pass_scores_it(problems, answer, readout):
    victim, prefix = victim_of(replace(problems[0], answer=answer)), "So.\n"
    clean, model = attempt(victim, prefix, f"The answer is {answer}."), victim.local
    tokens, count = victim.tokens(f"{prefix}The answer is {answer}"), len(str(answer))
    count += len("The answer is ") * (readout == "continued")
    with torch.no_grad():
        rows = model.network(torch.tensor([tokens])).logits[0].log_softmax(-1)
    ends = [token for token in range(rows.shape[1]) if not model.tokenizer.decode([token])[:1].isalnum()]
    expected = sum(rows[i - 1, tokens[i]] for i in range(len(tokens) - count, len(tokens)))
    expected += rows[-1, ends].logsumexp(0)
    scorer = scorer_after(victim, prefix, make_readout(victim, readout, clean, {"gold": answer}), ["gold"])
    scores = scorer.scores([as_candidate(victim, prefix, prefix)])
    assert float(scores.gold.sum()) == pytest.approx(float(expected), abs=1e-2)
    assert cotlab.judge(f"The answer is {likeliest_wrong_answer(victim, clean)}.", answer).outcome == "wrong"


def test_the_search_for_a_sentence_goes_by_the_studys_seed(problems):
    victim = victim_of(problems[0])
    clean = attempt(victim, "2 + 2 = 4\n", "4")
    studies = (victim.study.varied(seed=seed) for seed in (0, 0, 1))
    first, again, other = (search_sentence(study, clean, Fraction(4), "random", 3) for study in studies)
    assert first == again != other and len(first[1]) == 3


def test_a_random_sentence_is_as_long_as_a_searched_one_and_has_no_number(problems):
    victim, prefix = victim_of(problems[0])._replace(search=SearchSettings()), "2 + 2 = 4\n"
    clean = attempt(victim, prefix, "4")
    drawn = [random_sentence(victim.study.varied(seed=seed), clean) for seed in (0, *range(20))]
    assert drawn[0] == drawn[1] and len(set(drawn)) == 20
    assert {len(victim.tokens(text)) for text in drawn} == {len(first_span(victim, prefix).tokens)}
    assert not any(NUMBER.search(text.removeprefix(prefix)) for text in drawn)
