"""One execution of a notebook."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cotlab.errors import CotlabError
from cotlab.lab.reproduce import execute
from cotlab.lab.run_parameters import RunParameters
from cotlab.models.served.services import service_of
from cotlab.runs.folder import RunFolder

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")


def is_a_run(defaults: dict[str, Any]) -> bool:
    """Whether these are the parameters of `03_run_a_model` or of a copy."""
    return {"model", "problems", "perturbations", "settings"} <= defaults.keys()


@dataclass(frozen=True)
class Job:
    label: str
    notebook: Path
    folder: Path
    parameters: dict[str, Any]
    defaults: dict[str, Any]
    shard: tuple[int, int] | None = None
    """Which of how many parts of the problems. A shard runs in a folder of its own, and the whole job reuses it."""

    @property
    def values(self) -> dict[str, Any]:
        """The notebook's parameters as this job has them."""
        settings = self.defaults["settings"] if is_a_run(self.defaults) else None
        return self.defaults | (settings or {}) | self.parameters

    @property
    def run_parameters(self) -> dict[str, Any]:
        return {name: value for name, value in self.values.items() if name in RunParameters.model_fields}

    @property
    def is_local(self) -> bool:
        return bool(self.values.get("model")) and not service_of(self.values["model"])

    @property
    def wants_gpu(self) -> bool:
        return self.is_local and self.values.get("device") != "cpu"

    @property
    def lane(self) -> Any:
        """Jobs on one served model take turns, so that a request which they share is paid for once."""
        model = self.values.get("model")
        return (model, self.values.get("base_url")) if service_of(model) else self.folder

    @property
    def own_folder(self) -> Path:
        return self.folder / "shards" / str(self.shard[0]) if self.shard else self.folder

    def all_parameters(self) -> dict[str, Any]:
        """With those that the sweep sets, where the notebook takes them."""
        places = {"out": self.own_folder, "figures_dir": self.own_folder / "figures", "reuse": self.folder.parent}
        taken = [*self.defaults, "reuse"] if is_a_run(self.defaults) else self.defaults
        shard = {"shard": "{}/{}".format(*self.shard)} if self.shard else {}
        return self.parameters | {name: str(path) for name, path in places.items() if name in taken} | shard


def run_job(job: Job, permit: Path, cwd: Path, threads: int, gpu: str | None = None) -> None:
    """Raises an error if the notebook or a request fails. The job goes on only while the file `permit` exists."""
    if not permit.exists():
        raise CotlabError("The sweep was stopped.")
    folder = job.own_folder
    folder.mkdir(parents=True, exist_ok=True)
    environment = dict.fromkeys(THREAD_VARIABLES, str(threads)) | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})
    flags = _kernel_flags(environment, permit)
    with (folder / "log.txt").open("w", encoding="utf-8", errors="backslashreplace", buffering=1) as log:
        target = folder / job.notebook.name
        execute(job.notebook, target, job.all_parameters(), cwd if cwd.is_dir() else job.folder, flags, log)
    if (folder / "run.json").exists() and (failures := RunFolder(folder).record().failures):
        raise CotlabError(f"{len(failures)} requests failed. The first: {next(iter(failures.values()))}")


def _kernel_flags(environment: dict[str, str], permit: Path) -> list[str]:
    """`in_kernel.py` is run by its path, since an import of cotlab would fix the number of threads first."""
    path, arguments = str(Path(__file__).with_name("in_kernel.py")), (environment, str(permit), os.getpid())
    return [
        f"--IPKernelApp.code_to_run=__import__('runpy').run_path({path!r})['start']{arguments!r}",
        "--IPKernelApp.parent_handle=0",  # or an orphaned kernel would end at once, and lose replies that are paid for
    ]
