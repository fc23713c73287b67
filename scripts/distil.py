"""Make the bundled model, a student of t5-small, on a CPU: `python scripts/distil.py`.

The data folder must hold tatoeba, europarl/train.en.bz2, english/wordnet.txt (plain lines),
news/valid.{en,de} (NTREX-128) and wmt22/{src.en,ref.A.de}. GPT-2 and t5-small are downloaded.

Each stage keeps its work in runs/distil, shard by shard, and the same command resumes. The text
takes 80 minutes of one core, and is fastest with a copy of `--stage english`, and then of
`--stage german`, on each core (OMP_NUM_THREADS=1): each takes the next shard that is free.
Training uses a GPU if there is one. On two CPU cores the student takes 100 minutes and 13 GB.
"""

import argparse
import os
import random
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import distil_text as text
import torch
from distil_speed import hasten
from filelock import FileLock, Timeout
from tokenizers import Tokenizer

from transformer_scratch import InputError, notice
from transformer_scratch.corpora import data_folder, load_corpus
from transformer_scratch.corpora.files import read_lines
from transformer_scratch.data import Corpus, Pair, pad
from transformer_scratch.language_model import LanguageModel, load_language_model
from transformer_scratch.masks import BOS, EOS, UNK
from transformer_scratch.metrics import chrf
from transformer_scratch.runs.experiments import run_experiment
from transformer_scratch.runs.recipes import get_recipe
from transformer_scratch.runs.records import environment, fingerprint
from transformer_scratch.significance import bleu_interval
from transformer_scratch.translator import Translator
from transformer_scratch.translator.devices import pick_device, tune_process
from transformer_scratch.translator.exports import export_model
from transformer_scratch.translator.imports import download, import_model
from transformer_scratch.translator.storage import read_json, write_json

TEACHER, WRITER = "google-t5/t5-small", "openai-community/gpt2"
SHARDS = {"europarl": 8, "wordnet": 5, "prose": 8}
LINES, BATCHES, BATCH = 7500, 8, 384  # a shard has so many lines, or batches of GPT-2's openings
STUDENT = dict(vocab_size=6000, feed_forward=768, encoder_layers=5, decoder_layers=3, dropout=0.0)
STUDENT |= dict(r_drop=0.0, max_length=128, batch_tokens=5000, lr=4.5e-3, warmup=150, workers=2)
STUDENT |= dict(epochs=0, evaluations=0, beam=1)
TRIAL = dict(width=128, feed_forward=384, encoder_layers=6, decoder_layers=2)
TRIAL |= dict(batch_tokens=2000, steps=600, lr=6e-3, warmup=80)
EVEN = {"prose": 1, "europarl": 1, "wordnet": 1, "tatoeba": 1}
MIX = EVEN | {"prose": 2, "tatoeba": 2}  # the trials missed Europarl least


class Run(NamedTuple):
    settings: dict[str, Any]  # in place of the student's
    mix: dict[str, int] = MIX  # how often an epoch reads each source
    shards: int | None = None  # the first so many of each source, with as large a share of Tatoeba
    every: int = 1  # only one pair in so many


RUNS = {
    "trial": Run(TRIAL, EVEN, 2),
    "trial-no-prose": Run(TRIAL, EVEN | {"prose": 0}, 2),
    "trial-no-europarl": Run(TRIAL, EVEN | {"europarl": 0}, 2),
    "trial-deep-decoder": Run(TRIAL | dict(encoder_layers=2, decoder_layers=5), EVEN, 2),
    "student": Run(dict(epochs=4, evaluations=4, beam=5)),
    "a-tenth": Run(dict(epochs=4), every=10),
    "a-fortieth": Run(dict(epochs=4), every=40),
}


