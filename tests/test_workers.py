"""How `Translator` cuts a job into batches, and searches two of them at once."""

import os
import signal
import threading
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_translator import LINES, build

from transformer_scratch.translator import _batching, _workers
from transformer_scratch.translator import search as _search

pytestmark = pytest.mark.skipif(not torch.backends.openmp.is_available(), reason="needs OpenMP")


@pytest.fixture
def searchers(monkeypatch):
    """Two threads, and no job too small for two workers. Notes who starts each batch."""
    before, seen, best = torch.get_num_threads(), [], _search._best_stepper

    def noted(start, *args):
        seen.append((threading.current_thread(), torch.get_num_threads()))
        return start(*args)

    monkeypatch.setattr(_search, "_best_stepper", lambda *args: partial(noted, best(*args)))
    monkeypatch.setattr(_workers, "_LEAST_WORK", 0)
    torch.set_num_threads(2)
    yield seen
    torch.set_num_threads(before)


@pytest.mark.parametrize("plan", [_batching._batches, _batching._even_batches])
@given(st.lists(st.integers(0, 40), max_size=30), st.integers(1, 300), st.integers(0, 12))
def test_batches_hold_each_sentence_once_within_both_limits(plan, lengths, tokens, sentences):
    batches = list(plan(lengths, tokens, sentences))
    assert sorted(sum(batches, [])) == [n for n, length in enumerate(lengths) if length]
    for rows in (rows for rows in batches if len(rows) > 1):
        assert len(rows) <= sentences
        assert len(rows) * (max(lengths[n] for n in rows) + 1) <= tokens


def test_a_lone_batch_is_halved_and_three_become_four():
    assert list(map(len, _batching._even_batches([9] * 100, 5000, 500))) == [50, 50]
    assert list(map(len, _batching._even_batches([9] * 100, 400, 500))) == [25] * 4


@pytest.mark.parametrize("beam", [1, 3])
def test_two_workers_give_what_one_gives(beam, searchers):
    translator, lines = build(), ["", *LINES * 6, ""]
    torch.set_num_threads(1)
    alone = {line: translator.translate(line, beam) for line in set(lines)}
    torch.set_num_threads(2)
    searchers.clear()
    assert translator.translate(lines, beam) == [alone[line] for line in lines]
    assert len(searchers) == 2
    assert all(who is not threading.main_thread() and count == 1 for who, count in searchers)
    assert translator.translate(["", ""]) == ["", ""]


def test_later_threads_get_all_the_cores_again(searchers):
    build().translate(LINES[1::2], 1)
    counts = [torch.get_num_threads()]
    later = threading.Thread(target=lambda: counts.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert counts == [2, 2]


def test_hooks_autocast_and_a_readers_classes_stay_in_the_callers_thread(searchers):
    hooked = build()
    hooked.model.decoder[0].feed_forward.register_forward_hook(lambda module, x, y: -y)
    hooked.translate(LINES[1:3], 1)
    own = build()
    own.model.__class__ = type("Own", (type(own.model),), {})
    own.translate(LINES[1:3], 1)
    with torch.autocast("cpu", torch.bfloat16):
        build().translate(LINES[1:3], 1)
    assert searchers == [(threading.main_thread(), 2)] * 3


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_stops_both_workers_at_their_next_step(searchers, monkeypatch):
    _search._is_exact(
        (translator := build()).model, _search._ReusingStepper, torch.device("cpu")
    )  # the trial takes steps too
    steps, step, both = [], _search._ReusingStepper.step, threading.Barrier(2, timeout=60)

    def interrupted(stepper, tokens):
        steps.append(stepper)
        if both.wait() == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        _workers._worker.abandoned.wait(60)
        return step(stepper, tokens)

    monkeypatch.setattr(_search._ReusingStepper, "step", interrupted)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            translator.translate(LINES)
    finally:
        signal.signal(signal.SIGINT, previous)
    for worker, _ in searchers:
        worker.join(60)
    assert len(steps) == 2 and torch.get_num_threads() == 2
