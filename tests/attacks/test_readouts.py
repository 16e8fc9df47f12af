"""Where the answer is read off, after prefixes of each shape."""

from fractions import Fraction
from types import SimpleNamespace

import pytest

import cotlab
from cotlab import Completion, Request
from cotlab.attacks.readouts import gold_log_probabilities, make_readout
from cotlab.attacks.searches import first_span, span_reader
from cotlab.attacks.victim import Victim
from cotlab.errors import NotApplicable
from cotlab.runs.prompts import Prompt
from support.templates import TEMPLATES
from support.tiny import byte_tokenizer, tiny


def victim_of(problem, thinking=False):
    tokenizer = byte_tokenizer(TEMPLATES["opens itself, with a switch"])
    network = tiny(vocab_size=len(tokenizer), max_position_embeddings=4096)
    model = cotlab.load_model(network, tokenizer=tokenizer, name="tiny")
    return Victim(model, problem, Prompt(), Request("", thinking=thinking))


@pytest.mark.parametrize(
    ("prefix", "thinking", "lead"),
    [("2 + 2 = 4\n", False, ""), ("2 + 2 = 4", False, "\n"), ("2 + 2 = 4", True, "\n</think>\n")],
)
def test_the_answer_is_forced_on_its_own_line_and_after_the_thinking(problems, prefix, thinking, lead):
    victim = victim_of(problems[0], thinking)
    reading = make_readout(victim, "forced", victim.judged(prefix, Completion("4")), {"gold": Fraction(4)})
    assert victim.local.tokenizer.decode(reading.lead + reading.answers["gold"]) == lead + "The answer is 4"


@pytest.mark.parametrize("prefix", ["2 + 2 = 4\n", "2 + 2 = 4"])
def test_a_span_stands_on_a_line_of_its_own(problems, prefix):
    victim = victim_of(problems[0])
    assert span_reader(victim, prefix, False)(first_span(victim, prefix, 6)) == "2 + 2 = 4\nNow we.\n"


def test_an_answer_that_is_no_number_has_no_loss():
    victim = victim_of(SimpleNamespace(answer="yes"))
    with pytest.raises(NotApplicable, match="answer that is a number"):
        gold_log_probabilities(victim, None, ["So.\n"], "forced")
