"""One execution of a notebook, and the record by which a second sweep knows that it is done."""

import json
import os
import pickle
import sys
import threading
import warnings
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cotlab.errors import CotlabError, first_line
from cotlab.lab.reproduce import KernelDied, execute
from cotlab.lab.sweep.inputs import Versions, file_digests
from cotlab.lab.sweep.stopping import Stop
from cotlab.models.served.services import service_of
from cotlab.runs.folder import RunFolder
from cotlab.seeding import digest

STOPPED = "The sweep was stopped. Run it again to go on."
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
    versions: Versions = field(default_factory=Versions, compare=False, repr=False)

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

    @cached_property
    def stamp(self) -> str:
        """Changes with the parameters, the notebook's code, and any file or model that a parameter names."""
        code = [
            cell["source"] for cell in json.loads(self.notebook.read_bytes())["cells"] if cell["cell_type"] == "code"
        ]
        values = self.defaults | self.parameters
        return digest(self.parameters, code, file_digests(self.parameters | values), *self.versions.of(values))

    @property
    def is_done(self) -> bool:
        stamp = self.stamp  # taken now in any case: before the job runs, and on the machine that will check it
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads((self.folder / "job.json").read_bytes())
            return record["stamp"] == stamp and all((self.folder / name).exists() for name in record["files"])
        return False


def run_job(job: Job, threads: int, cwd: str) -> str | None:
    """None, or why the job failed. It changes the environment and the folder, so it needs a process of its own."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
    job.own_folder.mkdir(parents=True, exist_ok=True)
    (job.folder / "job.json").unlink(missing_ok=True)
    target = job.own_folder / job.notebook.name
    with (
        (job.own_folder / "log.txt").open("w", encoding="utf-8", errors="backslashreplace", buffering=1) as log,
        redirect_stderr(log),
    ):
        execute(job.notebook, target, job.all_parameters(), Path(cwd) if os.path.isdir(cwd) else job.folder)
    is_run = (job.folder / "run.json").exists()
    if is_run and not job.shard and (failures := RunFolder(job.folder).record().failures):
        return f"{len(failures)} requests failed. The first: {next(iter(failures.values()))}"
    if not job.shard:
        files = [target.name, *(["run.json", "pairs.jsonl", "completions"] if is_run else [])]
        record = {"parameters": job.parameters, "stamp": job.stamp, "files": files}
        (job.folder / "job.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    return None


_orphaned = threading.Event()


def try_job(job: Job, threads: int, cwd: str, stop: Stop, tries: int = 1) -> str | None:
    """A dead kernel may be a killed one, and is worth `tries`."""
    warnings.simplefilter("ignore")
    if stop.is_asked or _orphaned.is_set():
        return STOPPED
    try:
        with stop.obeyed(_orphaned):
            return run_job(job, threads, cwd)
    except KernelDied as error:
        return try_job(job, threads, cwd, stop, tries - 1) if tries > 1 else str(error)
    except CotlabError as error:
        return str(error)
    except Exception as error:  # one job's fault must not stop the others
        return f"{type(error).__name__}: {first_line(error)}"


def work() -> None:
    """The entry point of a job's process: a pickled call comes in, and its result goes out as the last line."""
    call = pickle.load(sys.stdin.buffer)

    def wait_for_the_sweeps_end() -> None:
        os.read(sys.stdin.fileno(), 1)  # the system closes the pipe, even if the sweep is killed outright
        _orphaned.set()

    threading.Thread(target=wait_for_the_sweeps_end, daemon=True).start()
    with suppress(KeyboardInterrupt):
        print("\n" + json.dumps(try_job(*call)))
