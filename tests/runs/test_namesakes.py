from functools import partial

import pandas as pd
import pytest

import cotlab
from cotlab.runs.versions import version_of


def closure(sentence):
    def Doubt(site, rng):
        return site.clean + sentence

    return Doubt


def typed(source, **names):
    exec(f"def Doubt(site, rng): return site.clean + {source}", names := {"__name__": "prompt", **names})
    return names["Doubt"]


class Saying:
    def __init__(self, sentence):
        self.sentence = sentence

    def __call__(self, site, rng):
        return site.clean + self.sentence


MAKERS = {
    "closure": closure,
    "list": lambda text: closure([text]),
    "constant": lambda text: typed(repr(text)),
    "global": lambda text: typed("SENTENCE", SENTENCE=text),
    "partial": lambda text: partial(closure, sentence=text),
    "object": Saying,
    "method": lambda text: Saying(text).__call__,
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_function_is_known_by_what_it_refers_to(make):
    assert version_of(make("Fine.")) == version_of(make("Fine.")) != version_of(make("Wrong."))


@pytest.mark.usefixtures("with_report")
def test_two_kinds_of_one_name_are_never_pooled(oracle, problems, tmp_path):
    cotlab.run(oracle, problems[:3], closure("Fine."), out=tmp_path)
    stored = [cotlab.load_run(tmp_path), pd.read_csv(tmp_path / "trials.csv")]
    same, other = (cotlab.run(oracle, problems[3:6], closure(text)) for text in ("Fine.", "Wrong."))
    for first in stored:
        assert cotlab.robustness(pd.concat([first, same]))["n"].item() == 6
        with pytest.raises(cotlab.CotlabError, match="different kinds of one name, Doubt"):
            cotlab.robustness(pd.concat([first, other]))
        assert len(cotlab.robustness(pd.concat([first, other.assign(condition="other")]))) == 2
