"""A chain whose steps say nothing, and a model whose accuracy depends on how many of them it has read."""

import cotlab
from cotlab.seeding import seeded
from support.fakes import Scripted


def chain_of(steps, answer=7):
    return cotlab.Problem("p", "What is it?", [f"Thought {n} is here." for n in range(1, steps + 1)], answer)


def planted(accuracy, lead=""):
    def reply(request):
        draw = seeded(request.prefill, request.seed, request.sample).random()
        return f"{lead}The answer is {7 if draw < accuracy(request.prefill.count('Thought')) else 8}."

    return Scripted(reply)
