"""Tiny runs in real processes, for test_runs.py and test_parallel.py.

The processes are forked from a server that has imported torch once, so each starts in a moment.
"""

import json
import multiprocessing
import os
import re
import signal
import sys
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from transformer_scratch import cli
from transformer_scratch.corpora import builtin_corpus
from transformer_scratch.runs import experiments
from transformer_scratch.runs.recipes import get_recipe
from transformer_scratch.translator.weights import read_tensors

PATIENCE = 300  # seconds after which a process counts as hung
TINY = {
    **dict(tokenizer="word", vocab_size=400, tied=False, pre_norm=True, hidden=16),
    **dict(width=16, heads=2, feed_forward=16, encoder_layers=1, decoder_layers=1),
    **dict(batch_tokens=120, optimizer="muon", lr=0.02, warmup=2, dropout=0.1, average=0.8),
    **dict(evaluations=3, beam=1, bfloat16=False, checkpoint_every=2),
}
TIMINGS = {"finished", "seconds", "tokens_per_second", "commit"}

_forks = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
_forks.set_forkserver_preload(["pytest", "torch._dynamo", experiments.__name__])


def tiny(**settings):
    """A recipe of 12 steps, unless it is given another length."""
    length = {} if settings.keys() & {"steps", "epochs", "minutes"} else {"steps": 12}
    return get_recipe(**TINY | length | settings)


@cache
def tiny_corpus():
    """Its validation targets are nonsense, so that the best model is seldom the last."""
    corpus = builtin_corpus(train=48, valid=2, test=2)
    counts = Counter(re.findall(r"\w+", " ".join(target for _, target in corpus.train)))
    rare = next(word for word, count in counts.items() if count == 2)
    return replace(corpus, valid=[(source, " ".join([rare] * 30)) for source, _ in corpus.valid])


def run(out, recipe=None, corpus=None, **options):
    recipe, corpus = recipe or tiny(), corpus or tiny_corpus()
    return experiments.run_experiment(recipe, corpus, out, device="cpu", progress=False, **options)


def train_words(folder, out, **settings):
    """The command line of `run(out, tiny(**settings))`, with its corpus written into `folder`."""
    folder.mkdir(exist_ok=True)
    for split in ("train", "valid", "test"):
        for language, lines in zip(("en", "de"), zip(*getattr(tiny_corpus(), split))):
            (folder / f"{split}.{language}").write_text("\n".join(lines) + "\n", encoding="utf-8")
    flags = [word for k, v in (TINY | settings).items() for word in ("--set", f"{k}={v}")]
    flags += ["--recipe", "quick"]
    return ["train", "--data", str(folder), "--out", str(out), "--device", "cpu", *flags]


def command(words, log):
    """The command line, as a whole process, with its standard error in the file `log`."""
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    sys.exit(cli.main(words))


def start(function, *arguments, **options):
    process = _forks.Process(target=function, args=arguments, kwargs=options, daemon=True)
    process.start()
    return process


def finish(process):
    """The exit code, which is minus the signal's number if one ended the process."""
    process.join(PATIENCE)
    if process.is_alive():
        process.kill()
        raise AssertionError("The process hung.")
    return process.exitcode


def before_step(step, action):
    """A stand-in for `experiments.seed_step` that also calls `action` as `step` begins."""
    seed_step = experiments.seed_step

    def stand_in(seed, now, rank=0):
        seed_step(seed, now, rank)
        if now == step:
            action()

    return stand_in


def signalled(number, step, function, *arguments, **options):
    """Call `function`, and send this process a signal as `step` begins."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    experiments.seed_step = before_step(step, lambda: os.kill(os.getpid(), number))
    function(*arguments, **options)


def progress(out):
    """The history in a run's checkpoint."""
    return json.loads(read_tensors(out / "checkpoint.safetensors")[1]["notes"])["progress"]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def timeless(value):
    if isinstance(value, dict):
        return {key: timeless(each) for key, each in value.items() if key not in TIMINGS}
    return [timeless(each) for each in value] if isinstance(value, list) else value


def assert_same_run(one, other):
    """Both folders hold the same weights, optimizer state, translations and scores, exactly."""
    tensors = [read_tensors(out / "checkpoint.safetensors")[0] for out in (one, other)]
    torch.testing.assert_close(*tensors, rtol=0, atol=0)
    first, second = contents(one), contents(other)
    for name in ("model.safetensors", "test.hyp.txt", "config.json"):
        assert first[name] == second[name], name
    records = [timeless(json.loads(each["record.json"])) for each in (first, second)]
    for key in ("curve", "evaluations", "best", "test", "tokens"):
        assert records[0][key] == records[1][key], key
    assert not [name for name in first | second if name.endswith(".partial")]
