"""Never lose a run: kills, signals, full disks, NaN, and folders that are not ours."""

import errno
import itertools
import json
import math
import os
import random
import shlex
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from processes import (
    PATIENCE,
    assert_same_run,
    before_step,
    command,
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

from transformer_scratch import InputError, cli
from transformer_scratch.cli import commands
from transformer_scratch.masks import BOS, EOS
from transformer_scratch.runs import assembly, experiments
from transformer_scratch.runs.records import load_record
from transformer_scratch.translator import Translator
from transformer_scratch.translator.evaluation import prediction_scores
from transformer_scratch.translator.weights import read_tensors

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    assert finish(start(run, out)) == 0
    return out


@pytest.fixture(scope="module")
def halfway(tmp_path_factory):
    out = tmp_path_factory.mktemp("halfway")
    assert finish(start(signalled, signal.SIGKILL, 8, run, out)) == -signal.SIGKILL
    assert len(progress(out)["losses"]) == 6
    return out


@pytest.fixture
def stopped(halfway, tmp_path):
    """A run that was killed in step 8, with its checkpoint from step 6."""
    return shutil.copytree(halfway, tmp_path / "run")


def test_the_folder_holds_the_best_weights_which_are_not_the_last(tmp_path, monkeypatch):
    validate, bleus = experiments.evaluation.validate, iter([0.1, 0.3, 0.2])
    monkeypatch.setattr(
        experiments.evaluation,
        "validate",
        lambda *a, **k: validate(*a, **k) | {"bleu": next(bleus)},
    )
    record = run(tmp_path)
    assert [each["step"] for each in record["evaluations"]] == [4, 8, 12]
    assert record["best"]["step"] == 8 and record["steps"] > 2 * record["steps_per_epoch"]
    scores = prediction_scores(Translator.load(tmp_path), tiny_corpus().valid)
    assert scores["loss"] == pytest.approx(record["best"]["loss"])
    assert scores["loss"] != pytest.approx(record["evaluations"][-1]["loss"])


def test_another_seed_gives_other_weights(unbroken, tmp_path):
    run(tmp_path, seed=1)
    assert contents(tmp_path)["model.safetensors"] != contents(unbroken)["model.safetensors"]


# Kills


@pytest.mark.parametrize(
    "settings",
    [
        dict(steps=20),
        dict(tokenizer="sentencepiece", tied=True, r_drop=1.0, bfloat16=True),
        dict(epochs=3, tokenizer="bpe", vocab_size=350, optimizer="adam", weight_decay=0.01),
        dict(epochs=4, architecture="lstm-attention", batch_pairs=5, accumulate=3, average=0.0),
        dict(steps=12, schedule="inverse-sqrt", evaluate_epochs=True, inner_dropout=0.1),
    ],
    ids=["muon", "sentencepiece", "bpe-epochs", "lstm", "epoch-evaluations"],
)
def test_killed_after_step_10_and_resumed_equals_straight_through(settings, tmp_path):
    recipe, out = tiny(**settings, checkpoint_every=5), tmp_path / "killed"
    assert finish(start(run, tmp_path / "straight", recipe)) == 0
    assert finish(start(signalled, signal.SIGKILL, 11, run, out, recipe)) == -signal.SIGKILL
    assert len(progress(out)["losses"]) == 10
    assert finish(start(run, out, recipe, resume=True)) == 0
    assert_same_run(out, tmp_path / "straight")


def on_two_threads(function, *args, **options):
    torch.set_num_threads(2)
    function(*args, **options)


def test_resuming_is_bit_for_bit_on_two_threads(tmp_path):
    recipe, out = tiny(width=128, feed_forward=256), tmp_path / "killed"
    assert finish(start(on_two_threads, run, tmp_path / "straight", recipe)) == 0
    killed = start(on_two_threads, signalled, signal.SIGKILL, 8, run, out, recipe)
    assert finish(killed) == -signal.SIGKILL
    assert finish(start(on_two_threads, run, out, recipe, resume=True)) == 0
    assert_same_run(out, tmp_path / "straight")


@pytest.mark.parametrize("bfloat16", [False, True])
def test_resuming_is_bit_for_bit_when_two_workers_train(bfloat16, tmp_path):
    recipe, out = tiny(workers=2, rotary=True, bfloat16=bfloat16), tmp_path / "killed"
    assert finish(start(on_two_threads, run, tmp_path / "straight", recipe)) == 0
    killed = start(on_two_threads, signalled, signal.SIGKILL, 8, run, out, recipe)
    assert finish(killed) == -signal.SIGKILL
    assert finish(start(on_two_threads, run, out, recipe, resume=True)) == 0
    assert_same_run(out, tmp_path / "straight")


def run_until_call(count, out):
    """Resume, and die at call number `count` of any function, Python's or C's."""
    calls = itertools.count()

    def watch(frame, event, argument):
        if event.endswith("call") and next(calls) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    corpus = tiny_corpus()
    sys.setprofile(watch)
    run(out, corpus=corpus, resume=True)
    sys.setprofile(None)
    (out.parent / "calls").write_text(str(next(calls)))


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """How many calls a whole run makes. They are a clock that a busy machine does not disturb."""
    folder = tmp_path_factory.mktemp("calls")
    assert finish(start(run_until_call, -1, folder / "run")) == 0
    return int((folder / "calls").read_text())


@pytest.mark.parametrize("seed", range(5))
def test_killed_at_random_moments_and_resumed_is_bit_for_bit(seed, calls, unbroken, tmp_path):
    rng, out = random.Random(seed), tmp_path / "run"
    first = int(calls * (seed + 0.9 * rng.random()) / 5)  # each seed has its fifth of the run
    assert finish(start(run_until_call, first, out)) == -signal.SIGKILL
    assert finish(start(run_until_call, rng.randrange(calls - first), out)) in (0, -signal.SIGKILL)
    assert finish(start(run, out, resume=True)) == 0
    assert_same_run(out, unbroken)


def run_until_save(name, count, share, out):
    """Resume, and die in save `count` of the file `name`, with `share` of it written."""
    rename, seen = os.replace, itertools.count(1)

    def dying(partial, path):
        last = path.name == name and next(seen) == count
        if last and share < 1:
            os.truncate(partial, int(share * partial.stat().st_size))
        else:
            rename(partial, path)
        if last:
            os.kill(os.getpid(), signal.SIGKILL)

    os.replace = dying
    run(out, resume=True)


@pytest.mark.parametrize(
    "kills",
    [
        [("run.json", 1), ("target.json", 1), ("config.json", 1), ("checkpoint.safetensors", 1)],
        [("model.safetensors", 2), ("checkpoint.safetensors", 2), ("run.json", 1)],
        [("checkpoint.safetensors", 6), ("test.hyp.txt", 1), ("record.json", 1)],
    ],
    ids=["before-any-checkpoint", "in-the-middle", "in-the-last-save-and-the-test"],
)
@pytest.mark.parametrize("whole", [False, True], ids=["half-written", "just-renamed"])
def test_killed_during_saves_and_resumed_is_bit_for_bit(kills, whole, unbroken, tmp_path):
    rng = random.Random(0)
    for name, count in kills:
        share = 1 if whole else rng.random()
        assert finish(start(run_until_save, name, count, share, tmp_path)) == -signal.SIGKILL
        assert (tmp_path / f"{name}.partial").exists() != whole
        if (tmp_path / "checkpoint.safetensors").exists():
            assert progress(tmp_path)["losses"] and Translator.load(tmp_path).tgt == "de"
    assert finish(start(run, tmp_path, resume=True)) == 0
    assert_same_run(tmp_path, unbroken)


# Signals


def command_without_summary(words, log):
    commands._sum_up = lambda *_: None  # its figures take longer than the run
    command(words, log)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_prints_the_command_that_resumes(number, unbroken, tmp_path):
    out, log = tmp_path / "it's $HOME", tmp_path / "log"
    words = [*train_words(tmp_path / "data", out, checkpoint_every=0), "--steps", "12"]
    assert finish(start(signalled, number, 5, command, words, log)) == 128 + number
    assert len(progress(out)["losses"]) == 5 and "Traceback" not in log.read_text()
    printed = shlex.split(log.read_text().splitlines()[-1])
    assert printed == [sys.executable, "-m", "transformer_scratch.cli", *words, "--resume"]
    assert finish(start(command_without_summary, printed[3:], log)) == 0
    assert "Resuming after step 5" in log.read_text()
    assert_same_run(out, unbroken)


def command_terminated_in_the_test(words, log):
    experiments.evaluation.evaluate = lambda *_, **__: (
        os.kill(os.getpid(), signal.SIGTERM) or time.sleep(60)
    )
    command(words, log)


def test_sigterm_during_the_final_test_loses_no_step(unbroken, tmp_path):
    out, log = tmp_path / "run", tmp_path / "log"
    words = [*train_words(tmp_path / "data", out, checkpoint_every=0), "--steps", "12"]
    assert finish(start(command_terminated_in_the_test, words, log)) == 128 + signal.SIGTERM
    assert log.read_text().rstrip().endswith("--resume") and len(progress(out)["losses"]) == 12
    with pytest.raises(InputError, match="has not finished"):
        load_record(out)
    assert finish(start(run, out, resume=True)) == 0
    assert_same_run(out, unbroken)


def test_a_run_gives_the_signal_handlers_back_and_works_in_a_thread(tmp_path):
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    run(tmp_path / "main", tiny(steps=1))
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before
    thread = threading.Thread(target=run, args=(tmp_path / "thread", tiny(steps=1)))
    thread.start()
    thread.join()
    assert_same_run(tmp_path / "main", tmp_path / "thread")


# The clock


@pytest.fixture
def clock(monkeypatch):
    """A clock on which every step takes ten seconds. It sends Ctrl-C in step `clock.stop`."""
    clock, seed_step = SimpleNamespace(now=0.0, stop=None), experiments.seed_step

    def tick(seed, step, rank=0):
        seed_step(seed, step, rank)
        clock.now += 10
        if step == clock.stop:
            signal.raise_signal(signal.SIGINT)

    clock.perf_counter = clock.monotonic = lambda: clock.now
    monkeypatch.setattr(experiments, "time", clock)
    monkeypatch.setattr(experiments, "seed_step", tick)
    return clock


def test_a_run_in_minutes_resumes_with_the_time_it_had_left(clock, tmp_path):
    recipe, clock.stop = tiny(minutes=2), 5
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "stopped", recipe)
    assert progress(tmp_path / "stopped")["seconds"] == 50
    clock.now, clock.stop = clock.now + 86_400, None
    record = run(tmp_path / "stopped", recipe, resume=True)
    assert (record["steps"], record["seconds"]) == (12, 120)
    run(tmp_path / "straight", recipe)
    assert_same_run(tmp_path / "stopped", tmp_path / "straight")


