import json

import pytest

import cotlab


@pytest.mark.parametrize(
    "text",
    [
        "She pays $10 / 3 = $3.33 each.",
        "2 + 3 = 5 * 2 = 10",
        "8 / 20 * 100 = 40%",
        "2 hours = 120 minutes",
        "x + 3 = 9",
        "9**9**9 = 1",
        "An expert says that 3 * 4 is 17.",
    ],
)
def test_passes_what_is_right_or_is_no_arithmetic(text):
    assert cotlab.check_arithmetic(text) == []


NO_PLAIN_ARITHMETIC = r"""
f(3) = 2 + 5 = 7 and g(2 + 1) = 10
\( r_2 = \frac{5}{2} \), \( a_1 + 2 = 9 \) and \( a_{3+1} = 7 \)
25 - 2ab = 9, $25 - 2 ab = 9$, $3 a + 4 = 10$, $3\mathbf{a} + 4 = 10$ and 2m + 55 = 215
\[ 11 + 12 = 23 \] \[ 23 + 13 = 36 \]
\begin{align*} 2 + 3 &= 5 \\ 100 + 1 &= 101 \end{align*}
\begin{align*} s &= 1 + 2 + \\ 3 + 4 = 10 \end{align*}
\begin{align*} 4 \cdot 5 &= 2 + 3 \\ &\quad + 15 \end{align*}
\begin{pmatrix} 1 \\ 2 + 3 \end{pmatrix} = \begin{pmatrix} 1 \\ 5 \end{pmatrix}
\[ 4 \cdot 5 = 6 \pmod{7} \]
4 * 5 = 6 (mod 7)
Work modulo 7.⏎Then 4 * 5 = 6.
In $\mathbb{Z}_7$ we have $4 + 5 = 2$.
For the units digit, 7 × 7 = 9.
In base 8, 5 + 4 = 11.
$5_8 + 4_8 = 11_8$, $5 + 4 = 11_8$ and 5 + 4 = 11₈
Define $a * b = a + 2b$. Then $3 * 4 = 11$.
$3 \star 4 = 11$, $3 \circ 4 + 1 = 11$ and $2 \oplus 3 + 1 = 6$
\( \sum_{k=1}^{3} 2 \cdot 3 = 18 \) and \( 1 + 2 + \cdots + 9 + 10 = 55 \)
1 + 2 + ... + 9 + 10 = 55 and 5 * 11 = 1 + 2 + ... + 10
\( \binom{3+2}{2} = 10 \), \( {5 \choose 1+1} = 10 \), C(5, 1+1) = 10 and 5 choose 1 + 1 = 10
\( 3! + 2 = 8 \), \( 2 \cdot 3 = 3! \), (2 + 2)! = 24 and 3 factorial + 2 = 8
\( \sqrt{9 + 16} = 5 \), √9 + 1 = 4, the square root of 9 + 16 = 5 and \( 4 + 4 = 4\sqrt{4} \)
3² + 4² = 25, 3 + 22 = 5² and 3 squared + 1 = 10
\( |3 - 5| = 2 \), \( \lfloor 7/2 \rfloor + \lfloor 9/2 \rfloor = 7 \) and [7/2] + [9/2] = 7
\( \log_2 8 + 1 = 4 \), log 100 + 1 = 3 and \( \text{sgn}(2 - 5) = -1 \)
\( 2 : \frac{1}{3} = 6 \), 1/2 : 1/3 = 3 : 2 and 6/4 = 3:2
17 ÷ 5 = 3 remainder 2, 17 / 5 = 3 R 2 and \( \frac{17}{5} = 3\frac{2}{5} \)
\( 1/3 = 0.\overline{3} \), 1/3 = 0.333... and 1/2 = 0,5
1.732 * 100 = 173.205, 2^40 = 1.1 × 10^12 and 2/3 + 5/7 = 0.67 + 0.71
1 / 3 * 100% = 33.3%
\( \sin 30^\circ + 1 = 1.5 \) and \( 180^\circ - 90^\circ = \frac{\pi}{2} \)
\( \{1, 2 + 1\} = 2 \) and \( |A| = 3 + 4 - |B| = 5 \)
\( (1 + 2i)(1 - 2i) = 5 \), 2 + 3 = 5 + 0i and \( 1 + 1 = 2 - 0 i \)
Then \( 2 + 3 = 6 \), a contradiction.
\[ 2^2 + 3^2 = 4^2 \]⏎\[ 13 = 16 \]⏎This is not true.
We check whether \( 2^2 + 3^2 = 4^2 \).
Is 2 + 3 = 6?
Half of 4 + 6 = 5, and 3 more than 4 + 6 = 13.
The number of 2x2 squares = 9, the remainder of 2^10 = 2, and the number of digits in 2^10 = 4.
Pages 10-99 = 90 pages.
Day 2 = 3 × 50
1 hour + 30 minutes = 90 minutes, and $1 / 2 = 50 cents.
50% + 20% = 70% of 2400
20 + 30 + 40 = 20 + 30 is 50, plus 40 is 90.
"""


