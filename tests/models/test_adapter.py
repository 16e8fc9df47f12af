"""A user's object as a model. One with no fingerprint never gets the replies of an earlier experiment."""

import pandas as pd
import pytest

import cotlab
from cotlab import Completion, CotlabWarning, Request
from cotlab.errors import ModelError
from cotlab.models.adapter import Adapter
from cotlab.models.collecting import Collector
from cotlab.models.store import AbsentModel, CompletionStore, model_settings
from support.fakes import Scripted
from support.service import chat

pytestmark = pytest.mark.filterwarnings("ignore:.*has no `fingerprint`")


@pytest.fixture
def pipeline():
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
    collect(Adapter(pipeline))
    assert len(pipeline.asked) == 2


def test_an_alias_that_moves_to_newer_models_has_no_fingerprint(pipeline, service, problems, tmp_path):
    service.fault = lambda number, body: number == 1 and (200, chat(None))
    model = cotlab.load_model("openrouter:~a/b-latest", base_url=service.url)
    for _ in range(2):
        cotlab.run(model, problems[:1], ["MathError"], out=tmp_path, progress=False)
    assert len(service.bodies) == 5 and len(list(tmp_path.glob("completions-billed/*"))) == 1


def test_a_later_change_to_the_object_is_seen(oracle):
    model = Adapter(oracle)
    assert (model.fingerprint, model.batch_size, model.charges, model.default_delivery) == ("1", None, None, "prefill")
    oracle.fingerprint, oracle.batch_size, oracle.charges = lambda: {"step": 2}, 3, False
    oracle.default_delivery, oracle.run_settings = "quoted", {"layer": 4}
    assert (model.batch_size, model.charges, model.default_delivery) == (3, False, "quoted")
    assert model_settings(model) == {"name": "oracle", "fingerprint": '{"step": 2}', "layer": 4}


def test_a_wrapper_that_passes_names_on_to_a_served_model_is_not_bypassed(service):
    service.reply, served = lambda body: chat("2"), cotlab.load_model("openrouter:a/b", base_url=service.url)

    class Doubling:
        stream = None

        def __getattr__(self, name):
            return getattr(served, name)

        def complete(self, requests):
            return [Completion(2 * reply.text) for reply in served.complete(requests)]

    assert Collector(progress=False).collect(Adapter(Doubling()), [Request("Q")])[0].text == "22"


def test_a_subclass_needs_a_name_and_complete(problems):
    class Mine(cotlab.Model):
        def __init__(self, **own):
            vars(self).update(own)

    for lacking in (Mine(name="mine"), Mine(complete=list)):
        with pytest.raises(ModelError, match="is no model"):
            cotlab.Study(lacking, progress=False).ask([(problems[0], "")])
