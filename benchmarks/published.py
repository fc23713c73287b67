"""An imported t5-small: its speed and output beside Transformers, and its BLEU."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from common import Tables
from decoding import race
from sides import Side

from transformer_scratch.corpora.files import read_lines
from transformer_scratch.data import Pair
from transformer_scratch.significance import bleu_interval
from transformer_scratch.translator import Translator
from transformer_scratch.translator.exports import export_model
from transformer_scratch.translator.imports import ABOUT, download, import_model

NAME = "google-t5/t5-small"


def news_pairs(wmt22: Path) -> list[Pair]:
    """Every tenth line of the source, with reference A."""
    return list(zip(read_lines(wmt22 / "src.en"), read_lines(wmt22 / "ref.A.de")))[::10]


def bleu_row(name: str, translator: Translator, test: list[Pair]) -> dict[str, Any]:
    """Raw greedy output, against one reference."""
    outputs = translator.translate([source for source, _ in test], beam=1, raw=True)
    bleu = bleu_interval(outputs, [[target] for _, target in test])
    return {
        "name": name,
        "values": [100 * bleu.score],
        "pairs": len(test),
        "bleu": bleu.score,
        "bleu_interval": [bleu.low, bleu.high],
    }


def measure(wmt22: Path, repeats: int = 3, lines: int | None = None) -> Tables:
    """Greedy search on news, from text to text."""
    news = news_pairs(wmt22)[:lines]
    about = f"every tenth line of WMT22's English source ({len(news)} lines)"
    with tempfile.TemporaryDirectory() as scratch:
        t5 = import_model(NAME, f"{scratch}/t5", src="en", tgt="de")
        ours = Side("ours", str(t5.folder), torch.get_num_threads())
        peer = replace(ours, engine="t5", folder=str(download(NAME, ABOUT)))
        (speed,) = race(
            {"ours": ours, "t5": peer}, [[s for s, _ in news]], 1, repeats, tries=1
        ).values()
        export_model(t5, "int8", f"{scratch}/int8")
        models = {
            "The bundled model": Translator.load(),
            "t5-small": t5,
            "t5-small, exported as int8": Translator.load(f"{scratch}/int8"),
        }
        rows = [
            bleu_row(name, model, news)
            | {"bytes": sum(file.stat().st_size for file in model.folder.iterdir())}
            for name, model in models.items()
        ]
    return {
        "greedy_t5": speed | {"about": f"t5-small on WMT22; {speed['identical']:.1%} alike."},
        "news": {"unit": "BLEU", "about": f"Greedy search on {about}, reference A.", "rows": rows},
    }
