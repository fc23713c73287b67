"""A reader's edit to the loss or to a layer is what trains, whatever faster ways a run has."""

import copy
import random
import signal
from contextlib import nullcontext
from functools import partial
from unittest.mock import Mock

import pytest
import torch
from processes import assert_same_run, before_step, progress, run, tiny, tiny_corpus
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from transformer_scratch import attention, layers, train
from transformer_scratch.runs import acceleration, experiments
from transformer_scratch.runs.assembly import TrainingData, new_backward, new_translator
from transformer_scratch.runs.checkpoints import borrowed_process, seed_step
from transformer_scratch.runs.parallel import World
from transformer_scratch.runs.records import History

pytestmark = pytest.mark.usefixtures("few_resamples")

RECIPE = tiny(workers=2, rotary=True, dropout=0.0, steps=4, evaluations=1)


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    with borrowed_process():
        yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def start():
    torch.manual_seed(0)
    translator = new_translator(RECIPE, tiny_corpus())
    return translator.model, TrainingData(RECIPE, tiny_corpus(), translator, 0, World()).batches(1)


@pytest.fixture
def model(start):
    return copy.deepcopy(start[0])


@pytest.fixture
def outcome(model, start):
    """The totals and the whole gradient that a backward function gives on the first batch."""

    def of(backward):
        model.zero_grad()
        gradients = acceleration.gradients_of(model)
        seed_step(0, 1)
        return torch.cat([backward(start[1]), parameters_to_vector(gradients)])

    return of


def as_taught(model):
    return train.accumulate(model, train.teacher_forcing)


def wrap(patch, owner, name, change):
    """Edit a function: `change` gets its result, and then its arguments."""
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *a, **k: change(original(*a, **k), *a))


def noisy(y, layer, *_):
    return y + torch.randn_like(y) * layer.training


def sometimes_halved(y, layer, *_):
    return y / 2 if layer.training and random.random() < 0.9 else y


def edits(model):
    norm, feed_forward = model.decoder_norm, model.encoder[0].feed_forward
    first_only = torch.tensor([1.01, 1, 1, 1])
    return {
        "teacher_forcing": (train, "teacher_forcing", lambda y, *_: y * first_only),
        "loss_totals": (train, "loss_totals", lambda y, *_: y * first_only),
        "cross_entropy": (train, "cross_entropy", lambda y, *_: y.sqrt()),
        "attention": (attention, "masked_softmax", lambda y, *_: y.square()),
        "layer_norm": (layers, "layer_norm", lambda y, *_: y * 1.01),
        "only its gradient": (layers, "layer_norm", lambda y, *_: 2 * y - y.detach()),
        "one norm": (layers.LayerNorm, "forward", lambda y, m, x: 2 * y if m is norm else y),
        "one layer": (layers.FeedForward, "forward", lambda y, m, x: y * (m is not feed_forward)),
        "draws": (layers.FeedForward, "forward", noisy),
        "draws in Python": (layers.FeedForward, "forward", sometimes_halved),
        "one layer draws": (
            layers.FeedForward,
            "forward",
            lambda y, m, x: noisy(y, m) if m is feed_forward else y,
        ),
        "unused weights": (layers.FeedForward, "forward", lambda y, m, x: x),
    }


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("edit", edits(Mock(encoder=[Mock()])))
def test_an_edit_gives_the_gradient_of_the_taught_code(edit, workers, model, outcome, monkeypatch):
    unedited = outcome(as_taught(model))
    wrap(monkeypatch, *edits(model)[edit])
    expected = outcome(as_taught(model))
    assert not torch.allclose(expected, unedited, rtol=1e-3, atol=1e-3)
    backward = new_backward(tiny(workers=workers, dropout=0.0), model, World())
    assert_close(outcome(backward), expected, rtol=1e-3, atol=1e-3)


def test_a_hook_sees_each_batch_once_and_whole(model, start, outcome):
    seen = []
    model.decoder_norm.register_forward_hook(lambda layer, _, y: seen.append((layer, len(y))))
    outcome(new_backward(RECIPE, model, World()))
    assert seen == [(model.decoder_norm, len(start[1][0].source))]


@pytest.mark.parametrize(
    "settings",
    [{}, {"inner_dropout": 0.1}, {"r_drop": 1.0}, {"architecture": "lstm-attention"}],
    ids=str,
)
def test_the_books_own_code_keeps_the_fast_path(settings, tmp_path):
    run(tmp_path, tiny(workers=2, steps=1, evaluations=1, **settings))
    assert progress(tmp_path)["as_taught"] is False


def test_an_edit_that_bites_later_is_followed_from_the_next_check(model, outcome, monkeypatch):
    backward = new_backward(RECIPE, model, World(), past=(history := History(losses=[0.0] * 99)))
    outcome(backward)
    assert not history.as_taught
    wrap(monkeypatch, *edits(model)["layer_norm"])
    assert_close(outcome(backward), outcome(as_taught(model)))


@pytest.mark.parametrize("edit", ["draws", "draws in Python", "loss_totals", "unused weights"])
def test_an_edited_run_resumes_bit_for_bit(edit, model, monkeypatch, tmp_path):
    wrap(monkeypatch, *edits(model)[edit])
    recipe = tiny(workers=2, rotary=True, steps=4, evaluations=1)
    run(tmp_path / "straight", recipe)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        ctrl_c = partial(signal.raise_signal, signal.SIGINT)
        patch.setattr(experiments, "seed_step", before_step(2, ctrl_c))
        run(tmp_path / "stopped", recipe)
    run(tmp_path / "stopped", recipe, resume=True)
    assert_same_run(tmp_path / "stopped", tmp_path / "straight")


def test_a_graph_records_a_model_with_unused_and_frozen_weights(model, outcome, monkeypatch):
    """Without a GPU, a recording is simply run once, and its replay does nothing."""
    for name in "graph_pool_handle", "Stream", "CUDAGraph", "current_stream":
        monkeypatch.setattr(torch.cuda, name, Mock())
    for name in "graph", "stream":
        monkeypatch.setattr(torch.cuda, name, lambda *_: nullcontext())
    wrap(monkeypatch, *edits(model)["unused weights"])
    model.source_embedding.requires_grad_(False)

    def graphed(batches):
        return acceleration.GraphedBackward(model, train.teacher_forcing)(batches)

    assert_close(outcome(graphed), outcome(as_taught(model)), rtol=1e-3, atol=1e-3)
