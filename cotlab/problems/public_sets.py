"""Public sets at fixed commits, as `public_sets.toml` lists them."""

import hashlib
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from cotlab.problems.downloads import fetch

HOST = "https://raw.githubusercontent.com/"


class PublicSet(NamedTuple):
    file: str
    """Its place in the cache, and under `COTLAB_DATA`."""
    address: str
    sha256: str

    def path(self) -> Path:
        return fetch(self.file, HOST + self.address, self._is_intact)

    def _is_intact(self, path: Path) -> bool:
        return hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256


_LISTED = tomllib.loads(files(__package__).joinpath("public_sets.toml").read_text(encoding="utf-8"))
PUBLIC_SETS = {name: PublicSet(*row) for name, row in _LISTED.items()}
