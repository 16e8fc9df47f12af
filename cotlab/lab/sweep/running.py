"""Runs each job of a grid, then the notebook that compares their runs. A job pays only for replies that it lacks."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from cotlab.errors import CotlabError, check_integer, first_line
from cotlab.lab.experiments import run
from cotlab.lab.parameters import notebook_defaults
from cotlab.lab.run_parameters import run_arguments
from cotlab.lab.sweep.grid import load_grid
from cotlab.lab.sweep.jobs import Job, is_a_run
from cotlab.lab.sweep.pools import LocalPool, RayPool, ray_cluster
from cotlab.models.locking import locked
from cotlab.models.signals import signals_held


def sweep(
    grid: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    ray: str | None = None,
    shard_size: int = 250,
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
        return pd.DataFrame([{"job": job.label, **_needs(job)} for job in checked.jobs])
    with locked(checked.out, "sweep", ".sweep.lock"):
        with ray_cluster(ray) if ray else nullcontext() as cluster:
            pool = RayPool(cluster, parallel, shard_size) if cluster else LocalPool(checked.jobs, parallel)
            rows = _run_all(checked.jobs, pool, checked.out)
        runs = [str(row["folder"]) for row in rows if not row["error"]]
        if checked.compare and runs:
            defaults = notebook_defaults(checked.compare)
            last = Job("the comparison", checked.compare, checked.out / "comparison", {"runs": runs}, defaults)
            rows += _run_all([last], LocalPool([last], 1), checked.out)
    return pd.DataFrame(rows)


def _needs(job: Job) -> dict[str, Any]:
    if not is_a_run(job.defaults):
        return {"requests": "cannot be counted for this notebook"}
    places = {"out": job.folder, "reuse": job.folder.parent if job.folder.parent.is_dir() else None}
    arguments = run_arguments(**job.run_parameters | places | {"progress": False, "dry_run": True})
    return dict(run(**arguments).drop(columns="model").sum())


def _run_all(jobs: list[Job], pool: LocalPool | RayPool, out: Path) -> list[dict[str, Any]]:
    """A row for each job. Removing the permit stops the jobs once they have stored; removing its folder, at once."""
    lanes: dict[object, list[Job]] = {}
    for job in jobs:
        lanes.setdefault(job.lane, []).append(job)
    rows: dict[Path, dict[str, Any]] = {}

    def run_lane(lane: list[Job]) -> None:
        for job in (job for job in lane if permit.exists()):
            _tell(f"started: {job.label} (progress: {job.folder / 'log.txt'})")
            rows[job.folder] = row = _run_one(job, pool, permit)
            _tell(f"[{len(rows)}/{len(jobs)}] {row['status'] if permit.exists() else 'stopped'}: {job.label}")

    with signals_held() as received, TemporaryDirectory(prefix=".running-", dir=out) as folder:
        permit, threads = Path(folder, "permit"), ThreadPoolExecutor(pool.workers)
        permit.touch()
        started = [threads.submit(run_lane, lane) for lane in lanes.values()]
        threads.shutdown(wait=False)
        while wait(started, timeout=0.05).not_done:
            if received:
                permit.unlink(missing_ok=True)
    for future in started:
        future.result()
    return [rows[job.folder] for job in jobs]


def _run_one(job: Job, pool: LocalPool | RayPool, permit: Path) -> dict[str, Any]:
    began, error = time.monotonic(), ""
    try:
        pool.run(job, permit)
    except Exception as fault:  # one job's fault must not stop the others
        error = str(fault) if isinstance(fault, CotlabError) else f"{type(fault).__name__}: {first_line(fault)}"
    status, seconds = "failed" if error else "done", round(time.monotonic() - began)
    return {"job": job.label, "status": status, "seconds": seconds, "folder": job.folder, "error": error}


def _tell(news: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        print(news, file=sys.stderr, flush=True)
