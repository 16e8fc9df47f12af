import json
import re
from fractions import Fraction

import pytest
from hypothesis import given, strategies as st

from cotlab import Step
from cotlab.arithmetic.equations import parse_equations
from cotlab.arithmetic.numerals import format_number, to_fraction
from cotlab.problems.public_sets import PUBLIC_SETS


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("The rent is 3 x $1,200 = $3,600 a quarter.", 3600),
        ("It makes 4×5=20 cups", 20),
        ("It is 3x4 = 12.", 12),
        ("The tip is 15% of 80 = 12 dollars.", 12),
        ("So 50 * 20% = 10", 10),
        ("That is 8 / 20 * 100 = 40%", 40),
        ("Left: 100% - 35% = 65%", 65),
        ("She rows 2 1/2 hours * 4 miles/hour = 10 miles.", 10),
        ("He cuts 6 / 3/4 = 8 strips", 8),
        ("Each gets 60/2/3 = 10", 10),
        ("With 12 (boys) + 9 (girls) = 21 children", 21),
        ("In 3 days he eats 2 kg per day * 3 days = 6 kg.", 6),
        ("In all 2*3 + 4 = 6 + 4 = 10 cups.", 10),
        ("2 hours = 2 * 60 = 120 minutes", 120),
        ("0.1 + .2 = 0.3", Fraction(3, 10)),
        ("It falls to 3 – 8 = -5 degrees", -5),
        ("It rises to -5 + 8 = 3 degrees", 3),
        ("The area is 2(3 + 4) = 14", 14),
        ("There are 10 because 2 times 5 equals 10.", 10),
        ("A square has 3^2 = 9 cells", 9),
        ("Day 3:100+20=120", 120),
        ("Week 2:30+15=45 pages", 45),
        ("Lap 4:75*2=150", 150),
        ("It is 17 000 + 250 = 17 250 people", 17250),
        ("It is 5*7=<<5*7=35>>35 now", 35),
    ],
)
def test_reads_true_equations(text, result):
    (equation,) = Step(text).equations
    assert (equation.result, equation.holds) == (result, True)


@pytest.mark.parametrize("text", ["6 * 4 = 29", "10 / 3 = 3.33", "1 + 2 = 3 + 1 = 4"])
def test_knows_false_equations(text):
    assert [equation.holds for equation in parse_equations(text)] == [False]


@pytest.mark.parametrize(
    "text",
    [
        "2x + 3 = 11",
        "y + 2 * 3 = 11",
        "2 + 3 = 5y",
        "1 hour = 60 minutes",
        "3:30 + 1 = 4:30",
        "At 11:45 + 30 = 12:15",
        "1 / 0 = 0",
        "9**9**9 = 1",
        "__import__('os') = 1",
        "9" * 5000 + " + 1 = 2",
    ],
)
def test_leaves_the_rest_alone(text):
    assert parse_equations(text) == ()


def test_finds_each_equation_of_a_step():
    found = parse_equations("She has 2 + 3 = 5 pens, and he has 5 * 2 = 10 pens.")
    assert [(equation.expression, equation.result) for equation in found] == [("2 + 3", 5), ("5 * 2", 10)]


def _joined(parts):
    (left, a), symbol, (right, b) = parts
    return f"({left} {symbol} {right})", {"+": a + b, "-": a - b, "*": a * b, "x": a * b}[symbol]


_leaves = st.integers(0, 10**7).map(lambda n: (format_number(Fraction(n, 100), commas=True), Fraction(n, 100)))
_trees = st.recursive(
    _leaves, lambda inner: st.tuples(inner, st.sampled_from("+-*x"), inner).map(_joined), max_leaves=8
)


@given(_trees)
def test_agrees_with_exact_arithmetic(tree):
    text, value = tree
    (equation,) = parse_equations(f"We get {text} + 1 = {format_number(value + 1)} things.")
    assert equation.holds
    assert equation.result == value + 1


_noise = st.text("0123456789 +-*/x=().,%$^abk", max_size=30)


@given(_noise, _trees, _noise)
def test_an_equation_is_found_in_any_text_and_its_sides_point_into_it(before, tree, after):
    expression, result = f"{tree[0]} + 1", format_number(tree[1] + 1)
    text = f"{before}; {expression} = {result}; {after}"
    sides = [side for equation in parse_equations(text) for side in equation.sides]
    assert (len(before) + 2, expression) in [(side.start, side.text) for side in sides]
    assert [text[side.start : side.end] for side in sides] == [side.text for side in sides]


@pytest.mark.parametrize(
    "line", ["y = (x << 2) + (z >> 1)", "a <<= 2; b >>= 1", "m=(1<<4)|(n>>2)", "cout << x == y >> z", "v = 1 << 2 >> 1"]
)
def test_a_shift_is_no_calculator_mark(line):
    assert Step(line).text == line


@given(st.fractions(max_denominator=1000, min_value=-(10**9), max_value=10**9), st.booleans())
def test_numbers_survive_writing_and_reading(value, commas):
    assert to_fraction(format_number(value, commas=commas)) == value


@pytest.mark.slow
def test_recovers_gsm8k_calculator_marks_without_reading_them(need_data):
    found = []
    for row in need_data(PUBLIC_SETS["gsm8k"].path).read_text(encoding="utf-8").splitlines():
        for line in json.loads(row)["answer"].splitlines():
            results = {equation.result for equation in Step(line).equations if equation.holds}
            found += [Fraction(mark) in results for mark in re.findall(r"<<[^=]*\d\)?[-+*/][^=]*=(.*?)>>", line)]
    assert len(found) > 4000
    assert sum(found) / len(found) > 0.99