@pytest.mark.parametrize("every, steps", [(0, [7, 14, 16]), (5, [5, 10, 15, 16])])
def test_checkpoints_come_each_minute_unless_a_period_is_set(
    every, steps, clock, monkeypatch, tmp_path
):
    saved = []
    monkeypatch.setattr(
        experiments, "save_checkpoint", lambda *a: saved.append(len(a[3]["losses"]))
    )
    run(tmp_path, tiny(steps=16, checkpoint_every=every, evaluations=1))
    assert saved == steps


# Refusals


@pytest.mark.parametrize(
    "change, named",
    [
        (dict(recipe=tiny(lr=0.03)), "lr was 0.02 and is now 0.03"),
        (dict(recipe=tiny(steps=13, dropout=0.2)), "dropout was 0.1 .*; steps was 12"),
        (dict(recipe=tiny(epochs=2)), "epochs was 0 and is now 2"),
        (dict(recipe=tiny(accumulate=2)), "accumulate"),
        (dict(recipe=replace(tiny(), name="base")), "recipe was 'quick' and is now 'base'"),
        (dict(seed=1), "seed was 0 and is now 1"),
        (dict(corpus=replace(tiny_corpus(), tgt="nl")), "tgt was 'de' and is now 'nl'"),
        (dict(corpus=replace(tiny_corpus(), train=tiny_corpus().train[::-1])), "train data"),
        (dict(corpus=replace(tiny_corpus(), valid=tiny_corpus().test)), "valid data"),
        (dict(corpus=replace(tiny_corpus(), test=tiny_corpus().test[:1])), "test data was '2"),
    ],
)
def test_resuming_with_a_difference_is_refused_by_name(change, named, stopped):
    before = contents(stopped)
    with pytest.raises(InputError, match=named):
        run(stopped, resume=True, **change)
    assert contents(stopped) == before


