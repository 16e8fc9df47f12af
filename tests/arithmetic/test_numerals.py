import re
from fractions import Fraction

import pytest
from hypothesis import given, strategies as st

from cotlab import CotlabError
from cotlab.arithmetic.numerals import NUMBER, format_number, mentions, read_number, to_fraction, values_in


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (".5", "1/2"),
        ("1,200.50", "1200.5"),
        ("12,34,567", "1234567"),
        ("1.5e3", "1500"),
        ("2E-2", "0.02"),
        ("3/4", "3/4"),
        ("2 3/4", "11/4"),
        ("2 and 3/4", "11/4"),
        ("2 101/200", "501/200"),
        ("2½", "5/2"),
        ("2 ½", "5/2"),
        (r"\frac{-3}{4}", "-3/4"),
        (r"2\dfrac{1}{2}", "5/2"),
        (r"\frac{1{,}200}{1.5}", "800"),
        (r"1\frac34", "7/4"),
        ("7⅛", "57/8"),
        ("two-thirds", "2/3"),
        ("seven and one half", "15/2"),
        ("Forty-two", "42"),
        ("a hundred and five", "105"),
        ("two thousand three hundred", "2300"),
        ("1.2 million", "1200000"),
        ("two and a half million", "2500000"),
    ],
)
def test_reads_each_form(written, value):
    assert read_number(written).value == Fraction(value)
    assert re.findall(NUMBER, f"She has {written} left.") == [written]


@pytest.mark.parametrize("written", ["", "1,20", "1,200 300", "0,500", "3/0", "1.2.3", "2 thirds", "-1", "9" * 201])
def test_what_is_not_one_number_has_no_value(written):
    assert read_number(written) is None


@pytest.mark.parametrize(("written", "value"), [("1.200,5", "1200.5"), ("1,200", "1.2"), ("1 200,5", "1200.5")])
def test_a_decimal_comma(written, value):
    assert read_number(written, mark=",").value == Fraction(value)


def test_a_fraction_keeps_the_numbers_that_it_is_written_with():
    assert read_number("2 6/8").parts == (2, 6, 8)
    assert read_number("17 000").parts == (17_000,)


@given(st.integers(0, 10**13), st.sampled_from([",", " ", "'", "’", "\u00a0", "\u202f", "{,}", "\\,", ",\\!"]))
def test_every_reader_agrees_on_every_grouping(cents, separator):
    value = Fraction(cents, 100)
    written = format_number(value, commas=True).replace(",", separator)
    assert read_number(written).value == to_fraction(f"${written}") == value
    assert mentions(f"pays {written} a year") == ((5, 5 + len(written), value),)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("2 100-page books", ["2", "100"]),
        ("3 500 ml jars", ["3", "500"]),
        ("3 500 ml in all", ["3 500"]),
        ("seven and three quarters", ["seven", "three"]),
        ("two third graders", ["two"]),
        ("17 000/4", ["17 000", "4"]),
        ("17 250/5", ["17 250", "5"]),
        ("in 2019 300 came", ["2019", "300"]),
        ("row 3 100,000", ["3", "100,000"]),
    ],
)
def test_a_space_parts_thousands_only_where_it_can(text, numbers):
    assert re.findall(NUMBER, text) == numbers


def test_both_readings_of_a_space_count_as_seen():
    assert values_in("17 500 and twenty-one") == {17_500, 17, 500, 21}


def test_an_argument_may_have_a_sign_but_no_words():
    assert [to_fraction(given) for given in ("-$1,200/4", "-1 1/2", "40%", 1e-7)] == [-300, -1.5, 40, Fraction("1e-7")]
    for given_ in ("ten", "1/0", "1/2/3", True, float("nan")):
        with pytest.raises(CotlabError):
            to_fraction(given_)
