"""Our beam search with its speed-ups taken out, so that they can be put back one at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from unittest.mock import patch

import torch
from torch import Tensor

from transformer_scratch import decoding
from transformer_scratch.data import pad
from transformer_scratch.masks import BOS, EOS
from transformer_scratch.translator import Translator, _listed_attention
from transformer_scratch.translator import search as _search
from transformer_scratch.translator.search import evaluating

BEAM = 5
Ids = list[list[int]]


class KeepsFinished:
    """A stepper whose finished sentences stay in the batch until the last one ends."""

    def __init__(self, inner: decoding.Stepper, size: int) -> None:
        self.inner, self.size, self.rows = inner, size, torch.arange(size)

    def filled(self, x: Tensor, filler: int) -> Tensor:
        return x.new_full((self.size, x.size(1)), filler).index_copy_(0, self.rows, x)

    def step(self, tokens: Tensor) -> Tensor:
        return self.inner.step(self.filled(tokens, BOS))[self.rows]

    def follow(self, parents: Tensor) -> None:
        self.inner.follow(self.filled(parents, 0))

    def keep(self, rows: list[int]) -> None:
        self.rows = self.rows[rows]


@dataclass(frozen=True)
class Setup:
    stepper: type = decoding._Naive
    batch_size: int = 1
    by_length: bool = False
    drop_finished: bool = True
    in_place: bool = False
    packed: bool = False


@torch.inference_mode()
def search(translator: Translator, setup: Setup, sources: Ids) -> Ids:
    order = sorted(range(len(sources)), key=lambda n: len(sources[n]) if setup.by_length else n)
    least, outputs = _listed_attention._LEAST_IN_PLACE if setup.in_place else math.inf, {}
    with patch.object(_listed_attention, "_LEAST_IN_PLACE", least), evaluating(translator.model):
        for first in range(0, len(order), setup.batch_size):
            rows = order[first : first + setup.batch_size]
            source = pad([[*sources[n], EOS] for n in rows])
            model = _search._packed(translator.model) if setup.packed else translator.model
            stepper = setup.stepper(model, source)
            stepper = stepper if setup.drop_finished else KeepsFinished(stepper, len(source))
            searches = translator._beam(BEAM).searches(source)
            outputs |= dict(zip(rows, decoding._run_searches(stepper, source, searches)))
    return [outputs[n] for n in range(len(sources))]


CHANGES: dict[str, dict] = {
    "Naive loop, one sentence at a time": {},
    "KV cache": {"stepper": decoding._Cached},
    "Batches of 16 sentences": {"batch_size": 16, "drop_finished": False},
    "Batches by length": {"by_length": True},
    "Dropping finished sentences": {"drop_finished": True},
    "Batches of 64 sentences": {"batch_size": 64},
    "A table of slots": {"stepper": _search._ReusingStepper},
    "Attention that reads in place": {"in_place": True},
    "Packed matrices (oneDNN)": {"packed": True},
}


def rungs(translator: Translator) -> dict[str, Callable[[Ids], Ids]]:
    """Each change by name, with the search that has it and all the earlier ones."""
    setup, searches = Setup(), {}
    for change, options in CHANGES.items():
        setup = replace(setup, **options)
        searches[change] = partial(search, translator, setup)
    return searches | {"Two batches at once": partial(translator.translate_ids, beam=BEAM)}
