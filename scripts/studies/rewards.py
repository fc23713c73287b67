"""Four ways to go on training the bundled model on Multi30k, each for a minute or less.

A row's first run tries each of its learning rates. The best by validation chrF serves every seed.
"""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from study import scored

from transformer_scratch import Translator, train_translator
from transformer_scratch.corpora import load_corpus
from transformer_scratch.data import Corpus, Pair
from transformer_scratch.metrics import chrf
from transformer_scratch.rewards import RewardLoss, dpo, grpo, reinforce
from transformer_scratch.runs.acceleration import in_bfloat16

SETTINGS = dict(steps=60, warmup=5, evaluations=0, keep_last=True, beam=1)
SUPERVISED_STEPS = 2.5  # of 32 pairs take as long as one step of 12 sources with 4 samples each
Facts = dict[str, Any]


@cache
def corpus() -> Corpus:
    """Training on the short captions only, which are cheaper to sample."""
    whole = load_corpus("multi30k")
    train = [pair for pair in whole.train if len(pair[0].split()) <= 10]
    return replace(whole, train=train, valid=whole.valid[:400])


def measure(outputs: list[str], pairs: list[Pair]) -> Facts:
    """BLEU, the mean chrF of a sentence with its resamples, and the length."""
    references = [target for _, target in pairs]
    each = np.array([chrf([output], [[right]]) for output, right in zip(outputs, references)])
    rows = np.random.default_rng(0).integers(len(each), size=(200, len(each)))
    length = len(" ".join(outputs).split()) / len(" ".join(references).split())
    return scored(outputs, references) | {
        "chrf": each.mean(),
        "chrf_resamples": each[rows].mean(1).round(4).tolist(),
        "length": length,
    }


def greedily(translator: Translator, pairs: list[Pair]) -> Facts:
    return measure(translator.translate([source for source, _ in pairs], 1, raw=True), pairs)


def tuned(
    start: Translator, objective: Callable | None, options: Facts, **settings: Any
) -> tuple[Translator, Facts]:
    """The trained translator, and some facts of its run. With no `objective`, it is supervised."""
    if objective:
        loss = RewardLoss(objective, start.model, start.target_tokenizer, group=4, **options)
        settings |= dict(loss=in_bfloat16(loss), batch_pairs=12, dropout=0.0)
    else:
        settings |= dict(steps=round(SUPERVISED_STEPS * settings["steps"]), batch_pairs=32)
    data = replace(corpus(), valid=corpus().valid[:2], test=corpus().test[:2])  # `measure` scores
    began = time.process_time()
    translator = train_translator(data, init=start, progress=False, **settings)
    facts = {key: settings[key] for key in ("steps", "lr")}
    return translator, facts | {"cpu_seconds": time.process_time() - began}


def method(objective: Callable | None, rates: Sequence[float], **options: Any) -> Callable:
    def row(out: Path, device: str, **settings: Any) -> Facts:
        start, runs = Translator.load("bundled", device), {}
        file = out.with_name(out.name.rpartition("-")[0] + "-rates.json")
        tried = dict(json.loads(file.read_text("utf-8"))) if file.exists() else {}
        for lr in [max(tried, key=tried.get)] if tried else rates:
            translator, facts = tuned(start, objective, options, lr=lr, device=device, **settings)
            runs[lr] = translator, facts | {"best": greedily(translator, corpus().valid)}
        tried = tried or {lr: facts["best"]["chrf"] for lr, (_, facts) in runs.items()}
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps([*tried.items()]), "utf-8")
        translator, facts = runs[max(tried, key=tried.get)]
        return facts | {"test": greedily(translator, corpus().test), "rates": [*tried.items()]}

    return row


def untouched(out: Path, seed: int, device: str, **settings: Any) -> Facts:
    return scores_at_start(device)


@cache
def scores_at_start(device: str) -> Facts:
    start = Translator.load("bundled", device)
    return {"best": greedily(start, corpus().valid), "test": greedily(start, corpus().test)}


ROWS = {
    "The bundled model": untouched,
    "REINFORCE": method(reinforce, (1e-4, 3e-4)),
    "GRPO": method(grpo, (1e-4, 3e-4)),
    "DPO": method(dpo, (3e-5, 1e-4), on_policy=False),
    "Supervised": method(None, (3e-4, 1e-3)),
}
