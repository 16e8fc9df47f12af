"""Runs each job of a grid, then the notebook that compares their runs. A job pays only for replies that it lacks."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from cotlab.errors import check_integer
from cotlab.lab.experiments import run
from cotlab.lab.run_parameters import run_arguments
from cotlab.lab.sweep.grid import load_grid, notebook_defaults
from cotlab.lab.sweep.in_kernel import GRACE
from cotlab.lab.sweep.jobs import Job, is_a_run
from cotlab.lab.sweep.pools import LocalPool, RayPool, ray_cluster
from cotlab.models.locking import locked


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
    with locked(checked.out, "sweep", ".sweep.lock"), _exit_on_signals():
        with ray_cluster(ray) if ray else nullcontext() as cluster:
            pool = RayPool(cluster, parallel, shard_size) if cluster else LocalPool(checked.jobs, parallel)
            rows = _run_all(checked.jobs, pool, checked.out)
        runs = [str(row["folder"]) for row in rows if not row["error"]]
        if (notebook := checked.compare) and runs:
            last = Job(
                "the comparison", notebook, checked.out / "comparison", {"runs": runs}, notebook_defaults(notebook)
            )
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
            began = time.monotonic()
            error = pool.run(job, permit) or ""
            status, seconds = "failed" if error else "done", round(time.monotonic() - began)
            rows[job.folder] = {
                "job": job.label,
                "status": status,
                "seconds": seconds,
                "folder": job.folder,
                "error": error,
            }
            _tell(f"[{len(rows)}/{len(jobs)}] {status if permit.exists() else 'stopped'}: {job.label}")

    with TemporaryDirectory(prefix=".running-", dir=out) as folder:
        permit, threads = Path(folder, "permit"), ThreadPoolExecutor(pool.workers)
        permit.touch()
        started = [threads.submit(run_lane, lane) for lane in lanes.values()]
        threads.shutdown(wait=False)
        try:
            for future in started:
                future.result()
        except BaseException as cause:
            permit.unlink()
            is_attended = isinstance(cause, KeyboardInterrupt)
            _tell(
                "Stopping. Waiting for the replies under way." + (" Ctrl-C again stops at once." if is_attended else "")
            )
            wait(started, timeout=None if is_attended else GRACE)
            raise
    return [rows[job.folder] for job in jobs]


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP raise `SystemExit`, so that there is a chance to stop the jobs. `nohup` still holds."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    before = {n: handler for n in numbers if (handler := signal.getsignal(n)) not in (signal.SIG_IGN, None)}
    for number in before:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _tell(news: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        print(news, file=sys.stderr, flush=True)
