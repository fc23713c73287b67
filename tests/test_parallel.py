"""Two processes on loopback against one, and gradient accumulation against one large batch."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

import pytest
import torch
from processes import (
    PATIENCE,
    assert_same_run,
    contents,
    finish,
    progress,
    run,
    signalled,
    start,
    tiny,
    tiny_corpus,
    train_words,
)
from safetensors.torch import load_file, save_file

from transformer_scratch import InputError
from transformer_scratch.data import EncodedPairs
from transformer_scratch.layers import FeedForward
from transformer_scratch.masks import PAD
from transformer_scratch.runs.assembly import new_backward, new_translator
from transformer_scratch.runs.parallel import World, join_world
from transformer_scratch.runs.records import load_record
from transformer_scratch.train import update
from transformer_scratch.transformer import Transformer
from transformer_scratch.translator import Translator
from transformer_scratch.translator.weights import weights_of

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
# Processes draw their own dropout. A large eps keeps Adam from blowing up rounding errors.
COMPARABLE = dict(dropout=0.0, optimizer="adamw", eps=1e-3)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def as_rank(rank, port, job):
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2"}
    os.environ |= LOOPBACK | meeting | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
    try:
        job()
    except KeyboardInterrupt as stop:
        sys.exit(128 + stop.args[0])
    except InputError:
        sys.exit(2)


def together(first, second=None):
    """The exit codes of two processes that have the environment which torchrun would give."""
    port = free_port()
    processes = [start(as_rank, n, port, job) for n, job in enumerate([first, second or first])]
    return [finish(process) for process in processes]


def assert_close_run(one, other):
    tensors = [load_file(out / "checkpoint.safetensors") for out in (one, other)]
    torch.testing.assert_close(*tensors, rtol=1e-3, atol=2e-5)
    first, second = progress(one), progress(other)
    assert first["tokens"] == second["tokens"]
    assert first["losses"] == pytest.approx(second["losses"], abs=2e-4)


def descend(recipe, pieces, world):
    """The weights before and after two plain steps on these lists of pair numbers."""
    torch.manual_seed(0)
    translator = new_translator(recipe, tiny_corpus())
    encoders = translator.source_tokenizer.encode_all, translator.target_tokenizer.encode_all
    pairs, model = EncodedPairs(tiny_corpus().train, *encoders), translator.model
    before, backward = weights_of(model), new_backward(recipe, model, world)
    for _ in range(2):
        batches = [pairs.batch(rows) for rows in pieces]
        scores = update(model, torch.optim.SGD(model.parameters(), 0.5), batches, backward, 0)
    assert scores.tokens == (pairs.batch(range(20)).labels != PAD).sum()
    return {name: weight - before[name] for name, weight in weights_of(model).items()}


MODELS = {
    "untied": tiny(dropout=0.0),
    "tied-post-norm": tiny(dropout=0.0, tied=True, pre_norm=False),
    "lstm": tiny(dropout=0.0, architecture="lstm"),
    "lstm-attention": tiny(dropout=0.0, architecture="lstm-attention"),
    "r-drop": tiny(dropout=1e-12, r_drop=1.0),
}
SHARES = {  # each process's batches, of the same 20 pairs
    "unequal-tokens": ([range(1)], [range(1, 20)]),
    "unequal-batches": ([range(3), range(3, 4), range(4, 15)], [range(15, 20)]),
    "one-has-nothing": ([range(20)], []),
}


def descend_in_every_way(folder):
    with join_world(torch.device("cpu")) as world:
        for model, recipe in MODELS.items():
            for share, pieces in SHARES.items():
                moves = descend(recipe, pieces[world.rank], world)
                save_file(moves, folder / f"{model}-{share}-{world.rank}")


@pytest.fixture(scope="module")
def moves(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moves")
    assert together(partial(descend_in_every_way, folder)) == [0, 0]
    return folder


@pytest.mark.parametrize("share", SHARES)
@pytest.mark.parametrize("model", MODELS)
def test_two_processes_make_the_update_of_one_large_batch(model, share, moves):
    first, second = (load_file(moves / f"{model}-{share}-{rank}") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, descend(MODELS[model], [range(20)], World()))
    assert max(move.abs().max() for move in first.values()) > 0.01


def test_accumulating_three_batches_equals_one_three_times_as_large(tmp_path):
    run(tmp_path / "pieces", tiny(**COMPARABLE, epochs=2, batch_pairs=7, accumulate=3))
    run(tmp_path / "whole", tiny(**COMPARABLE, epochs=2, batch_pairs=21))
    assert_close_run(tmp_path / "pieces", tmp_path / "whole")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """A run of two processes, with dropout."""
    out = tmp_path_factory.mktemp("unbroken")
    assert together(partial(run, out)) == [0, 0]
    return out


@pytest.mark.parametrize("rank", [0, 1])
def test_a_signal_to_either_process_stops_both_and_they_resume_exactly(rank, unbroken, tmp_path):
    jobs = [partial(run, tmp_path)] * 2
    jobs[rank] = partial(signalled, signal.SIGTERM, 5, run, tmp_path)
    assert together(*jobs) == [128 + signal.SIGTERM] * 2
    assert len(progress(tmp_path)["losses"]) == 5
    assert together(partial(run, tmp_path, resume=True)) == [0, 0]
    assert_same_run(tmp_path, unbroken)


class WithSpare(Transformer):
    def __init__(self, config):
        super().__init__(config)
        self.spare = torch.nn.Linear(2, 2)


def test_two_processes_train_an_own_model_with_unused_weights(tmp_path):
    recipe = tiny(**COMPARABLE, steps=4, evaluations=1)
    assert together(partial(run, tmp_path / "two", recipe, model=WithSpare)) == [0, 0]
    run(tmp_path / "one", replace(recipe, accumulate=2), model=WithSpare)
    assert_close_run(tmp_path / "two", tmp_path / "one")


def without_feed_forward(out):
    FeedForward.forward = lambda self, x: x
    run(out, tiny(steps=3, evaluations=1))


def test_two_processes_train_a_stock_model_whose_edit_leaves_weights_unused(tmp_path):
    assert together(partial(without_feed_forward, tmp_path)) == [0, 0]
    bias = load_file(tmp_path / "model.safetensors")["encoder.0.feed_forward.expand.bias"]
    assert not bias.any()


def test_two_killed_processes_resume_exactly(unbroken, tmp_path):
    assert 0 not in together(partial(signalled, signal.SIGKILL, 8, run, tmp_path))
    assert len(progress(tmp_path)["losses"]) == 6
    assert together(partial(run, tmp_path, resume=True)) == [0, 0]
    assert_same_run(tmp_path, unbroken)


def test_both_processes_refuse_an_occupied_folder(unbroken):
    before = contents(unbroken)
    assert together(partial(run, unbroken)) == [2, 2]
    assert together(partial(run, unbroken, resume=True)) == [0, 0]
    assert contents(unbroken) == before


def test_two_processes_against_the_clock_stop_together(tmp_path):
    assert together(partial(run, tmp_path, tiny(minutes=0.004, evaluations=1))) == [0, 0]
    assert load_record(tmp_path)["seconds"] >= 0.24


@pytest.mark.slow
def test_torchrun_equals_one_process_and_its_folder_is_a_plain_one(tmp_path):
    """Started by one process, carried on by torchrun until SIGTERM, and then by one again."""
    out, log = tmp_path / "run", tmp_path / "log"
    settings = COMPARABLE | dict(steps=100_000, checkpoint_every=1)
    alone = tiny(**settings, accumulate=2)
    assert finish(start(signalled, signal.SIGKILL, 3, run, out, alone)) == -signal.SIGKILL

    words = [*train_words(tmp_path / "data", out, **settings), "--resume"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    with log.open("w") as errors:
        launcher = subprocess.Popen(
            [*torchrun, "-m", "transformer_scratch.cli", *words],
            env=os.environ | LOOPBACK,
            stderr=errors,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while len(progress(out)["losses"]) < 8:
            assert launcher.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
    finally:
        launcher.terminate()
        launcher.wait(PATIENCE)
    (printed,) = [line for line in log.read_text().splitlines() if line.endswith("--resume")]
    assert shlex.split(printed)[-len(words) :] == words and "nproc-per-node" in printed
    assert type(Translator.load(out).model).__name__ == "Transformer"

    with pytest.raises(InputError, match="accumulate times processes. was 2 and is now 1"):
        run(out, tiny(**settings), resume=True)
    last = len(progress(out)["losses"]) + 2
    for folder in (out, tmp_path / "straight"):
        process = start(signalled, signal.SIGKILL, last + 1, run, folder, alone, resume=True)
        assert finish(process) == -signal.SIGKILL
    assert_close_run(out, tmp_path / "straight")


def test_a_compiled_model_is_saved_as_a_plain_one(unbroken, tmp_path):
    translator = Translator.load(unbroken)
    translator.model = torch.compile(translator.model, backend="eager")
    translator.save(tmp_path)
    assert contents(tmp_path).items() <= contents(unbroken).items()
    assert type(Translator.load(tmp_path).model).__name__ == "Transformer"
