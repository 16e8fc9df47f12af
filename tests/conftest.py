import os

import pytest
from hypothesis import settings

from cotlab.errors import DataError

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def need_data():
    """`need_data(load)` gives `load()`, or skips if the data can be neither found nor downloaded. CI never skips."""

    def load_or_skip(load):
        try:
            return load()
        except DataError as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(str(error))

    return load_or_skip
