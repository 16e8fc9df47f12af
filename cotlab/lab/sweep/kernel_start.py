"""Runs when a job's kernel starts, on a system where only a process itself can give it a SIGTERM that it survives."""


def _obey_the_stop_file() -> None:
    """The imports are inside, since this file shares its names with the notebook."""
    import os
    import signal
    import threading
    import time

    def watch(path: str) -> None:
        while not os.path.exists(path):
            time.sleep(0.05)
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=watch, args=[os.environ["COTLAB_STOP_FILE"]], daemon=True).start()


if __name__ == "__main__":
    _obey_the_stop_file()
