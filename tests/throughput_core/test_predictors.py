"""One battery of checks, for every predictor that `standard_predictors` gives."""

import io

import numpy as np
import pyarrow as pa
import pytest

from throughput_core.features.context import Context, Outcome, unmeasured
from throughput_core.features.history import History
from throughput_core.predictors.budget import UntilStopped
from throughput_core.predictors.predictor import Predictor, Questions
from throughput_core.predictors.standard import standard_predictors
from throughput_core.samples import numbers, with_column
from throughput_core.state.stored import Parts

CASES = [("last_value", "off"), ("boosted", "off"), ("adaptive", "off"), ("river", "auto"), ("river", "all")]


class Subject:
    """A predictor with a history of its own."""

    def __init__(self, model, name, river, max_ues=100):
        self.history, self._inputs = History(max_ues), model.info.inputs
        found = standard_predictors(model, self.history.series, river, UntilStopped(), is_replay=True)
        (self.predictor,) = (each for each in found if each.name == name)
        self.state = Parts({"history": self.history, name: self.predictor})

    def ask(self, samples):
        """Questions about samples, which history then remembers, and their answers."""
        outcome, now = Outcome.of(samples), numbers(samples, "time")
        features = self.history.advance(Context.of(samples, self._inputs), outcome, now)
        return Questions(features, self.history.names, now), outcome.mbps

    def score(self, samples):
        return self.predictor.predict_then_learn(*self.ask(samples))


@pytest.fixture(params=CASES, ids="-".join)
def make(model, request):
    return lambda **more: Subject(model, *request.param, **more)


def test_the_battery_covers_every_predictor(model):
    found = standard_predictors(model, History(1).series, "auto", UntilStopped(), is_replay=True)
    assert [each.name for each in found] == list(dict(CASES)) == ["last_value", "boosted", "adaptive", "river"]


def test_predicting_changes_nothing(make, feed):
    asked, unasked = make(), make()
    for start in range(0, 600, 20):
        questions, measured = asked.ask(feed[start : start + 20])
        np.testing.assert_array_equal(asked.predictor.predict(questions), asked.predictor.predict(questions))
        answers = asked.predictor.predict_then_learn(questions, measured)
        np.testing.assert_array_equal(answers, unasked.score(feed[start : start + 20]))
    assert np.isfinite(answers).all()


def test_a_batch_equals_its_samples_predicted_and_learned_one_by_one(make, feed):
    singly = make()
    one_by_one = Predictor.predict_then_learn(singly.predictor, *singly.ask(feed[:600]))
    np.testing.assert_array_equal(make().score(feed[:600]), one_by_one)


def test_learning_alone_teaches_the_same(make, feed):
    taught, scored = make(), make()
    taught.predictor.learn(*taught.ask(feed[:400]))
    scored.score(feed[:400])
    np.testing.assert_array_equal(taught.score(feed[400:450]), scored.score(feed[400:450]))


def test_state_survives_saving(make, feed):
    before, after, file = make(), make(), io.BytesIO()
    before.score(feed[:400])
    np.savez(file, **before.state.snapshot())
    after.state.restore(dict(np.load(io.BytesIO(file.getvalue()))))
    np.testing.assert_array_equal(after.score(feed[400:600]), before.score(feed[400:600]))


def test_memory_is_bounded_however_many_ues_come_and_go(make, feed):
    subject, sizes = make(max_ues=20), []
    for lap in range(8):
        ues = pa.array([f"{lap}-{row // 10}" for row in range(600)])
        times = 1000.0 * lap + np.arange(600)
        subject.score(with_column(with_column(feed[:600], "ue_id", ues), "time", times))
        arrays = subject.predictor.snapshot()
        sizes.append(sum(array.nbytes for key, array in arrays.items() if key != "pickle"))
    assert len(set(sizes)) == 1
    if "pickle" in arrays:  # River's trees grow, but only to their greatest depth.
        assert all(tree.max_depth == 8 for tree in subject.predictor._forest) and arrays["pickle"].nbytes < 20e6


def test_an_empty_batch_harms_nothing(make, feed):
    subject, untouched = make(), make()
    for each in (subject, untouched):
        each.score(feed[:100])
    outputs = 1 + len(subject.predictor.further_outputs)
    assert subject.predictor.predict(subject.ask(feed[:0])[0]).shape == subject.score(feed[:0]).shape == (outputs, 0)
    np.testing.assert_array_equal(subject.score(feed[100:200]), untouched.score(feed[100:200]))


@pytest.mark.parametrize("label", [np.nan, np.inf])
@pytest.mark.parametrize("at", [0, 200])
def test_a_sample_without_a_measurement_leaves_no_trace(make, feed, at, label):
    subject, untouched = make(), make()
    for each in (subject, untouched):
        each.score(feed[:at])
    subject.score(with_column(feed[at : at + 5], "throughput_mbps", np.full(5, label)))
    np.testing.assert_array_equal(subject.score(feed[at:400]), untouched.score(feed[at:400]))


def test_a_nan_label_for_a_remembered_sample_harms_no_later_prediction(make, feed):
    subject = make()
    subject.predictor.learn(subject.ask(feed[:50])[0], unmeasured(50))
    assert np.isfinite(subject.score(feed[50:400])[:, 5:]).all()


def test_missing_inputs_harm_no_later_prediction(make, feed):
    subject, untouched, measured = make(), make(), numbers(feed[900:1400], "throughput_mbps")
    bare = subject.score(feed[:400].select(["ue_id", "time", "throughput_mbps"]))
    untouched.score(feed[:400])
    own, usual = (np.abs(each.score(feed[400:1400])[0, 500:] - measured).mean() for each in (subject, untouched))
    assert np.isfinite(bare[:, 5:]).all() and own < 1.1 * usual
