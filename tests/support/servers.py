"""Real servers on loopback."""

import socket
import subprocess
import time
from contextlib import contextmanager
from urllib.request import urlopen


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, health_url, **options):
    server = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    try:
        for _ in range(600):
            assert server.poll() is None, f"{command[:3]} stopped"
            try:
                urlopen(health_url, timeout=5).close()
                break
            except OSError:
                time.sleep(0.2)
        yield
    finally:
        server.terminate()  # so that it stops what it started
        try:
            server.wait(20)
        finally:
            server.kill()
