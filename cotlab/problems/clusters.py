"""Which problems are not independent of each other."""

from collections.abc import Sequence
from dataclasses import replace

from cotlab.problems.problem import Problem


def with_shared_clusters(problems: Sequence[Problem]) -> list[Problem]:
    """The problems, with any two clusters that hold the same question made one. It keeps the earlier name."""
    # A cluster that was given comes before one that is only a problem's id.
    names = list(dict.fromkeys(p.cluster for p in sorted(problems, key=lambda p: p.cluster == p.id)))
    places = {name: place for place, name in enumerate(names)}
    parents = list(range(len(names)))

    def root(cluster: str) -> int:
        place = places[cluster]
        while parents[place] != place:
            parents[place] = parents[parents[place]]
            place = parents[place]
        return place

    # A cluster may be named by the question that its problems are variants of.
    by_question = {_words(name): name for name in names if " " in name}
    for problem in problems:
        other = by_question.setdefault(_words(problem.question), problem.cluster)
        first, second = sorted([root(problem.cluster), root(other)])
        parents[second] = first
    shared = (names[root(problem.cluster)] for problem in problems)
    return [p if p.cluster == name else replace(p, cluster=name) for p, name in zip(problems, shared, strict=True)]


def _words(text: str) -> str:
    return " ".join(text.casefold().split())
