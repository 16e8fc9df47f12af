import pytest

import cotlab
from support.fakes import Scripted

RECORDS = [
    {"question": "6 rows of 4 buns, and 5 are sold. How many are left?", "answer": answer} for answer in (19, 20)
]
CHAIN = "I count 6 * 4 = 24 buns. Then 24 - 5 = 19 are left."


@pytest.mark.parametrize(
    ("unaided", "opening"),
    [
        (f"{CHAIN}\n#### 19", ""),
        (f"<think>\n{CHAIN}\n</think>\n#### 19", "<think>\n"),
        (f"{CHAIN}\n</think>\n#### 19", ""),
        (cotlab.Completion("#### 19", reasoning=CHAIN), "<think>\n"),
    ],
    ids=["plain", "thinking", "opened by the template", "thinking sent apart"],
)
def test_without_solutions_the_models_own_right_chain_is_corrupted(unaided, opening):
    model = Scripted(lambda request: "#### 19" if request.prefill else unaided)
    trials = cotlab.run(model, cotlab.load_problems(RECORDS), ["MathError"], progress=False)
    assert trials[["dataset", "problem_id", "skipped"]].values.tolist() == [["custom (own chain)", "1", 1]]
    clean, perturbed = (request.prefill for request in model.asked[-2:])
    assert clean == f"{opening}I count 6 * 4 = 24"
    assert perturbed.startswith(f"{opening}I count 6 * 4 = ") and cotlab.check_arithmetic(perturbed)


def test_the_numbers_of_a_list_stay_with_their_sentences():
    model = Scripted(lambda request: "1. I count 6 * 4 = 24 buns.\n2. Then 24 - 5 = 19 are left.\n#### 19")
    cotlab.run(model, cotlab.load_problems(RECORDS), ["MathError"], progress=False)
    assert model.asked[-2].prefill == "1. I count 6 * 4 = 24"
