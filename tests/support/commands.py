"""The command line, in this process: a new one takes seconds to import."""

import io
import os
import warnings
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest import mock

import pytest

from cotlab.cli import main


def command(*arguments):
    """What `subprocess.run` would give for `cotlab` with these arguments."""
    argv = ["cotlab", *map(str, arguments)]
    with (
        mock.patch("sys.argv", argv),
        mock.patch.dict(os.environ),
        mock.patch("warnings.formatwarning", warnings.formatwarning),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return CompletedProcess(argv, ended.value.code, out.getvalue(), errors.getvalue())
