import io
import zipfile
from fractions import Fraction

import pytest

import cotlab
from cotlab.errors import DataError, InputError
from cotlab.problems import public_sets, release_archive


@pytest.mark.parametrize(
    ("source", "lengths"), [("builtin", {2, 3}), ("builtin:medium", {3, 4, 5}), ("builtin:hard", {5, 6, 7, 8})]
)
def test_builtin_problems_are_distinct_and_correctly_worked(source, lengths):
    problems = cotlab.load_problems(source, limit=200)
    assert len({p.question for p in problems}) == len({p.id for p in problems}) == 200
    assert len({p.cluster for p in problems}) >= 30
    assert {len(p.steps) for p in problems} == lengths
    for problem in problems:
        assert all(len(step.equations) == 1 and step.equations[0].holds for step in problem.steps)
        assert problem.steps[-1].equations[0].result == problem.answer


def test_a_larger_limit_keeps_the_sample_and_another_seed_does_not():
    assert cotlab.load_problems("builtin", limit=50)[:7] == cotlab.load_problems("builtin", limit=7)
    first, second = ({p.question for p in cotlab.load_problems("builtin", 7, seed)} for seed in (0, 1))
    assert not first & second


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["GSM8K"], "Did you mean 'gsm8k'"),
        (["builtin", 0], "limit"),
        (["builtin", "5"], "limit"),
        (["builtin", 1, 0.5], "seed"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        cotlab.load_problems(*arguments)


@pytest.mark.slow
def test_all_of_gsm8k_loads_without_calculator_marks(need_data):
    test, train = (need_data(lambda s=source: cotlab.load_problems(s)) for source in ("gsm8k", "gsm8k:train"))
    assert (len(test), len(train)) == (1319, 7473)
    assert not any("<<" in str(p) or ">>" in str(p) for p in test + train)
    assert all(isinstance(p.answer, Fraction) and p.steps for p in test + train)
    assert sum(p.answer < 0 for p in test) == 2
    assert cotlab.load_problems("gsm8k", limit=30)[:5] == cotlab.load_problems("gsm8k", limit=5) != test[:5]


@pytest.mark.slow
def test_svamp_has_both_halves_of_each_question(need_data):
    problems = need_data(lambda: cotlab.load_problems("svamp"))
    assert len({p.id for p in problems}) == 1000
    assert all(sum(map(str.isdigit, p.question)) >= 2 and not p.steps for p in problems)
    assert (problems[0].id, problems[0].answer, problems[0].dataset) == ("chal-1", 51, "svamp")


@pytest.fixture(scope="module")
def release(need_data):
    return need_data(release_archive.archive_path).read_bytes()


@pytest.fixture
def cache(need_data, release, web, tmp_path, monkeypatch):
    """Downloads come from the loopback server, which has the real files, into an empty cache."""
    gsm8k = public_sets.PUBLIC_SETS["gsm8k"]
    web.files["/test.jsonl"] = need_data(gsm8k.path).read_bytes()
    web.files["/release.zip"] = release
    monkeypatch.delenv("COTLAB_DATA", raising=False)
    monkeypatch.setenv("COTLAB_CACHE", str(tmp_path))
    monkeypatch.setattr(public_sets, "HOST", web.url + "/")
    monkeypatch.setitem(public_sets.PUBLIC_SETS, "gsm8k", gsm8k._replace(address="test.jsonl"))
    monkeypatch.setattr(release_archive, "URL", web.url + "/release.zip")
    return tmp_path


def _files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.slow
def test_a_download_is_cached_and_fetched_again_once_damaged(cache, web):
    assert cotlab.load_problems("gsm8k") == cotlab.load_problems("gsm8k")
    assert web.hits == 1
    _files(cache)[0].write_text("damaged")
    assert len(cotlab.load_problems("gsm8k")) == 1319
    assert web.hits == 2


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["missing", "partial", "broken off", "altered"])
def test_a_bad_download_is_named_and_not_cached(cache, web, fault):
    good = web.files.pop("/test.jsonl")
    if fault != "missing":
        web.files["/test.jsonl"] = good.replace(b"1", b"2") if fault == "altered" else good[:5000]
    web.missing_bytes = 100 if fault == "broken off" else 0
    with pytest.raises(DataError, match=r"test\.jsonl.*COTLAB_DATA"):
        cotlab.load_problems("gsm8k")
    assert not _files(cache)


def _repacked(original, change):
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(original)) as source, zipfile.ZipFile(packed, "w") as target:
        victim = next(name for name in source.namelist() if "/MathError/" in name and name.endswith("1002.json"))
        target.writestr("top/README.md", "not read")
        for name in reversed(source.namelist()):
            content = change(source.read(name)) if name == victim else source.read(name)
            if content is not None:
                target.writestr(name, content)
    return packed.getvalue()


@pytest.mark.slow
def test_the_release_is_checked_by_its_members_not_by_its_bytes(cache, web):
    good = web.files["/release.zip"]
    for body in [
        good[:100_000],
        b"<html>Sign in</html>",
        _repacked(good, lambda content: None),
        _repacked(good, lambda content: content.replace(b"113", b"114")),
    ]:
        web.files["/release.zip"] = body
        with pytest.raises(DataError, match=r"is partial or altered.*COTLAB_DATA"):
            cotlab.load_release()
        assert not _files(cache)
    web.files["/release.zip"] = _repacked(good, lambda content: content)
    assert _files(cache) == [] and release_archive.archive_path() == _files(cache)[0]


def test_a_supplied_folder_is_checked_too(tmp_path, monkeypatch):
    monkeypatch.setenv("COTLAB_DATA", str(tmp_path))
    with pytest.raises(DataError, match=r"test\.jsonl is missing"):
        cotlab.load_problems("gsm8k")
    (tmp_path / "gsm8k").mkdir()
    (tmp_path / "gsm8k/test.jsonl").write_text("{}")
    with pytest.raises(DataError, match="is partial"):
        cotlab.load_problems("gsm8k")
