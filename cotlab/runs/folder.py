"""The run folder. `docs/run-format.md` describes its files."""

import json
import uuid
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cotlab.errors import InputError, RunFolderError
from cotlab.models.locking import locked
from cotlab.models.store import CompletionStore
from cotlab.runs.records import FORMAT_VERSION, PairRecord, RunRecord, Skips, skip_count
from cotlab.seeding import digest

DERIVED_FILES = ("trials.csv", "summary.csv", "report.html")
EARLIER = "earlier"
_REPEAT = "Repeat the run into this folder: that writes the file again, and its replies are reused."


def files_of(page: Path) -> Path:
    """The folder that has a page's tables and figures."""
    return page.with_name(f"{page.stem}_files")


def clear_files_of(page: Path) -> None:
    for pattern in ("table_*.csv", "table_*.tex", "figure_*.csv", "figure_*.pdf", "figure_*.png"):
        for file in files_of(page).glob(pattern):
            file.unlink(missing_ok=True)


class RunFolder:
    def __init__(self, path: str | PathLike[str], reuse: Sequence[Path] = ()) -> None:
        self.path = Path(path).expanduser()
        is_earlier = self.path.parent.name == EARLIER and (self.path.parent.parent / "run.json").exists()
        home = self.path.parent.parent if is_earlier else self.path
        self.store = CompletionStore(home / "completions", [other.expanduser() for other in reuse])

    def prepare(self) -> None:
        """Makes sure, before any costly work, that the folder can be written and holds nothing that would be lost."""
        if absent := [other for other in self.store.reuse if not other.is_dir()]:
            raise InputError(f"{absent[0]} is no folder, so it has no replies to reuse. Check the path.")
        try:
            # In this order, since another process may be writing the two at this moment.
            taken = [name for name in ("pairs.jsonl", *DERIVED_FILES) if (self.path / name).exists()]
            if (self.path / "run.json").exists():
                self.settings()
            elif taken:
                raise RunFolderError(f"{self.path} is no run folder, and its {taken[0]} would be lost. Choose another.")
            self.store.folder.mkdir(parents=True, exist_ok=True)
            for folder in (self.path, self.store.folder):
                probe = folder / f".{uuid.uuid4().hex}.tmp"
                probe.write_text("?")
                probe.unlink()
        except OSError as error:
            raise self._cannot_write(error) from error

    def _cannot_write(self, error: OSError) -> RunFolderError:
        return RunFolderError(f"Cannot write to the output folder {self.path} ({error.strerror}). Choose another.")

    def write(self, name: str, text: str) -> None:
        """Through a draft, so that a crash leaves the old file."""
        draft = self.path / f".{uuid.uuid4().hex}.tmp"
        try:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(text, encoding="utf-8", errors="replace", newline="\n")
            draft.replace(self.path / name)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            raise self._cannot_write(error) from error

    def begin(self, record: RunRecord, pairs: Sequence[PairRecord]) -> None:
        """Describes a run. The last one's tables go, since they could be taken for this one's."""
        lines = "".join(json.dumps(pair, default=str) + "\n" for pair in pairs)
        described = record.model_dump() | {"pairs_sha256": sha256(lines.encode()).hexdigest()}
        with locked(self.path):
            if self._would_lose_pairs(pairs, described["pairs_sha256"]):
                old = {name: self._read(name).decode(errors="replace") for name in ("run.json", "pairs.jsonl")}
                for name, text in old.items():
                    self.write(f"{EARLIER}/{digest(old['pairs.jsonl'])[:12]}/{name}", text)
            for name in DERIVED_FILES:
                (self.path / name).unlink(missing_ok=True)
            clear_files_of(self.path / "report.html")
            self.write("run.json", json.dumps(described, indent=2, default=str) + "\n")
            self.write("pairs.jsonl", lines)

    def _would_lose_pairs(self, pairs: Sequence[PairRecord], checksum: str) -> bool:
        with suppress(RunFolderError):  # there is no last run, or none that could be opened
            last = self.record()
            return last.pairs_sha256 != checksum and not _identities(self.pair_records(last)) <= _identities(pairs)
        return False

    def _read(self, name: str) -> bytes:
        path = self.path / name
        try:
            return path.read_bytes()
        except OSError as error:
            raise RunFolderError(f"Cannot read {path} ({error.strerror}). Give the folder of a run.") from error

    def settings(self) -> dict[str, Any]:
        """`run.json` as it stands. Only its format is checked."""
        path = self.path / "run.json"
        with suppress(ValueError, KeyError, TypeError):
            settings = json.loads(self._read(path.name))
            if settings["format_version"] > FORMAT_VERSION:
                raise RunFolderError(f"{path} has a newer format, {settings['format_version']}. Upgrade cotlab.")
            return settings
        raise RunFolderError(f"{path} is damaged or is not cotlab's. Move it away, or choose another folder.")

    def record(self) -> RunRecord:
        try:
            return RunRecord.model_validate(self.settings())
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault.get("ctx", {}).get("error") or f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
            raise RunFolderError(f"{self.path / 'run.json'} is damaged ({cause}). {_REPEAT}") from None

    def pairs_made_from(self, recipe: str | None) -> tuple[list[PairRecord], Skips] | None:
        """The folder's pairs and skips, if they were made from this recipe."""
        with suppress(RunFolderError):
            if recipe and (record := self.record()).recipe == recipe:
                return [pair for pair in self.pair_records(record) if pair["sample"] == 0], record.skips
        return None

    def pair_records(self, record: RunRecord) -> list[PairRecord]:
        """Those that the run wrote: one more or less would change its numbers without a sign."""
        lines = [line for line in self._read("pairs.jsonl").splitlines() if line.strip()]
        with suppress(ValueError, TypeError, KeyError):  # a line is damaged
            pairs = [json.loads(line) for line in lines]
            if record.pairs_sha256:
                is_whole = sha256(b"\n".join(lines) + b"\n").hexdigest() == record.pairs_sha256
            else:  # the first folders have no checksum
                skipped = sum(skip_count(record.skips, kind) for kind in record.skips)
                expected = record.problems["count"] * len(record.perturbations) - skipped
                is_whole = len(pairs) == len(_identities(pairs)) == expected
            if is_whole:
                return pairs
        raise RunFolderError(f"{self.path / 'pairs.jsonl'} is damaged, or is not what run.json describes. {_REPEAT}")


def _identities(pairs: Sequence[PairRecord]) -> set[tuple[Any, ...]]:
    identity = itemgetter("problem_id", "perturbation", "clean_key", "perturbed_key")
    return {(str(pair["condition"]), *identity(pair)) for pair in pairs}