def once(path: Path, make: Callable[[], dict[str, Any]]) -> None:
    """Store what `make` returns, unless it is there or another process is making it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(Timeout), FileLock(path.with_suffix(".lock"), timeout=0):
        if not path.exists():
            started, made = time.perf_counter(), make()
            write_json(path, made | {"seconds": (seconds := time.perf_counter() - started)})
            notice(f"Wrote {path} in {seconds:.0f} s.")


@cache
def tatoeba() -> Corpus:
    return load_corpus("tatoeba")


@cache
def held_out() -> dict[str, list[Pair]]:
    """The sets that choose a model, and then those that test it."""
    data = data_folder()
    files = {"news": ("valid.en", "valid.de"), "wmt22": ("src.en", "ref.A.de")}
    sets = {n: list(zip(*(read_lines(data / n / f) for f in two))) for n, two in files.items()}
    return sets | {"tatoeba-valid": tatoeba().valid, "tatoeba-test": tatoeba().test}


def key(sentence: str) -> str:
    return "".join(filter(str.isalnum, sentence.casefold()))


def validation() -> dict[str, list[Pair]]:
    """Every fourth pair of the sets that choose a model."""
    return {name: held_out()[name][::4] for name in ("news", "tatoeba-valid")}


def scores(translate: Callable[[list[str]], list[str]], pairs: list[Pair]) -> dict[str, Any]:
    outputs = translate([source for source, _ in pairs])
    bleu = bleu_interval(outputs, references := [[target] for _, target in pairs])
    found = dict(bleu=bleu.score, bleu_interval=[bleu.low, bleu.high])
    return found | dict(chrf=chrf(outputs, references), pairs=len(pairs))


def sample_pairs() -> list[Pair]:
    """A little text of the usual kind, for `hasten`."""
    return tatoeba().train[-400::25]


def english(args: argparse.Namespace) -> None:
    """Cut the corpora into shards, and let GPT-2 write its own."""

    @cache
    def corpus(name: str) -> list[str]:
        if name == "wordnet":
            return list(read_lines(data_folder() / "english/wordnet.txt"))
        lines = list(read_lines(data_folder() / "europarl/train.en.bz2"))
        random.Random(0).shuffle(lines)
        return list(dict.fromkeys(text.with_new_words(lines, 5) + text.with_new_words(lines, 20)))

    @cache
    def writer() -> tuple[LanguageModel, Tokenizer]:
        folder = download(WRITER, ["*.json", "model.safetensors"])
        model = load_language_model(folder)
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        sample = tokenizer.encode(" ".join(source for source, _ in sample_pairs())).ids
        hasten(model, torch.tensor([[text.END_OF_TEXT, *sample]]))
        return model, tokenizer

    def shard(source: str, n: int) -> dict[str, Any]:
        if source != "prose":
            return {"lines": corpus(source)[n * LINES : (n + 1) * LINES]}
        seeds = range(n * BATCHES, (n + 1) * BATCHES)
        openings = chain(*(text.write_openings(*writer(), BATCH, seed) for seed in seeds))
        return {"lines": [line for opening in openings for line in text.sentences_of(opening)]}

    for source, count in SHARDS.items():
        for n in range(count):
            once(args.work / f"english/{n:03}-{source}.json", partial(shard, source, n))


def german(args: argparse.Namespace) -> None:
    """Let the teacher translate each shard, and sort out the faults."""
    with FileLock(args.work / "teacher.lock"):
        if not (folder := args.work / "teacher").exists():
            import_model(TEACHER, folder)
    teacher = Translator.load(folder, "cpu")
    encode, (sources, targets) = teacher.source_tokenizer.encode, zip(*sample_pairs())
    targets = [[BOS, *ids] for ids in teacher.target_tokenizer.encode_all(targets)]
    hasten(teacher.model, pad([[*encode(source), EOS] for source in sources]), pad(targets))
    forbidden = {key(source) for pairs in held_out().values() for source, _ in pairs}

    def translated(lines: list[str]) -> Iterator[tuple[str, str | None]]:
        lines = sorted(lines, key=lambda line: len(encode(line)))
        for first in range(0, len(lines), BATCH):
            batch = lines[first : first + BATCH]
            yield from zip(batch, text.translate_all(teacher, [encode(line) for line in batch]))

    def shard(file: Path) -> dict[str, Any]:
        kept, dropped, usable = [], Counter[str](), []
        for line in dict.fromkeys(read_json(file)["lines"]):
            fault = "held out" if key(line) in forbidden else text.fault_of_english(line)
            if fault := fault or ("letter unknown to the teacher" if UNK in encode(line) else None):
                dropped[fault] += 1
            else:
                usable.append(line)
        for pair in translated(usable):
            if fault := text.fault_of_german(*pair):
                dropped[f"teacher: {fault}"] += 1
            else:
                kept.append(pair)
        return {"pairs": kept, "dropped": dropped}

    for file in sorted(args.work.glob("english/*.json")):
        once(args.work / "german" / file.name, partial(shard, file))

    def greedy(lines: list[str]) -> list[str]:
        found = dict(translated(lines))
        return [found[line] or "" for line in lines]

    sets = validation()
    once(args.work / "teacher.json", lambda: {name: scores(greedy, sets[name]) for name in sets})


def shards(work: Path, source: str, count: int | None = None) -> list[dict[str, Any]]:
    numbers = range(count or SHARDS[source])
    files = [work / f"german/{n:03}-{source}.json" for n in numbers]
    if missing := [file for file in files if not file.exists()]:
        raise InputError(f"{missing[0]} is not made yet. Finish the stages english and german.")
    return [read_json(file) for file in files]


def pairs_of(work: Path, source: str, count: int | None = None) -> list[Pair]:
    """The training pairs of one source. The teacher's have each English sentence once."""
    if source == "tatoeba":
        return tatoeba().train[:: SHARDS["prose"] // count if count else 1]
    return list(dict(chain(*(shard["pairs"] for shard in shards(work, source, count)))).items())


def words(pairs: list[Pair]) -> int:
    return sum(len(source.split()) for source, _ in pairs)


def train(args: argparse.Namespace) -> None:
    """The trials of mix and shape, the student itself, and the runs on less text."""
    valid = validation()

    def run(name: str) -> dict[str, Any]:
        settings, mix, count, every = RUNS[name]
        parts = {s: pairs_of(args.work, s, count)[::every] for s in mix if mix[s]}
        pairs = [pair for source, part in parts.items() for pair in part * mix[source]]
        few, out = [*chain(*valid.values())][::5], args.work / "runs" / name  # `scores` does more
        test = held_out()["tatoeba-test"] if name == "student" else few
        corpus = Corpus("distilled text and tatoeba", "en", "de", pairs, few, test)
        recipe = get_recipe("tatoeba", **STUDENT | settings)
        record = run_experiment(recipe, corpus, out, resume=True)
        facts = {key: record[key] for key in ("steps", "tokens", "parameters", "model", "recipe")}
        facts |= {"mix": mix, "words": {source: words(part) for source, part in parts.items()}}
        greedy = partial(Translator.load(out, "auto").translate, beam=1, raw=True)
        return facts | {name: scores(greedy, pairs) for name, pairs in valid.items()}

    for name in args.runs or RUNS:
        once(args.work / f"scores/{name}.json", partial(run, name))


def finish(args: argparse.Namespace) -> None:
    """Write the model folder en-de: the student in int8, its test scores, and how it was made."""
    run, out = args.work / "runs/student", args.work / "en-de"
    if missing := [name for name in RUNS if not (args.work / f"scores/{name}.json").exists()]:
        raise InputError(f"The stage train has yet to finish {', '.join(missing)}.")
    shutil.rmtree(out, ignore_errors=True)
    export_model(run, "int8", out)
    whole = {"held_out_from": fingerprint(tatoeba())}  # so that `evaluate` refuses another split
    write_json(out / "record.json", read_json(run / "record.json") | whole)
    sources = {}
    for name in SHARDS:
        pairs, parts = pairs_of(args.work, name), shards(args.work, name)
        seconds = sum(read_json(file)["seconds"] for file in args.work.glob(f"*/*-{name}.json"))
        dropped = sum((Counter(part["dropped"]) for part in parts), Counter())
        sources[name] = dict(pairs=len(pairs), words=words(pairs), dropped=dropped, seconds=seconds)
    search = partial(Translator.load(out, "auto").translate, beam=5, raw=True)
    making = {
        "teacher": {"name": TEACHER} | read_json(args.work / "teacher.json"),
        "writer": WRITER,
        "sources": sources,
        "runs": {name: read_json(args.work / f"scores/{name}.json") for name in RUNS},
        "test": {name: scores(search, held_out()[name]) for name in ("wmt22", "tatoeba-test")},
    }
    write_json(out / "making.json", environment(pick_device()) | making)
    notice(f"Wrote {out}. Try it: transformer-scratch translate --model {out} TEXT")


STAGES = {stage.__name__: stage for stage in (english, german, train, finish)}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--stage", action="append", choices=STAGES, help="only this stage (default: all)")
    add("--run", action="append", dest="runs", choices=RUNS, help="train only this run")
    add("--work", type=Path, default=Path("runs/distil"), help="(default: runs/distil)")
    args = parser.parse_args(arguments)
    for name in "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY":
        os.environ.setdefault(name, "30000")  # a kernel for every shape of batch: fast, but large
    tune_process(pick_device())
    try:
        for name in args.stage or STAGES:
            STAGES[name](args)
    except InputError as error:
        notice(f"Error: {error}")
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
