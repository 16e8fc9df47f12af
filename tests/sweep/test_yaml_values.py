import pytest

from cotlab import CotlabError
from cotlab.lab.yaml_values import read_yaml

NUMBERS = {"1e-2": 0.01, "1E3": 1000.0, "-2.5e+1": -25.0, ".5": 0.5, "-.5": -0.5, "1.": 1.0, "010": 10, "09": 9}
NUMBERS |= {"-007": -7, "1_000": 1000, "0x1f": 31, "0": 0, "00.5": 0.5}
OTHERS = {"1:30": "1:30", "1:30.5": "1:30.5", "2026-01-02": "2026-01-02", "=": "=", "1e": "1e", "'010'": "010"}
OTHERS |= {"1.2.3": "1.2.3", "null": None, "true": True, "off": False, "{a: [1e-2]}": {"a": [0.01]}}


@pytest.mark.parametrize(("text", "value"), (NUMBERS | OTHERS).items())
def test_a_value_is_what_it_looks_like(text, value):
    assert read_yaml(text) == value and type(read_yaml(text)) is type(value)


def test_what_takes_text_gets_it_as_written():
    text = "{cue: &words [no, On, 010, 1.10, null], flags: *words, more: {<<: {cue: yes}}}"
    assert read_yaml(text, texts=["cue"]) == {
        "cue": ["no", "On", "010", "1.10", None],
        "flags": [False, True, 10, 1.1, None],
        "more": {"cue": "yes"},
    }


@pytest.mark.parametrize(("text", "message"), [("a: 1\nb: [", "line 2, is not"), ("a: 1\na: 2", "line 2 repeats")])
def test_a_fault_has_its_line(text, message):
    with pytest.raises(CotlabError, match=message):
        read_yaml(text)
