"""Beam search from the chapter's loop to `Translator`, one change at a time."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

from transformer_scratch.translator import Translator, search

BEAM = 5
Ids = list[list[int]]

# Each change, with what takes it out of the batched search again.
CHANGES: dict[str, dict] = {
    "KV cache": {},
    "Batches by length": {"_CPU_TOKENS": 0},
    "Top-k by blocks": {"_highest": lambda rows, k: rows.topk(min(k, rows.size(1))).indices},
    "Fused layer norm": {"_fused": lambda model: model},
    "Two batches at once": {"_LEAST_FOR_TWO": 10**9},
}


def without(translator: Translator, changes: list[dict], sources: Ids) -> Ids:
    with ExitStack() as stack:
        for change in filter(None, changes):
            stack.enter_context(patch.multiple(search, **change))
        return translator.translate_ids(sources, BEAM)


def rungs(translator: Translator) -> dict[str, Callable[[Ids], Ids]]:
    """Each change by name, with the search that has it and all the earlier ones."""
    taught = partial(translator.translate_ids, beam=BEAM, cache=False)
    later = list(CHANGES.values())
    return {"The chapter's search": taught} | {
        name: partial(without, translator, later[n:]) for n, name in enumerate(CHANGES, 1)
    }
