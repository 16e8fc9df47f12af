"""Where jobs run: in processes of this machine, or on a Ray cluster."""

import json
import os
import pickle
import queue
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from cotlab.errors import CotlabError, InputError, first_line
from cotlab.lab.sweep.jobs import STOPPED, Job, try_job
from cotlab.lab.sweep.stopping import Stop
from cotlab.problems import load_problems

PROBLEMS_A_SHARD = 250
TRIES_ON_RAY = 4


class Pool(Protocol):
    workers: int

    def run(self, job: Job, stop: Stop) -> str | None:
        """Waits for the job. None, or why it failed."""


def cores() -> int:
    """Those that this process may use, in a container too."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no container, or "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, max(1, quota // period))
    return count


def _gpus(jobs: Sequence[Job]) -> list[str]:
    if not any(job.wants_gpu for job in jobs):
        return []
    from cotlab.models.local.hardware import visible_gpus

    return visible_gpus()


class LocalPool:
    """The cores are divided among the workers, and a local model has a GPU to itself where there are any."""

    def __init__(self, jobs: Sequence[Job], parallel: int | None) -> None:
        self.gpus, self._free_gpus = _gpus(jobs), queue.SimpleQueue[str]()
        for gpu in self.gpus:
            self._free_gpus.put(gpu)
        # Each local model needs memory of its own, and uses several cores well.
        usual = (len(self.gpus) or max(2, cores() // 4)) if any(job.is_local for job in jobs) else cores()
        self.workers = max(1, min(parallel or usual, cores(), len({job.lane for job in jobs})))
        self.threads = max(1, cores() // self.workers)

    def run(self, job: Job, stop: Stop) -> str | None:
        gpu = self._free_gpus.get() if self.gpus and job.wants_gpu else None
        try:
            with subprocess.Popen(
                [sys.executable, "-c", "from cotlab.lab.sweep.jobs import work; work()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | ({} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu}),
                start_new_session=True,  # on Ctrl-C, papermill would kill the kernel with replies under way
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # the same on Windows
            ) as process:
                assert process.stdin and process.stdout
                with suppress(BrokenPipeError):
                    pickle.dump((job, self.threads, os.getcwd(), stop), process.stdin)
                    process.stdin.flush()  # and left open: its end tells the job that the sweep is gone
                printed = process.stdout.read()
        finally:
            if gpu is not None:
                self._free_gpus.put(gpu)
        with suppress(ValueError, IndexError):
            return json.loads(printed.splitlines()[-1])
        return f"Its process was stopped (status {process.returncode}). Run the sweep again to go on."


class RayPool:
    """Ray places the jobs, and starts one again if its worker dies. Replies are stored, so nothing is done twice."""

    def __init__(self, ray: Any, jobs: Sequence[Job], parallel: int | None, shard_size: int) -> None:
        self.ray, self.shard_size, resources = ray, shard_size, ray.cluster_resources()
        self.has_gpus, cpus = bool(resources.get("GPU")), int(resources.get("CPU", 1))
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        smallest = min((int(node["CPU"] // node.get("GPU", 1)) for node in nodes), default=1)
        self.local_threads = max(1, min(smallest, 8, cpus // 2))
        self.slots = int(resources["GPU"]) if self.has_gpus else max(1, cpus // self.local_threads)
        self.workers = parallel or max(1, min(len(jobs), cpus))

    def run(self, job: Job, stop: Stop) -> str | None:
        shards = job.shards(count) if (count := self._shard_count(job)) > 1 else []
        with ThreadPoolExecutor(max(1, len(shards))) as threads:
            # What a failed shard left undone, the whole job does or reports.
            list(threads.map(self._run_one, shards, [stop] * len(shards)))
        return STOPPED if stop.is_asked else self._run_one(job, stop)

    def _shard_count(self, job: Job) -> int:
        """A limit on spending needs one process to count it."""
        if "shard" not in job.defaults or job.value("max_cost") or job.value("max_total_tokens"):
            return 1
        return min(self.slots, -(-len(load_problems(job.value("problems"), job.value("limit"))) // self.shard_size))

    def _run_one(self, job: Job, stop: Stop) -> str | None:
        threads = self.local_threads if job.is_local else 1
        needs = {"num_cpus": threads, "num_gpus": int(self.has_gpus and job.wants_gpu)}
        task = self.ray.remote(**needs, max_retries=TRIES_ON_RAY - 1, max_calls=1)(try_job)
        try:
            return self.ray.get(task.remote(job, threads, os.getcwd(), stop, TRIES_ON_RAY))
        except self.ray.exceptions.RayError as error:
            return f"Ray could not finish it ({type(error).__name__})."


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
        raise CotlabError(
            f"Cannot use the Ray cluster at {address!r} ({first_line(error)}). Check that it runs."
        ) from None
    try:
        yield ray
    finally:
        ray.shutdown()