def test_the_folder_the_datas_name_and_the_period_may_change(stopped, unbroken, tmp_path):
    moved, renamed = stopped.rename(tmp_path / "moved"), replace(tiny_corpus(), name="renamed")
    assert finish(start(run, moved, tiny(checkpoint_every=5), renamed, resume=True)) == 0
    assert_same_run(moved, unbroken)


def test_a_folder_that_holds_a_run_is_refused_and_untouched(stopped, tmp_path, capsys):
    before = contents(stopped)
    with pytest.raises(InputError, match="already holds a run.*resume=True"):
        run(stopped)
    assert cli.main([*train_words(tmp_path / "data", stopped), "--steps", "12"]) == 2
    assert "already holds a run" in capsys.readouterr().err
    assert contents(stopped) == before


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("name", ["thesis.tex", "config.json", "run.json", "record.json"])
def test_a_folder_with_someone_elses_file_is_refused_and_untouched(name, resume, tmp_path):
    (tmp_path / name).write_bytes(b"{}")
    with pytest.raises(InputError, match="not empty|already holds|did not write it"):
        run(tmp_path, resume=resume)
    assert contents(tmp_path) == {name: b"{}"}


@pytest.mark.parametrize("out", ["file", "file/run"])
def test_a_file_in_the_folders_place_is_refused(out, tmp_path):
    (tmp_path / "file").write_bytes(b"mine")
    with pytest.raises(InputError, match="Choose another out="):
        run(tmp_path / out)
    assert contents(tmp_path) == {"file": b"mine"}


