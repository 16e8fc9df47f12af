"""Runs what is missing of a grid, then the notebook that compares its runs."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

import pandas as pd

from cotlab.errors import RunFolderError, check_integer
from cotlab.lab.experiments import run
from cotlab.lab.notebook import run_arguments
from cotlab.lab.sweep.grid import Grid, load_grid, notebook_defaults
from cotlab.lab.sweep.jobs import Job
from cotlab.lab.sweep.pools import PROBLEMS_A_SHARD, LocalPool, Pool, RayPool, ray_cluster

DONE, ALREADY_DONE, FAILED = "done", "already done", "failed"


def sweep(
    grid: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    ray: str | None = None,
    shard_size: int = PROBLEMS_A_SHARD,
    dry_run: bool = False,
) -> pd.DataFrame:
    """A row for each job, and one for the comparison: its status, seconds, folder and error.

    `ray` is "local" or a cluster's address. A dry run gives the requests and tokens that each job still needs.
    """
    # On a cluster of the user's, the keys are the workers' business.
    checked = load_grid(Path(grid), Path(out) if out else None, need_keys=not dry_run and ray in (None, "local"))
    parallel = checked.parallel if jobs is None else check_integer("jobs", jobs, minimum=1)
    check_integer("shard_size", shard_size, minimum=1)
    if dry_run:
        return pd.concat([_needs(job) for job in checked.jobs], ignore_index=True)
    try:
        checked.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RunFolderError(f"Cannot write to {checked.out} ({error.strerror}). Choose another folder.") from error

    rows = {job.folder: _row(job, ALREADY_DONE) for job in checked.jobs}
    if missing := [job for job in checked.jobs if not job.is_done]:
        with ExitStack() as stack:
            cluster = stack.enter_context(ray_cluster(ray)) if ray else None
            pool = RayPool(cluster, missing, parallel, shard_size) if cluster else LocalPool(missing, parallel)
            rows |= _run_all(missing, pool)
    if comparison := _comparison(checked):
        is_current = not missing and comparison.is_done
        rows |= (
            {comparison.folder: _row(comparison, ALREADY_DONE)}
            if is_current
            else _run_all([comparison], LocalPool([], 1))
        )
    return pd.DataFrame(rows.values())


def _row(job: Job, status: str, seconds: float = 0, error: str | None = None) -> dict[str, object]:
    return {"job": job.label, "status": status, "seconds": round(seconds), "folder": job.folder, "error": error or ""}


def _run_all(jobs: list[Job], pool: Pool) -> dict[Path, dict[str, object]]:
    lanes: dict[object, list[Job]] = {}
    for job in jobs:
        lanes.setdefault(job.lane, []).append(job)
    rows: dict[Path, dict[str, object]] = {}
    stopped = threading.Event()

    def run_lane(lane: list[Job]) -> None:
        for job in lane:
            if stopped.is_set():
                return
            print(f"started: {job.label} (progress: {job.folder / 'log.txt'})", file=sys.stderr, flush=True)
            began = time.monotonic()
            error = pool.run(job)
            rows[job.folder] = row = _row(job, FAILED if error else DONE, time.monotonic() - began, error)
            print(f"[{len(rows)}/{len(jobs)}] {row['status']}: {job.label}", file=sys.stderr, flush=True)

    threads = ThreadPoolExecutor(pool.workers)
    try:
        list(threads.map(run_lane, lanes.values()))
    finally:
        stopped.set()
        threads.shutdown(wait=False, cancel_futures=True)
    return rows


def _comparison(grid: Grid) -> Job | None:
    runs = [str(job.folder) for job in grid.jobs if job.is_done]
    if grid.compare is None or not runs:
        return None
    return Job("the comparison", grid.compare, grid.out / "comparison", {"runs": runs}, notebook_defaults(grid.compare))


def _needs(job: Job) -> pd.DataFrame:
    if job.is_done or "max_total_tokens" not in job.defaults:  # only a notebook like 03 can be counted unrun
        return pd.DataFrame([{"job": job.label, "status": ALREADY_DONE if job.is_done else "to do"}])
    parameters = job.defaults | job.all_parameters() | ({} if job.folder.parent.is_dir() else {"reuse": None})
    needs = run(**run_arguments(parameters | {"progress": False, "dry_run": True})).drop(columns="model").sum()
    return pd.DataFrame([{"job": job.label, "status": "to do", **needs}])
