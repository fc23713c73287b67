"""Minimum Bayes risk decoding beside searches, with the bundled model on Multi30k."""

import runpy
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from transformer_scratch import Translator
from transformer_scratch.rewards import minimum_bayes_risk

rewards = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("rewards.py"))))
SEEDS = (0,)
Row = Callable[..., dict[str, Any]]


def decoded(
    translate: Callable[[Translator, list[str]], list[str]], splits: Sequence[str] = ("test",)
) -> Row:
    def row(out: Path, seed: int, device: str) -> dict[str, Any]:
        translator, found = Translator.load("bundled", device), {}
        for split in splits:
            pairs = getattr(rewards.corpus(), split)[: 200 if split == "valid" else 500]
            outputs = translate(translator, [source for source, _ in pairs])
            found["best" if split == "valid" else split] = rewards.measure(outputs, pairs)
        return found

    return row


def searched(**how: int) -> Row:
    return decoded(lambda translator, sources: translator.translate(sources, raw=True, **how))


def at_temperature(temperature: float) -> Row:
    def translate(translator: Translator, sources: list[str]) -> list[str]:
        copies = [source for source in sources for _ in range(16)]
        drawn = translator.sample(copies, temperature, top_k=10, seed=0)
        return [minimum_bayes_risk(drawn[n : n + 16]) for n in range(0, len(drawn), 16)]

    return decoded(translate, ["valid"])


ROWS = {
    "Beam of 5": searched(beam=5),
    "Greedy": searched(beam=1),
    **{f"MBR of {count}": searched(mbr=count) for count in (1, 4, 16, 64)},
    **{f"Temperature {t}": at_temperature(t) for t in (0.4, 0.7, 1.0)},
}
