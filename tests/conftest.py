import gc
import os
import shutil
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock
from hypothesis import settings

import cotlab
from cotlab.errors import DataError
from cotlab.runs.trials import without_texts
from support.fakes import Oracle
from support.service import Service

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # the imports of torch and transformers alone would set off many collections
LOOK_AT_FIGURES = ("/stats/", "test_browser.py", "test_chain_view.py", "test_tables.py")


def pytest_collection_finish():
    """Loading a model collects garbage. That would go through all that is imported, for half a second each time."""
    gc.freeze()


@pytest.fixture
def usual_ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.fixture(autouse=True)
def no_drawing(request, monkeypatch):
    """Rendering a report's figures takes seconds, and few tests look at them."""

    def save_nothing(figure, file, **options):
        if isinstance(file, Path):
            file.touch()

    if not any(part in request.node.nodeid for part in LOOK_AT_FIGURES):
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", save_nothing)


@pytest.fixture(scope="session")
def need_data():
    """`need_data(load)` gives `load()`, or skips if the data can be neither found nor downloaded. CI never skips."""

    def load_or_skip(load):
        try:
            return load()
        except DataError as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(str(error))

    return load_or_skip


@pytest.fixture(scope="session")
def real_data():
    """`real_data(name)` gives the path of that file in COTLAB_DATA, or skips if there is none. CI never skips."""

    def find_or_skip(name):
        path = Path(os.environ.get("COTLAB_DATA", "")) / name
        if not path.exists():
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not shipped; put it in COTLAB_DATA")
        return path

    return find_or_skip


@pytest.fixture(scope="session")
def gsm8k(need_data):
    return need_data(lambda: cotlab.load_problems("gsm8k"))


@pytest.fixture(scope="session")
def scored_release(need_data, tmp_path_factory):
    """A stand-in for `cotlab.load_release`, which takes 20 seconds. It calls that once a judge, for all workers."""
    folder, load = tmp_path_factory.getbasetemp(), cotlab.load_release
    shared = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder

    def load_once(judge, texts=False):
        path = shared / f"release-{judge}.pickle"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                need_data(lambda: load(judge, texts=True)).to_pickle(path)
        trials = pd.read_pickle(path)
        return trials if texts else without_texts(trials)

    return load_once


@pytest.fixture(scope="session")
def paper_trials(scored_release):
    return scored_release("paper", texts=True)


@pytest.fixture(scope="session")
def audited_trials(scored_release):
    return scored_release("audited")


@pytest.fixture(scope="session")
def problems():
    return cotlab.load_problems("builtin", limit=12)


@pytest.fixture
def oracle():
    return Oracle(cotlab.load_problems("builtin", limit=40))


@pytest.fixture
def web():
    """A loopback server. `web.files` maps a path to its bytes, and `web.missing_bytes` breaks the transfer off."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.hits += 1
            body = server.files.get(self.path)
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Length", str(len(body or b"") + server.missing_bytes))
            self.end_headers()
            self.wfile.write(body or b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.hits, server.missing_bytes = {}, 0, 0
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def service(oracle, monkeypatch):
    """A loopback chat service that answers as the oracle does. The keys are made up."""
    monkeypatch.setenv("OPENROUTER_API_KEY", "router-key-for-tests")
    monkeypatch.setenv("OPENAI_API_KEY", "openai-key-for-tests")
    monkeypatch.setattr("cotlab.models.served.faults.LONGEST_BACKOFF_SECONDS", 0)
    server = Service(oracle)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="session")
def need_program():
    """`need_program(name, ...)` gives the first one's path, or skips if there is none. CI never skips."""

    def find_or_skip(*names):
        places = os.pathsep.join([str(Path(sys.prefix) / "llama/bin"), os.environ.get("PATH", "")])
        found = next(filter(None, (shutil.which(name, path=places) for name in names)), None)
        if found is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on the PATH")
        return found

    return find_or_skip