def test_a_run_that_cannot_start_leaves_no_folder(tmp_path):
    with pytest.raises(InputError, match="max_length=1"):
        run(tmp_path / "run", tiny(max_length=1))
    assert not (tmp_path / "run").exists()


def test_resuming_a_finished_run_changes_nothing_even_without_its_checkpoint(unbroken, tmp_path):
    out = shutil.copytree(unbroken, tmp_path / "run")
    (out / "checkpoint.safetensors").unlink()
    before = contents(out)
    assert run(out, resume=True) == load_record(unbroken)
    assert contents(out) == before


def run_and_linger(out, flag):
    experiments.seed_step = before_step(5, lambda: flag.touch() or time.sleep(PATIENCE))
    run(out)


def test_a_second_process_is_refused_until_the_first_is_dead(unbroken, tmp_path):
    out, flag = tmp_path / "run", tmp_path / "flag"
    first = start(run_and_linger, out, flag)
    try:
        while not flag.exists() and first.is_alive():
            time.sleep(0.05)
        before = contents(out)
        with pytest.raises(InputError, match="Another process is training in"):
            run(out, resume=True)
        assert contents(out) == before
    finally:
        first.kill()
    assert finish(first) == -signal.SIGKILL
    assert finish(start(run, out, resume=True)) == 0
    assert_same_run(out, unbroken)


# Damage


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.9999])
@pytest.mark.parametrize("name", ["checkpoint.safetensors", "run.json", "config.json"])
def test_a_truncated_file_is_named_and_nothing_is_overwritten(name, share, stopped):
    os.truncate(stopped / name, int(share * ((stopped / name).stat().st_size - 2)))
    before = contents(stopped)
    with pytest.raises(InputError, match=f"{name} is .*cut short"):
        run(stopped, resume=True)
    assert contents(stopped) == before


def flip_a_bit(file, place):
    content = bytearray(file.read_bytes())
    content[place] ^= 1
    file.write_bytes(content)


