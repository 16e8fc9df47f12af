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
    size: int
    sha256: str

    def path(self) -> Path:
        return fetch(self.file, HOST + self.address, self._find_fault)

    def _find_fault(self, path: Path) -> str | None:
        content = path.read_bytes()
        if len(content) < self.size:
            return f"is partial ({len(content):,} of {self.size:,} bytes)"
        return None if hashlib.sha256(content).hexdigest() == self.sha256 else "is altered (its checksum differs)"


_LISTED = tomllib.loads(files(__package__).joinpath("public_sets.toml").read_text(encoding="utf-8"))
PUBLIC_SETS = {name: PublicSet(*row) for name, row in _LISTED.items()}