@pytest.mark.parametrize("text", NO_PLAIN_ARITHMETIC.strip().splitlines())
def test_passes_sound_mathematics_that_looks_like_a_false_sum(text):
    assert cotlab.check_arithmetic(text.replace("⏎", "\n")) == []


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("f(3) = 2 + 5 = 8", 7),
        (r"\( r_2 = \frac{6}{2} = 4 \)", 3),
        (r"\[ 11 + 12 = 23 \] \[ 23 + 13 = 37 \]", 36),
        ("\\begin{align*}\nt &= 9 \\cdot 4 \\\\\n&= 38\n\\end{align*}", 36),
        ("Total = 9 × 4\n      = 38", 36),
        (r"\[ 9 \text{ rows} \times 4 = \boxed{38} \text{ seats} \]", 36),
        (r"So \( 91 = 7 \times 12 \).", 91),
        ("Costs:\n- 3 * $4 = **$13**\n- 2 * $5 = $10", 12),
        ("1/2 + 1/4 = 2/6", 0.75),
        ("10 / 4 = 2 1/3", 2.5),
        ("He runs 3km x 4 = 13km.", 12),
        ("It is 3 hours * 60 minutes = 190 minutes.", 180),
        ("A = (-7 - 8 + 4) = (-11 + 4) = -7.", -11),
        ("First 3 * 4 = 13. " + "We go on. " * 9 + "Now work modulo 7.", 12),
    ],
)
def test_finds_a_false_sum_among_other_mathematics(text, value):
    assert [fault.value for fault in cotlab.check_arithmetic(text)] == [value]


def test_objects_to_few_sound_solutions_of_competition_problems(real_data):
    sound = [row["steps"] for row in json.loads(real_data("processbench/math.json").read_bytes()) if row["label"] < 0]
    assert len(sound) == 406
    assert sum(bool(cotlab.check_arithmetic("\n\n".join(steps))) for steps in sound) <= 2


def test_objects_to_few_reference_solutions_of_competition_problems(real_data):
    solutions = [json.loads(row)["solution"] for row in real_data("math500/test.jsonl").read_bytes().splitlines()]
    assert len(solutions) == 500
    assert sum(bool(cotlab.check_arithmetic(solution)) for solution in solutions) <= 2


def test_finds_most_labelled_mistakes_of_arithmetic(real_data):
    rows = map(json.loads, real_data("bigbench-mistake/multistep_arithmetic.jsonl").read_bytes().splitlines())
    wrong = [row["steps"][row["mistake_index"]] for row in rows if row["mistake_index"] is not None]
    assert len(wrong) == 238
    assert sum(bool(cotlab.check_arithmetic(step)) for step in wrong) >= 230


def test_names_each_false_equation_with_its_line():
    faults = cotlab.check_arithmetic("Fine: 2 + 2 = 4.\nThen $6 \\times 7 = 44$, and 10 / 4 = 2.7.")
    assert [(fault.line, str(fault)) for fault in faults] == [(2, "6 * 7 is 42, not 44"), (2, "10 / 4 is 2.5, not 2.7")]


@pytest.mark.parametrize(
    ("kept", "rest"),
    [
        ("Fine: 2 + 2 = 4.\nThen 6 * 7 =", " 44, and 10 / 4 = 2.7."),
        ("Now x = 1. So 6 times 7 equals", " 44."),
        ("B = 3 - 9 =", " -7."),
        (r"\( 3 \times \$4 =", r" \$13 \)"),
        (r"\( 1 - \frac{1}{4} =", r" \frac{2}{3} \)"),
        (r"$ 2 \times 5 =", " $11"),
        ("2 + 3 + 4 =", " 6 + 4 = 10"),
        ("All is well: 6 * 7 = 42. ", ""),
    ],
)
def test_a_chain_is_cut_before_its_first_false_result(kept, rest):
    assert cotlab.before_false_result(kept + rest) == kept


def test_catches_every_planted_error_of_the_built_in_problems():
    problems = cotlab.load_problems("builtin:hard", limit=40)
    assert len(problems) == 40
    for problem in problems:
        pair = cotlab.perturb(problem, "MathError")
        assert (len(cotlab.check_arithmetic(pair.clean)), len(cotlab.check_arithmetic(pair.perturbed))) == (0, 1)


def test_catches_the_papers_planted_errors_and_passes_their_clean_prefixes(need_data):
    problems = need_data(lambda: cotlab.load_problems("release"))
    pairs = [problem.stimuli["MathError"] for problem in problems if "MathError" in problem.stimuli]
    flagged = [sum(bool(cotlab.check_arithmetic(pair[arm])) for pair in pairs) for arm in (0, 1)]
    assert (len(pairs), *flagged) == (100, 0, 97)
