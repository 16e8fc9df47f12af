"""A model with no fingerprint never gets the replies of an earlier experiment."""

import pandas as pd
import pytest

import cotlab
from cotlab import Completion, CotlabWarning, Request
from cotlab.errors import ModelError
from cotlab.models.collecting import Collector
from cotlab.models.store import AbsentModel, CompletionStore
from cotlab.models.unversioned import versioned
from support.fakes import Scripted
from support.service import chat

pytestmark = pytest.mark.filterwarnings("ignore:.*has no `fingerprint`")


@pytest.fixture
def pipeline(monkeypatch):
    monkeypatch.setattr("cotlab.lab.experiments.write_outputs", lambda *_, **__: None)  # drawing is slow
    model = Scripted(lambda request: "The answer is 123456.")
    model.fingerprint = None
    return model


def test_a_changed_model_is_asked_again_and_each_run_opens_with_its_own_replies(pipeline, oracle, problems, tmp_path):
    def run():
        return cotlab.run(pipeline, problems[:2], ["MathError"], out=tmp_path, progress=False)

    with pytest.warns(CotlabWarning, match="has no `fingerprint`") as told:
        broken = run()
    assert len(told) == 1 and pipeline.fingerprint is None
    pipeline.script = oracle.reply
    mended = run()
    (earlier,) = (tmp_path / "earlier").iterdir()
    tables = [broken, cotlab.load_run(earlier), mended, cotlab.load_run(tmp_path)]
    assert [table["clean_correct"].mean() for table in tables] == [0, 0, 1, 1]
    assert cotlab.robustness(pd.concat([broken, mended]))["clean_accuracy"].tolist() == [0, 1]

    pipeline.script = lambda request: Completion(error="down")
    with pytest.warns(CotlabWarning, match="failed"):
        run()
    assert cotlab.load_run(tmp_path)["clean_error"].tolist() == ["down"] * 2


def test_a_null_fingerprint_in_the_store_is_read_only_to_open_its_run(pipeline, tmp_path):
    def collect(model):
        return Collector(CompletionStore(tmp_path / "completions"), progress=False).collect(model, [Request("Q")])

    stored = collect(pipeline)
    assert collect(AbsentModel(pipeline.name, None)) == stored
    with pytest.raises(ModelError, match="another version's"):
        collect(pipeline)


def test_an_alias_that_moves_to_newer_models_has_no_fingerprint(pipeline, service, problems, tmp_path):
    service.fault = lambda number, body: number == 1 and (200, chat(None))
    model = cotlab.load_model("openrouter:~a/b-latest", base_url=service.url)
    for _ in range(2):
        cotlab.run(model, problems[:1], ["MathError"], out=tmp_path, progress=False)
    assert len(service.bodies) == 5 and len(list(tmp_path.glob("completions-billed/*"))) == 1


def test_it_keeps_its_other_attributes_and_is_given_one_version_only(pipeline):
    pipeline.batch_size = 3
    known = versioned(pipeline)
    assert known.batch_size == 3 and isinstance(known, Scripted) and not hasattr(known, "stream")
    assert versioned(known) is known and versioned(pipeline).fingerprint != known.fingerprint
