"""An imported t5-small: its speed and output beside Transformers, its BLEU, and a fine-tuning."""

import csv
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from common import Tables
from decoding import race
from elsewhere import bleu_row, news_pairs
from sides import Side

from transformer_scratch import train_translator
from transformer_scratch.corpora import load_corpus
from transformer_scratch.runs.records import load_record
from transformer_scratch.translator import Translator
from transformer_scratch.translator.devices import tune_process
from transformer_scratch.translator.exports import export_model
from transformer_scratch.translator.imports import ABOUT, download, import_model

NAME = "google-t5/t5-small"
TUNING = dict(optimizer="adamw", lr=1e-3, smoothing=0.0, batch_tokens=500, evaluations=1)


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


def tune(data: str | Path, pairs: int = 1000, held_out: int = 200) -> Tables:
    """One epoch with the manual's settings, on a CSV of a corpus's first training pairs."""
    tune_process(torch.device("cpu"))
    corpus = load_corpus(data, "en", "de")
    with tempfile.TemporaryDirectory() as scratch:
        with open(table := f"{scratch}/pairs.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("en", "de"), *corpus.train[: pairs + 2 * held_out]])
        init, out = import_model(NAME, f"{scratch}/t5").folder, Path(scratch, "tuned")
        train_translator(table, init=init, epochs=1, held_out=held_out, out=out, **TUNING)
        record = load_record(out)
    test, before = record["test"], record["before"]
    rows = [
        {"name": name, "values": [100 * scores["bleu"]], "pairs": test["pairs"]}
        | {key: scores[key] for key in ("bleu", "bleu_interval")}
        for name, scores in {"t5-small": before, "After fine-tuning": test}.items()
    ]
    about = (
        f"One epoch on {record['pairs']:,} pairs of {corpus.name}: {record['steps']} steps. "
        f"Beam {test['beam']}, on held-out pairs. "
        f"The paired test gives p = {before['p_value']:.3f}."
    )
    return {"tuning": {"unit": "BLEU", "about": about, "rows": rows}}
