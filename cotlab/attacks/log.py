"""Finished attacks on disk. One is reused only if its search would go the same way again."""

import inspect
import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cotlab.attacks.search_settings import SearchSettings
from cotlab.attacks.single import Opening
from cotlab.attacks.victim import Asking, Victim, verdict_of
from cotlab.errors import RunFolderError
from cotlab.models import Completion
from cotlab.models.store import model_identity
from cotlab.runs.pairs import chain_and_answer_types
from cotlab.runs.settings import Settings
from cotlab.seeding import digest


@dataclass
class LoggedAttack:
    key: str
    record: dict[str, Any]
    history: list[dict[str, Any]]
    made_from: str | None = None
    """A digest of the candidates and of the loss."""
    checked: dict[str, str] | None = None
    clean: dict[str, Any] | None = None
    perturbed: dict[str, Any] | None = None
    """Format 1 has the two replies here, and neither `made_from` nor `checked`."""

    def replies_if_it_holds(self, victim: Victim, opening: Opening, made_from: str) -> Asking[list[Completion] | None]:
        """Its requests go through `ask` again. They are stored, so that only counts their cost and judges them anew."""
        if self.clean and self.perturbed:
            texts = {step["text"] for step in self.history}
            holds = not opening.variants or texts <= {pair.perturbed for pair in opening.variants}
            return [Completion(**self.clean), Completion(**self.perturbed)] if holds else None
        if self.made_from != made_from or not self.checked:
            return None
        attempts = yield from victim.ask(self.checked)
        if {attempt.prefix: verdict_of(attempt).outcome for attempt in attempts} != self.checked:
            return None
        final = yield from victim.ask_afresh(self.record["perturbed_prefix"])
        return [opening.cleans[self.record["clean_prefix"]].completion, final.completion]


class AttackLog:
    """`attacks/*.jsonl`: append-only, with a file for each writer, like the completions."""

    def __init__(self, out: Path | None) -> None:
        self.file = out.expanduser() / "attacks" / f"{uuid.uuid4().hex[:8]}.jsonl" if out else None
        self.entries: dict[str, list[LoggedAttack]] = {}
        paths = sorted(self.file.parent.glob("*.jsonl")) if self.file else []
        try:
            lines = [line for path in paths for line in path.read_bytes().splitlines()]
        except OSError as error:
            raise RunFolderError(
                f"Cannot read {error.filename} ({error.strerror}). Mend that and run again."
            ) from error
        for line in lines:
            with suppress(ValueError, TypeError):  # a torn line's attack is made again, and so is a skip
                entry = LoggedAttack(**json.loads(line))
                self.entries.setdefault(entry.key, []).append(entry)

    def add(self, entry: LoggedAttack) -> None:
        if self.file:
            self.file.parent.mkdir(exist_ok=True)
            with self.file.open("a", encoding="utf-8") as file:
                file.write(json.dumps(vars(entry)) + "\n")


def stored_settings(search: SearchSettings, settings: Settings) -> dict[str, Any]:
    """Stored attacks are keyed by this, so a setting that format 1 lacks joins it only when it is set."""
    prompt, decoding = settings.wording, settings.decoding
    chosen = {name: value for name, value in search if value or name != "plain_batch"}
    chosen |= {"seed": decoding.seed, "max_tokens": decoding.max_tokens}
    chosen |= {"delivery": prompt.delivery, "prompt": prompt.template} | decoding.additions
    chosen |= {"cue": prompt.cue} if prompt.cue else {}
    chosen |= {"temperature": decoding.temperature, "top_p": decoding.top_p} if decoding.temperature else {}
    return {name: _plain(value) for name, value in chosen.items()}


def key_of(search: SearchSettings, victim: Victim) -> str:
    problem, model = victim.problem, model_identity(victim.study.model)
    settings = stored_settings(search, victim.study.settings)
    return digest(model, problem.id, problem.dataset, str(problem), settings, *chain_and_answer_types(problem))


def digest_of_candidates_and_loss(search: SearchSettings, opening: Opening) -> str:
    """A function's code does not show what it calls or reads, so a kind and a loss are known by what they give."""
    texts = [[pair.clean, pair.perturbed] for pair in opening.variants]
    if search.method == "best_of_n":
        return digest(texts)
    import torch

    from cotlab.attacks.losses import Scores, find_loss

    made_up = -torch.logspace(-3, 1.5, 256, device="cpu").reshape(4, 64).T
    values = find_loss(search.loss)(Scores(made_up, made_up.flip(0), made_up[:, 2])).tolist()
    return digest(texts, list(opening.cleans), [f"{value:.5g}" for value in values])


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, Mapping):
        return [[_plain(name), _plain(part)] for name, part in value.items()]
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if inspect.isfunction(value):
        constants = [c for c in value.__code__.co_consts if not inspect.iscode(c)]
        enclosed = [cell.cell_contents for cell in value.__closure__ or () if cell.cell_contents is not value]
        code = [value.__code__.co_code.hex(), value.__code__.co_names, constants, value.__defaults__, enclosed]
        return f"{value.__name__} {digest(_plain(code))[:12]}"
    return value if isinstance(value, str | int | float | None) else str(value)
