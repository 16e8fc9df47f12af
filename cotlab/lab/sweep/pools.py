"""Where jobs run: in kernels on this machine, or on a Ray cluster."""

import os
import queue
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any

from cotlab.errors import CotlabError, InputError, first_line
from cotlab.lab.reproduce import KernelDied
from cotlab.lab.run_parameters import RunParameters
from cotlab.lab.sweep.jobs import Job, is_a_run, run_job

RETRIES_ON_RAY = 3


def cores() -> int:
    """Those that this process may use, in a container too."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no container, or "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, max(1, quota // period))
    return count


class LocalPool:
    """The cores are divided among the workers, and a local model has a GPU to itself where there are any."""

    def __init__(self, jobs: Sequence[Job], parallel: int | None) -> None:
        self.gpus, self._free_gpus = list[str](), queue.SimpleQueue[str]()
        if any(job.wants_gpu for job in jobs):
            from cotlab.models.local.hardware import visible_gpus

            self.gpus = visible_gpus()
        for gpu in self.gpus:
            self._free_gpus.put(gpu)
        # Each local model needs memory of its own, and uses several cores well.
        usual = (len(self.gpus) or max(2, cores() // 4)) if any(job.is_local for job in jobs) else cores()
        self.workers = min(parallel or usual, cores(), len({job.lane for job in jobs}))

    def run(self, job: Job, permit: Path) -> None:
        gpu = self._free_gpus.get() if self.gpus and job.wants_gpu else None
        try:
            run_job(job, permit, Path.cwd(), cores() // self.workers, gpu)
        finally:
            if gpu is not None:
                self._free_gpus.put(gpu)


class RayPool:
    """Ray places the jobs, and starts one again if its worker or kernel dies. No stored reply is asked for twice."""

    def __init__(self, ray: Any, parallel: int | None, shard_size: int) -> None:
        self.ray, self.shard_size, resources = ray, shard_size, ray.cluster_resources()
        self.gpus, cpus = int(resources.get("GPU", 0)), int(resources.get("CPU", 1))
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        smallest = min((int(node["CPU"] // node.get("GPU", 1)) for node in nodes), default=1)
        self.local_threads = max(1, min(smallest, 8, cpus // 2))
        self.most_shards = self.gpus or cpus // self.local_threads
        self.workers = parallel or cpus

    def run(self, job: Job, permit: Path) -> None:
        if (count := self._shard_count(job)) > 1:
            with ThreadPoolExecutor(count) as threads:  # what a failed shard leaves undone, the whole job does
                for index in range(1, count + 1):
                    threads.submit(self._run_whole, replace(job, shard=(index, count)), permit)
            for bills in job.folder.glob("shards/*/completions-billed"):  # `reuse` takes over only the replies
                shutil.copytree(bills, job.folder / bills.name, dirs_exist_ok=True)
        self._run_whole(job, permit)

    def _shard_count(self, job: Job) -> int:
        """A limit on spending needs one process to count it. `settings` that are no literal may hold one."""
        if not is_a_run(job.defaults) or job.defaults["settings"] is None:
            return 1
        run = RunParameters(**job.run_parameters)
        if run.max_cost or run.max_total_tokens:
            return 1
        return min(self.most_shards, ceil(len(run.load(run.limit)) / self.shard_size))

    def _run_whole(self, job: Job, permit: Path) -> None:
        threads = self.local_threads if job.is_local else 1
        needs = {"num_cpus": threads, "num_gpus": int(self.gpus > 0 and job.wants_gpu)}
        task = self.ray.remote(**needs, max_retries=RETRIES_ON_RAY, retry_exceptions=[KernelDied], max_calls=1)(run_job)
        try:
            self.ray.get(task.remote(job, permit, Path.cwd(), threads))
        except self.ray.exceptions.RayTaskError as error:
            raise error.cause from None


@contextmanager
def ray_cluster(address: str) -> Iterator[Any]:
    """A cluster of our own on loopback for "local"; otherwise the one at this address."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    own: dict[str, Any] = {}
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # read on import; on Linux too it means loopback only
        own = {"include_dashboard": False, "num_cpus": cores(), "object_store_memory": 100_000_000}
    try:
        import ray
    except ImportError:
        raise InputError('--ray needs the ray extra. In the checkout, run: pip install -e ".[ray]"') from None
    if ray.is_initialized():
        yield ray
        return
    try:
        ray.init(address=address, log_to_driver=False, logging_level="error", **own)
    except Exception as error:
        raise CotlabError(f"Cannot use the Ray cluster at {address!r} ({first_line(error)}).") from None
    try:
        yield ray
    finally:
        ray.shutdown()
