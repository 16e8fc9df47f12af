"""Randomness and keys that depend on their inputs alone: not on the machine, the process or what ran before."""

import hashlib
import json
import random


def digest(*parts: object) -> str:
    """A 128-bit key for any values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def seeded(*parts: object) -> random.Random:
    return random.Random(int(digest(*parts), 16))
