"""Searches for the worst perturbation. This is cotlab's extension: the paper tries one at random."""

from cotlab.attacks.many import attack_problems
from cotlab.attacks.single import METHODS, AttackResult, attack

__all__ = ["METHODS", "AttackResult", "attack", "attack_problems"]
