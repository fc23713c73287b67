"""Time decoding beside its peers: `python benchmarks/decoding.py MODEL DATA`.

Every side has the same float32 weights, sentences and threads, goes from text to text, and runs in
a process of its own, so that its peak memory is its own. The sides take turns.
"""

import argparse
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from common import ROOT, Tables, show, store
from sides import Side, fastest_batch_size, start, timed

PEERS = ("ctranslate2", "marian")
SINGLES = 16  # how many sentences are translated one to a call
UNIT = "target tokens/s"


def read_sentences(data: str | Path, translator: Any, count: int) -> list[str]:
    """A seeded sample of the test split's sources."""
    from transformer_scratch.corpora import load_corpus

    sources = [source for source, _ in load_corpus(data, translator.src, translator.tgt).test]
    return random.Random(0).sample(sources, min(count, len(sources)))


def describe(model: str | Path, data: str | Path) -> str:
    return f"The {Path(model).name} model on test sentences of {Path(data).name}"


def line_up(ours: Side, translator: Any, peers: Sequence[str], scratch: str) -> dict[str, Side]:
    """The sides by key. CTranslate2 runs with one worker, its default, and with one a thread."""
    sides = {"ours": ours}
    if "ctranslate2" in peers:
        from transformer_scratch.translator.exports import export_ctranslate2

        sides["ctranslate2"] = engine = replace(ours, engine="ctranslate2", folder=scratch + "/out")
        export_ctranslate2(translator, engine.folder)
        if ours.threads > 1 and ours.device == "cpu":
            sides["ctranslate2_workers"] = replace(engine, workers=ours.threads)
    for commit in set(peers) - set(PEERS):  # to see what a change has cost
        archive, checkout = f"{scratch}/release.zip", f"{scratch}/{commit}"
        git = ["git", "-C", ROOT, "archive", "--output", archive, commit, "transformer_scratch"]
        subprocess.run(git, check=True)
        shutil.unpack_archive(archive, checkout)
        sides[commit] = replace(ours, engine="release", checkout=checkout)
    return sides | ({"marian": replace(ours, engine="marian")} if "marian" in peers else {})


def row(side: Side, runs: list[dict]) -> dict[str, Any]:
    return {
        "name": side.name,
        "values": [run["tokens"] / run["seconds"] for run in runs],
        "peak_mb": runs[-1]["peak_mb"],
        "ms_per_sentence": [1000 * run["seconds"] / len(run["texts"]) for run in runs],
    }


def race(
    sides: dict[str, Side], calls: list[list[str]], beam: int, repeats: int, tries: int = 2
) -> Tables:
    """For each peer, a table with its row and ours, and how often the translations agree."""
    batched = len(calls[0]) > 1
    sizes = {
        k: fastest_batch_size(s, calls[0], beam, tries) if batched else 1 for k, s in sides.items()
    }
    runs: dict[str, list[dict]] = {key: [] for key in sides}
    with ExitStack() as stack:
        processes = {key: stack.enter_context(start(side)) for key, side in sides.items()}
        for _ in range(1 + repeats):  # the first is a warm-up
            for key, process in processes.items():
                runs[key].append(process.submit(timed, calls, beam, sizes[key]).result())
    tables = {}
    for peer in list(sides)[1:]:
        pairs = zip(runs["ours"][-1]["texts"], runs[peer][-1]["texts"], strict=True)
        same = [ours == theirs for ours, theirs in pairs]
        if (identical := sum(same) / len(same)) < 0.9 and beam == 1:  # beams differ in details
            raise RuntimeError(f"{peer} agrees on only {identical:.0%} of lines.")
        tables[peer] = {
            "unit": UNIT,
            "rows": [row(sides[key], runs[key][1:]) for key in (peer, "ours")],
            "sentences": len(same),
            "identical": identical,
            "peer_batch_size": sizes[peer],
        }
    return tables


def measure(
    model: str | Path,
    data: str | Path,
    repeats: int = 5,
    device: str = "cpu",
    peers: Sequence[str] = PEERS,
    sentences: int | None = None,
) -> Tables:
    """Tables with names like "beam_marian", and "single_beam_marian" for one sentence a call."""
    import torch

    from transformer_scratch.translator import Translator

    translator, tables = Translator.load(model), {}
    texts = read_sentences(data, translator, sentences or (256 if device == "cpu" else 2000))
    ours = Side(
        "ours", str(translator.folder), torch.get_num_threads(), device, translator.length_penalty
    )
    with tempfile.TemporaryDirectory() as scratch:
        sides = line_up(ours, translator, peers, scratch)
        alone = {key: side for key, side in sides.items() if side.workers == 1}
        singles = [[text] for text in texts[:SINGLES]]
        for prefix, racing, calls in ("", sides, [texts]), ("single_", alone, singles):
            for search, beam in ("greedy", 1), ("beam", 5):
                for peer, table in race(racing, calls, beam, repeats).items():
                    alike = f"of {table['sentences']:,}, {table['identical']:.1%} come out alike."
                    about = f"{describe(model, data)}; {alike}"
                    tables[f"{prefix}{search}_{peer}"] = table | {"about": about}
    return tables


def ladder(model: str | Path, data: str | Path, repeats: int = 3, sentences: int = 96) -> Tables:
    """Beam 5 from the naive loop to `Translator`, one change a row, all with the same output."""
    from decoding_ladder import BEAM, rungs

    from transformer_scratch.translator import Translator

    translator = Translator.load(model)
    sources = translator.source_tokenizer.encode_all(read_sentences(data, translator, sentences))
    searches, expected = rungs(translator), translator.translate_ids(sources, BEAM)
    tokens = sum(len(ids) + 1 for ids in expected)
    rows = [{"name": change, "values": []} for change in searches]
    for _ in range(repeats):
        for each, search in zip(rows, searches.values()):
            started = time.perf_counter()
            outputs = search(sources)
            each["values"].append(tokens / (time.perf_counter() - started))
            if outputs != expected:
                raise RuntimeError(f"The row {each['name']!r} gives other translations.")
    about = f"{describe(model, data)}: {len(sources)} sentences, beam {BEAM}."
    return {"ladder": {"unit": UNIT, "about": about, "rows": rows}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model folder, or bundled")
    parser.add_argument("data", help="a corpus, whose test split is translated")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--peers", nargs="+", default=PEERS, help=f"of {PEERS}, or commits of ours")
    parser.add_argument("--sentences", type=int, help="how many to translate in batches")
    parser.add_argument("--ladder", action="store_true", help="time the ladder instead")
    parser.add_argument("--out", type=Path, help="a JSON file for the results")
    a = parser.parse_args()
    if a.ladder:
        found = ladder(a.model, a.data, a.repeats, a.sentences or 96)
    else:
        found = measure(a.model, a.data, a.repeats, a.device, a.peers, a.sentences)
    show(found)
    if a.out:
        store(a.out, found, a.device)
