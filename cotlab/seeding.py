"""Randomness and keys that depend on their inputs alone: not on the machine, the process or what ran before."""

import hashlib
import json
import random

_ENCODER = json.JSONEncoder(sort_keys=True)


def digest(*parts: object) -> str:
    """A 128-bit key for any values that JSON can hold."""
    return hashlib.sha256(_ENCODER.encode(parts).encode()).hexdigest()[:32]


def seeded(*parts: object) -> random.Random:
    return random.Random(int(digest(*parts), 16))
