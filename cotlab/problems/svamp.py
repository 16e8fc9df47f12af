"""SVAMP (Patel et al. 2021, MIT licence), at a fixed commit. It has no worked solutions."""

from cotlab.problems.columns import Columns
from cotlab.problems.downloads import checksum_check, fetch
from cotlab.problems.files import read_table
from cotlab.problems.problem import Problem
from cotlab.problems.records import read_problems

URL = "https://raw.githubusercontent.com/arkilpatel/SVAMP/689d7ccac74b9983a2ac7cc3b264f441b99e7c53/SVAMP.json"
SIZE, SHA256 = 339_970, "5be77703a6d891ae476d7c082787ad361392aa02453b132516cdd5f4e7934e3e"


def load_svamp() -> list[Problem]:
    path, columns = fetch("svamp/SVAMP.json", URL, checksum_check(SIZE, SHA256)), Columns(None)
    return read_problems(read_table(path, columns), str(path), "svamp", columns, ".", skip_bad=False, verbatim=False)
