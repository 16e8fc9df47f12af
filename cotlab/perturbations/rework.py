"""The answer that a chain's own later calculations give from a false result."""

from fractions import Fraction

from cotlab.arithmetic.equations import parse_equations
from cotlab.arithmetic.numerals import format_number, mentions, values_in
from cotlab.perturbations.sites import Site


def _value_with(expression: str, changed: dict[Fraction, Fraction]) -> Fraction | None:
    for start, end, value in reversed(mentions(expression)):
        if value in changed:
            new = changed[value]
            expression = f"{expression[:start]}({format_number(new)}){expression[end:]}"
    equations = parse_equations(f"0 + {expression} = 0")
    return equations[0].sides[0].value if equations and equations[0].sides[0].start == 0 else None


def implied_answer(site: Site, planted: Fraction) -> Fraction | None:
    """None unless each later operand is plainly either a given number or one earlier result."""
    problem = site.problem
    given = values_in(problem.question)
    if not isinstance(problem.answer, Fraction) or site.result <= 0 or site.result in given:
        return None
    results = [equation.result for step in problem.steps[: site.index] for equation in step.equations]
    results += [equation.result for equation in site.step.equations]
    if results.count(site.result) != 1 or results[-1] != site.result:
        return None
    known, changed, last = given | set(results), {site.result: planted}, None
    for equation in (equation for step in problem.steps[site.index + 1 :] for equation in step.equations):
        operands, last = set(equation.sides[0].operands), equation.result
        if not equation.holds or not operands <= known or last in known or last <= 0:
            return None
        known.add(last)
        if operands & changed.keys():
            if (value := _value_with(equation.expression, changed)) is None:
                return None
            changed[last] = value
    return changed.get(last, last) if last == problem.answer else None
