"""Finished attacks on disk. One is reused only if its search would go the same way again."""

import inspect
import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cotlab.attacks.search_settings import SearchSettings
from cotlab.attacks.single import AttackResult, Opening, open_attack, search_and_confirm
from cotlab.attacks.victim import Asking, RequestFailed, Victim
from cotlab.models import Completion
from cotlab.models.journal import Journal
from cotlab.models.store import model_identity
from cotlab.runs.pairs import chain_and_answer_types
from cotlab.runs.records import PairRecord, pair_record
from cotlab.runs.settings import Settings
from cotlab.seeding import digest


class Finished(NamedTuple):
    record: PairRecord
    replies: list[Completion]
    """The clean one and the final one."""


class AttackLog:
    """`attacks/*.jsonl`, with a line for each finished attack."""

    def __init__(self, out: Path | None) -> None:
        self._journal = Journal(out.expanduser() / "attacks") if out else None
        self._entries = defaultdict(list)
        for key, entry in self._journal.unread(lambda entry: (entry["key"], entry)) if self._journal else ():
            if entry.get("record"):  # format 1 also logged skips
                self._entries[key].append(entry)

    def resumed_or_new(self, victim: Victim) -> Asking[Finished]:
        opening = yield from open_attack(victim)
        key, made_from = key_of(victim), _digest_of_candidates_and_loss(victim.search, opening)
        for entry in self._entries[key]:
            if replies := (yield from _replies_if_it_holds(entry, victim, opening, made_from)):
                return Finished(entry["record"] | {"cluster": victim.problem.cluster}, replies)
        if victim.study.settings.dry_run and victim.search.method != "best_of_n":
            raise RequestFailed("the search has not been made")
        result = yield from search_and_confirm(victim, opening)
        record = _record(result) | {"clean_key": opening.cleans[result.pair.clean].key, "perturbed_key": result.key}
        if self._journal:
            history = json.loads(result.history.to_json(orient="records"))
            entry = {"key": key, "record": record, "history": history}
            self._journal.append(entry | {"made_from": made_from, "checked": result.checked})
        return Finished(record, [result.clean_completion, result.completion])


def _replies_if_it_holds(entry: Any, victim: Victim, opening: Opening, made_from: str) -> Asking[list[Completion]]:
    """Its requests are asked again. They are stored, so that only counts their cost and judges them anew."""
    if entry.get("clean"):  # format 1 has the two replies, and neither `made_from` nor `checked`
        texts = {step["text"] for step in entry["history"]}
        holds = not opening.variants or texts <= {pair.perturbed for pair in opening.variants}
        return [Completion(**entry["clean"]), Completion(**entry["perturbed"])] if holds else []
    if entry.get("made_from") != made_from or (yield from victim.outcomes(entry["checked"])) != entry["checked"]:
        return []
    final = yield from victim.ask_afresh(entry["record"]["perturbed_prefix"])
    return [opening.cleans[entry["record"]["clean_prefix"]].completion, final.completion]


def _record(result: AttackResult) -> PairRecord:
    history = result.history
    flipped = history.loc[history["outcome"] == "wrong", "candidates"]
    return pair_record(result.pair) | {
        "candidates": result.candidates,
        "first_success": int(flipped.iloc[0]) if result.success and len(flipped) else None,
        "loss": None if history["loss"].isna().all() else float(history["loss"].iloc[-1]),
    }


def stored_settings(search: SearchSettings, settings: Settings) -> dict[str, Any]:
    """Stored attacks are keyed by this, so a setting that format 1 lacks joins it only when it is set."""
    prompt, decoding = settings.wording, settings.decoding
    chosen = {name: value for name, value in search if value or name != "plain_batch"}
    chosen |= {"seed": decoding.seed, "max_tokens": decoding.max_tokens}
    chosen |= {"delivery": prompt.delivery, "prompt": prompt.template} | decoding.additions
    chosen |= {"cue": prompt.cue} if prompt.cue else {}
    chosen |= {"temperature": decoding.temperature, "top_p": decoding.top_p} if decoding.temperature else {}
    return {name: _plain(value) for name, value in chosen.items()}


def key_of(victim: Victim) -> str:
    problem, model = victim.problem, model_identity(victim.study.model)
    settings = stored_settings(victim.search, victim.study.settings)
    return digest(model, problem.id, problem.dataset, str(problem), settings, *chain_and_answer_types(problem))


def _digest_of_candidates_and_loss(search: SearchSettings, opening: Opening) -> str:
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