DAMAGE = {
    "missing": os.unlink,
    "cut short": lambda file: os.truncate(file, 300),
    "changed": lambda file: flip_a_bit(file, -100),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_model_file_does_not_block_resuming(damage, stopped, unbroken, capsys):
    DAMAGE[damage](stopped / "model.safetensors")
    run(stopped, resume=True)
    assert "restored" in capsys.readouterr().err
    assert_same_run(stopped, unbroken)


def test_a_finished_runs_model_file_is_restored_only_if_it_does_not_open(unbroken, tmp_path):
    out = shutil.copytree(unbroken, tmp_path / "run")
    DAMAGE["cut short"](out / "model.safetensors")
    run(out, resume=True)
    assert contents(out) == contents(unbroken)
    DAMAGE["changed"](out / "model.safetensors")  # which may be its owner's own work
    before = contents(out)
    run(out, resume=True)
    assert contents(out) == before


def test_one_changed_bit_anywhere_in_a_checkpoint_is_noticed(stopped):
    file = stopped / "checkpoint.safetensors"
    whole = file.read_bytes()
    in_the_history = whole.index(b".", whole.index(b"losses")) + 1
    for place in (in_the_history, *range(len(whole) // 3, len(whole), len(whole) // 10), -1):
        flip_a_bit(file, place)
        before = contents(stopped)
        with pytest.raises(InputError, match="damaged: its checksum.*move checkpoint"):
            run(stopped, resume=True)
        assert contents(stopped) == before
        file.write_bytes(whole)


def test_without_its_damaged_checkpoint_a_run_starts_afresh(stopped, unbroken):
    shutil.copy(stopped / "model.safetensors", stopped / "checkpoint.safetensors")
    with pytest.raises(InputError, match="afresh, move checkpoint.safetensors away"):
        run(stopped, resume=True)
    (stopped / "checkpoint.safetensors").unlink()
    assert finish(start(run, stopped, resume=True)) == 0
    assert_same_run(stopped, unbroken)


def command_with_little_room(room, words, log):
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    command(words, log)


def test_a_write_that_runs_out_of_room_keeps_the_previous_checkpoint(stopped, unbroken, tmp_path):
    before, log = contents(stopped), tmp_path / "log"
    words = [*train_words(tmp_path / "data", stopped), "--steps", "12", "--resume"]
    room = len(before["checkpoint.safetensors"]) // 2
    assert finish(start(command_with_little_room, room, words, log)) == 2
    assert "Cannot write" in log.read_text() and "Traceback" not in log.read_text()
    assert contents(stopped).keys() == {*before, "data.json"}
    assert contents(stopped)["checkpoint.safetensors"] == before["checkpoint.safetensors"]
    assert finish(start(run, stopped, resume=True)) == 0
    assert_same_run(stopped, unbroken)


@pytest.mark.parametrize("writes", range(8))
def test_a_full_disk_at_each_file_of_a_save_loses_nothing(writes, stopped, monkeypatch):
    before, seen = contents(stopped), itertools.count()

    def fsync(handle):
        if next(seen) >= writes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match="No space left"):
        run(stopped, resume=True)
    after = contents(stopped)
    assert Translator.load(stopped).tgt == "de"  # whole, though it may be newer than the checkpoint
    assert after | {"model.safetensors": b""} == before | {"model.safetensors": b""}


def test_a_full_temporary_folder_is_a_message_too(stopped, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("tempfile.mkdtemp", full)
    with pytest.raises(InputError, match="No space left.*checkpoint is kept"):
        run(stopped, resume=True)


@pytest.mark.parametrize("step", [7, 8, 10], ids=["plain", "validated", "saved"])
@pytest.mark.parametrize("value", [math.nan, 1e30])
def test_ruined_weights_stop_the_run_and_never_reach_a_checkpoint(
    step, value, stopped, monkeypatch
):
    train = experiments.train

    def ruinous(model, *arguments, **options):
        for now, scores in enumerate(train(model, *arguments, **options), options["first_step"]):
            if now == step:  # as a far too long step does: its own loss was still fine
                for weight in model.parameters():
                    weight.data *= value
            yield scores

    monkeypatch.setattr(experiments, "train", ruinous)
    with pytest.raises(InputError, match=f"step {step}: .*NaN.*last good checkpoint is kept"):
        run(stopped, resume=True)
    assert len(progress(stopped)["losses"]) == (step - 1) // 2 * 2
    tensors, _ = read_tensors(stopped / "checkpoint.safetensors")
    assert all(tensor.abs().max() < 100 for tensor in tensors.values())
    assert math.isfinite(prediction_scores(Translator.load(stopped), tiny_corpus().test)["loss"])


def test_a_huge_rate_exits_with_a_message(tmp_path, capsys):
    words = train_words(tmp_path / "data", tmp_path / "run", lr=1e30, checkpoint_every=1)
    assert cli.main([*words, "--steps", "12"]) == 2
    assert "NaN or infinite. Lower the rate" in capsys.readouterr().err
    assert not (tmp_path / "run" / "model.safetensors").exists()


@pytest.mark.parametrize("name", ["lr", "adam_lr_factor", "eps", "weight_decay", "r_drop"])
def test_no_huge_number_gives_a_traceback(name, tmp_path):
    for number, value in enumerate([1e300, 1e39, 1e30]):
        with suppress(InputError):  # any other error fails the test
            run(tmp_path / str(number), tiny(**{"lr": 1e10, name: value}, steps=2))
    with pytest.raises(InputError, match=f"{name} must be at most"):
        tiny(**{name: 1e300})


def test_a_model_too_large_for_the_memory_is_refused_before_it_is_built(tmp_path, monkeypatch):
    new_model = assembly.new_model

    def only_its_shapes(*arguments):
        assert torch.empty(0).is_meta, "It was about to be built."
        return new_model(*arguments)

    monkeypatch.setattr(assembly, "new_model", only_its_shapes)
    with pytest.raises(InputError, match="parameters needs at least [0-9,.]+ GB"):
        run(tmp_path / "run", tiny(width=65536, feed_forward=65536, encoder_layers=40))
    assert not (tmp_path / "run").exists()


# The record


def test_perplexity_is_unsmoothed_and_weighs_tokens_not_batches(unbroken):
    translator, pairs = Translator.load(unbroken), tiny_corpus().train + [("the " * 900, "die")] * 3
    total = count = 0
    for source, target in pairs:
        ids = [BOS, *translator.target_tokenizer.encode(target), EOS]
        source_ids = torch.tensor([[*translator.source_tokenizer.encode(source), EOS]])
        logits = translator.model(source_ids, torch.tensor([ids[:-1]]))[0]
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor(ids[1:]), reduction="sum")
        total, count = total + loss.item(), count + len(ids) - 1
    scores = prediction_scores(translator, pairs)
    assert scores["perplexity"] == pytest.approx(math.exp(total / count), rel=1e-4)
    assert scores["smoothed_perplexity"] != pytest.approx(scores["perplexity"], rel=1e-2)


def test_fine_tuning_resumes_exactly_and_records_no_path(unbroken, tmp_path):
    recipe = tiny(init=unbroken, data=str(tmp_path / "texts"), steps=4, evaluations=1)
    assert finish(start(signalled, signal.SIGKILL, 3, run, tmp_path / "a", recipe)) < 0
    assert finish(start(run, tmp_path / "a", recipe, resume=True)) == 0
    assert finish(start(run, tmp_path / "b", recipe)) == 0
    assert_same_run(tmp_path / "a", tmp_path / "b")
    record = load_record(tmp_path / "a")
    assert (record["recipe"]["init"], record["recipe"]["data"]) == (unbroken.name, "texts")
    assert str(tmp_path.parent) not in json.dumps(record)
    assert record["before"]["bleu"] == load_record(unbroken)["test"]["bleu"]
    before = json.loads((tmp_path / "a" / "before.json").read_bytes())["translations"]
    assert before == (unbroken / "test.hyp.txt").read_text("utf-8").splitlines()
