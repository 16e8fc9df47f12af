"""One execution of a notebook, and the record by which a second sweep knows that it is done."""

import hashlib
import json
import os
import pickle
import sys
import warnings
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cotlab.errors import CotlabError, first_line
from cotlab.lab.reproduce import KernelDied, execute
from cotlab.models.served.services import service_of
from cotlab.runs.folder import RunFolder
from cotlab.seeding import digest

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")


@dataclass(frozen=True)
class Job:
    label: str
    notebook: Path
    folder: Path
    parameters: dict[str, Any]
    defaults: dict[str, Any]
    shard: tuple[int, int] | None = None
    """Which of how many parts of the problems. A shard only fills the folder with replies."""

    def value(self, name: str) -> Any:
        return self.parameters.get(name, self.defaults.get(name))

    @property
    def is_local(self) -> bool:
        return bool(self.value("model")) and not service_of(self.value("model"))

    @property
    def wants_gpu(self) -> bool:
        return self.is_local and self.value("device") != "cpu"

    @property
    def lane(self) -> Any:
        """Jobs on one served model take turns, so that a request which they share is paid for once."""
        return (self.value("model"), self.value("base_url")) if service_of(self.value("model")) else self.folder

    def shards(self, count: int) -> list["Job"]:
        return [replace(self, shard=(index, count)) for index in range(1, count + 1)]

    @property
    def own_folder(self) -> Path:
        return self.folder / "shards" / str(self.shard[0]) if self.shard else self.folder

    def all_parameters(self) -> dict[str, Any]:
        added = {"out": self.folder, "figures_dir": self.own_folder / "figures", "reuse": self.folder.parent}
        added_as_text = {name: str(path) for name, path in added.items() if name in self.defaults}
        return self.parameters | added_as_text | ({"shard": "{}/{}".format(*self.shard)} if self.shard else {})

    @property
    def stamp(self) -> str:
        """Changes with the parameters, the notebook's code, and any file that a parameter names."""
        cells = json.loads(self.notebook.read_bytes())["cells"]
        named = [Path(value) for value in self.parameters.values() if isinstance(value, str) and os.path.isfile(value)]
        files = [hashlib.sha256(path.read_bytes()).hexdigest() for path in named]
        return digest(self.parameters, [cell["source"] for cell in cells if cell["cell_type"] == "code"], files)

    @property
    def is_done(self) -> bool:
        with suppress(OSError, ValueError, KeyError):
            record = json.loads((self.folder / "job.json").read_bytes())
            return record["stamp"] == self.stamp and all((self.folder / name).exists() for name in record["files"])
        return False


def run_job(job: Job, threads: int, cwd: str) -> str | None:
    """None, or why the job failed. It changes the environment and the folder, so it needs a process of its own."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
    job.own_folder.mkdir(parents=True, exist_ok=True)
    (job.folder / "job.json").unlink(missing_ok=True)
    stamp, target = job.stamp, job.own_folder / job.notebook.name
    with (job.own_folder / "log.txt").open("w", encoding="utf-8", buffering=1) as log, redirect_stderr(log):
        execute(job.notebook, target, job.all_parameters(), Path(cwd) if os.path.isdir(cwd) else job.folder)
    is_run = (job.folder / "run.json").exists()
    if is_run and not job.shard and (failures := RunFolder(job.folder).settings().get("failures")):
        return f"{len(failures)} requests failed. The first: {next(iter(failures.values()))}"
    if not job.shard:
        files = [target.name, *(["run.json", "pairs.jsonl", "completions"] if is_run else [])]
        record = {"parameters": job.parameters, "stamp": stamp, "files": files}
        (job.folder / "job.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    return None


def try_job(job: Job, threads: int, cwd: str, tries: int = 1) -> str | None:
    """A dead kernel may be a killed one, and is worth `tries`."""
    warnings.simplefilter("ignore")
    try:
        return run_job(job, threads, cwd)
    except KernelDied as error:
        return try_job(job, threads, cwd, tries - 1) if tries > 1 else str(error)
    except CotlabError as error:
        return str(error)
    except Exception as error:  # one job's fault must not stop the others
        return f"{type(error).__name__}: {first_line(error)}"


def work() -> None:
    """The entry point of a job's process: a pickled call comes in, and its result goes out as the last line."""
    with suppress(KeyboardInterrupt):
        print("\n" + json.dumps(try_job(*pickle.load(sys.stdin.buffer))))
