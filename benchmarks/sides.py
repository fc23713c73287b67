"""The translators that are timed: ours and its peers, each in a process of its own.

PyTorch is imported only where it is used. It would share its thread pool with CTranslate2, and
count towards that side's memory.
"""

import os
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from common import new_process, peak_mb


@dataclass(frozen=True)
class Side:
    """What to load. For CTranslate2 the folder is an export, and `workers` share the threads."""

    engine: str  # ours, release, marian, t5 or ctranslate2
    folder: str
    threads: int
    device: str = "cpu"
    length_penalty: float = 1.0
    workers: int = 1
    compute_type: str = "float32"
    checkout: str = ""  # of a release: a folder that is named after its commit

    @property
    def name(self) -> str:
        if self.engine in ("marian", "t5"):
            return f"Transformers {version('transformers')}"
        if self.engine == "ctranslate2":
            workers = f", {self.workers} workers" * (self.workers > 1)
            return f"CTranslate2 {version('ctranslate2')}{workers}"
        return f"Release {os.path.basename(self.checkout)}" if self.checkout else self.engine


class CTranslate2:
    """An exported model, with the same rules for the search as ours."""

    def __init__(self, side: Side) -> None:
        import ctranslate2
        from sentencepiece import SentencePieceProcessor

        self.engine = ctranslate2.Translator(
            side.folder,
            side.device,
            compute_type=side.compute_type,
            inter_threads=side.workers,
            intra_threads=side.threads // side.workers,
        )
        self.source, self.target = (
            SentencePieceProcessor(os.path.join(side.folder, f"{name}.spm"))
            for name in ("source", "target")
        )
        self.length_penalty = side.length_penalty

    def translate(self, sentences: list[str], beam: int, batch_size: int) -> tuple[list[str], int]:
        sources = [self.source.encode(text, out_type=str) for text in sentences]
        order = sorted(range(len(sources)), key=lambda n: -len(sources[n]))
        limits, promised = [2 * (len(pieces) + 1) + 10 for pieces in sources], {}
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            results = self.engine.translate_batch(
                [sources[n] for n in rows],
                beam_size=beam,
                length_penalty=self.length_penalty,
                max_decoding_length=limits[rows[0]],
                asynchronous=True,  # so that every worker has a batch
            )
            promised |= dict(zip(rows, results))
        outputs = [promised[n].result().hypotheses[0][:limit] for n, limit in enumerate(limits)]
        return list(map(self.target.decode, outputs)), sum(len(pieces) + 1 for pieces in outputs)


class InPyTorch:
    """Our Translator, an earlier release's, or its Marian twin."""

    def __init__(self, side: Side) -> None:
        sys.path[:0] = [side.checkout] if side.checkout else []
        import torch

        from transformer_scratch.translator import Translator

        assert sys.modules[Translator.__module__].__file__.startswith(side.checkout)
        torch.set_num_threads(side.threads)
        self.engine: Any = Translator.load(side.folder, side.device)
        tokenizer = self.engine.target_tokenizer
        if side.engine == "marian":
            from peers import Marian

            self.engine = Marian(self.engine)
        # Count tokens as they become text, so that the timed call is the one that users make.
        self.tokens, decode = 0, tokenizer.decode

        def counted(ids: Sequence[int]) -> str:
            self.tokens += len(ids) + 1
            return decode(ids)

        tokenizer.decode = counted

    def translate(self, sentences: list[str], beam: int, batch_size: int) -> tuple[list[str], int]:
        self.tokens, self.engine.batch_size = 0, batch_size  # only Marian reads it
        return self.engine.translate(sentences, beam, raw=True), self.tokens


class PublishedT5:
    """A T5 checkpoint in Transformers, English to German, with our limit on the output's length."""

    def __init__(self, side: Side) -> None:
        import torch
        from transformers import AutoTokenizer, T5ForConditionalGeneration

        torch.set_num_threads(side.threads)
        self.model = T5ForConditionalGeneration.from_pretrained(side.folder)
        self.tokenizer = AutoTokenizer.from_pretrained(side.folder)
        self.prefix = self.model.config.task_specific_params["translation_en_to_de"]["prefix"]

    def translate(self, sentences: list[str], beam: int, batch_size: int) -> tuple[list[str], int]:
        sources = self.tokenizer([self.prefix + text for text in sentences]).input_ids
        order = sorted(range(len(sources)), key=lambda n: -len(sources[n]))
        limits, found, end = [2 * len(ids) + 10 for ids in sources], {}, self.tokenizer.eos_token_id
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            batch = self.tokenizer.pad(
                {"input_ids": [sources[n] for n in rows]}, return_tensors="pt"
            )
            written = self.model.generate(**batch, num_beams=beam, max_new_tokens=limits[rows[0]])
            for n, ids in zip(rows, written[:, 1:].tolist()):
                found[n] = ids[: min([*ids, end].index(end), limits[n])]
        outputs = [found[n] for n in range(len(sources))]
        texts = self.tokenizer.batch_decode(outputs, skip_special_tokens=True)
        return texts, sum(len(ids) + 1 for ids in outputs)


_loaded: Any = None  # the translator that lives in this worker process


def _load(side: Side) -> None:
    global _loaded
    _loaded = {"ctranslate2": CTranslate2, "t5": PublishedT5}.get(side.engine, InPyTorch)(side)


def start(side: Side) -> ProcessPoolExecutor:
    """A fresh process that holds this side's translator, ready for `timed`."""
    process = new_process()
    process.submit(_load, side).result()
    return process


def timed(calls: Sequence[Sequence[str]], beam: int, batch_size: int) -> dict[str, Any]:
    """Translate each list of sentences in one call. Tokens include one end token a sentence."""
    started = time.perf_counter()
    results = [_loaded.translate(list(sentences), beam, batch_size) for sentences in calls]
    return {
        "seconds": time.perf_counter() - started,
        "texts": [text for texts, _ in results for text in texts],
        "tokens": sum(tokens for _, tokens in results),
        "peak_mb": peak_mb(),
    }


def fastest_batch_size(side: Side, sentences: Sequence[str], beam: int, tries: int = 2) -> int:
    """Try ever larger batches, `tries` times each, until one is clearly slower than the best.

    The process is then thrown away, with its peak memory. Ours chooses its own batches.
    """
    if side.engine in ("ours", "release"):
        return 1
    sizes = (64, 256, 1024) if side.device == "cuda" else (16, 32, 64, 128, 256)
    seconds: dict[int, float] = {}
    with start(side) as process:
        for size in sizes:
            runs = [process.submit(timed, [sentences], beam, size).result() for _ in range(tries)]
            seconds[size] = min(run["seconds"] for run in runs)
            if seconds[size] > 1.1 * min(seconds.values()):
                break
    return min(seconds, key=seconds.__getitem__)
