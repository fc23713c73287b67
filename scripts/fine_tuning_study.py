"""The records of the chapter on fine-tuning: what each method gains, forgets and costs.

    python scripts/fine_tuning_study.py WHAT MODEL METHOD --out FOLDER

MODEL is "bundled" or an imported model's folder. The first three train for one epoch of the recipe
"fine-tune", on every 29th training pair of Multi30k. WHAT is one of:

rates    The validation loss at each of --rates, then greedy BLEU at the best, for --seeds seeds:
         on the first 500 lines of test2016, and on every tenth of NTREX-128, which it needs as
         news/valid.{en,de} in the data folder.
cost     The time and the memory of the updates alone, in float32 on one CPU thread.
epoch    The command `train --epochs 1`, tested on test2016.
student  The command `train` on a CSV of 300 of those pairs, with no setting but the method.
"""

import argparse
import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from study import scored

from transformer_scratch import Translator
from transformer_scratch.corpora import data_folder, load_corpus
from transformer_scratch.data import Corpus, Pair
from transformer_scratch.runs import assembly
from transformer_scratch.runs.checkpoints import seed_step
from transformer_scratch.runs.parallel import World
from transformer_scratch.runs.recipes import IN_MEMORY, get_recipe
from transformer_scratch.runs.records import environment, load_record
from transformer_scratch.train import Scores, linear_decay, train
from transformer_scratch.translator.devices import pick_device, tune_process
from transformer_scratch.translator.evaluation import prediction_scores

METHODS = {"full": {}, "frozen": {"freeze": "source_embedding,encoder"}, "lora": {"lora": 8}}
Facts = dict[str, Any]


def prepare(
    start: Translator, corpus: Corpus, device: torch.device, seed: int, **settings: Any
) -> tuple[Translator, torch.optim.Optimizer, Iterator[Scores]]:
    """A copy of `start`, its optimizer, and the updates that will train it."""
    recipe = get_recipe(
        "fine-tune", init=IN_MEMORY, **{"epochs": 1, "cuda_graphs": False} | settings
    )
    seed_step(seed, 0)
    translator = assembly.new_translator(recipe, corpus, start=start)
    assembly.freeze(model := translator.model.to(device), recipe)
    optimizer = assembly.new_optimizer(recipe, model)
    data = assembly.TrainingData(recipe, corpus, translator, seed, World())
    steps = recipe.steps or recipe.epochs * data.steps_per_epoch
    updates = train(
        model,
        optimizer,
        map(data.batches, range(1, steps + 1)),
        lambda step: linear_decay(step, min(recipe.warmup, steps / 4), steps),
        backward=assembly.new_backward(recipe, model, World()),
    )
    return translator, optimizer, updates


def bleu(translator: Translator, pairs: list[Pair]) -> Facts:
    output = translator.translate([source for source, _ in pairs], beam=1, raw=True)
    scores = scored(output, [target for _, target in pairs])
    return {"pairs": len(pairs), **scores, "bleu": round(scores["bleu"], 4)}


def rates(
    args: argparse.Namespace,
    start: Translator,
    corpus: Corpus,
    device: torch.device,
    settings: Facts,
) -> Iterator[Facts]:
    """Yields the results so far, after each run. Those that the record has are not made again."""
    news, lines = load_corpus(data_folder() / "news", "en", "de"), 4 if args.rehearse else None
    news = (news.train + news.valid + news.test)[::10][:lines]
    valid, test = corpus.valid[::3][:lines], corpus.test[:500][:lines]

    def losses(translator: Translator) -> Facts:
        sets = {"valid_loss": valid, "news_loss": news}
        return {k: round(prediction_scores(translator, v)["loss"], 4) for k, v in sets.items()}

    def tested(translator: Translator) -> Facts:
        return {"test": bleu(translator, test), "news": bleu(translator, news)}

    def run(rate: float, seed: int) -> tuple[Facts, Translator]:
        tuned, optimizer, updates = prepare(
            start, corpus, device, seed, relative_lr=rate, **settings
        )
        lr, steps = optimizer.defaults["lr"], len(list(updates))
        tuned.model.zero_grad()
        return {"relative_lr": rate, "lr": lr, "seed": seed, "steps": steps} | losses(tuned), tuned

    found = json.loads(args.file.read_text()) if args.file.exists() else {"runs": []}
    runs, models = found["runs"], {}
    if args.method == "full" and "before" not in found:  # the start is the same for every method
        found["before"] = losses(start) | tested(start)
    for rate in sorted(set(args.rates) - {each["relative_lr"] for each in runs}):
        scores, tuned = run(rate, 0)
        runs.append(scores)
        models = {(rate, 0): tuned} if best_rate(runs) == rate else models
        yield found
    for seed in range(args.seeds):
        key = best_rate(runs), seed
        if not (same := [each for each in runs if (each["relative_lr"], each["seed"]) == key]):
            scores, models[key] = run(*key)
            runs += (same := [scores])
        if "test" not in same[0]:
            same[0] |= tested(models.pop(key, None) or run(*key)[1])
        yield found


def best_rate(runs: list[Facts]) -> float:
    first = [each for each in runs if each["seed"] == 0]
    return min(first, key=lambda each: each["valid_loss"])["relative_lr"]


def cost(
    args: argparse.Namespace,
    start: Translator,
    corpus: Corpus,
    device: torch.device,
    settings: Facts,
) -> Iterator[Facts]:
    torch.set_num_threads(1)
    tuned, optimizer, updates = prepare(start, corpus, device, 0, bfloat16=False, **settings)
    clock = [time.process_time() for _, _ in zip(range(9), updates)]
    weights = list(tuned.model.parameters())
    yield {
        "parameters": sum(weight.numel() for weight in weights),
        "trained": sum(weight.numel() for weight in weights if weight.requires_grad),
        "cpu_seconds_per_step": (clock[-1] - clock[0]) / (len(clock) - 1),
        "peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,  # as on Linux
    }


def command(
    args: argparse.Namespace,
    start: Translator,
    corpus: Corpus,
    device: torch.device,
    settings: Facts,
) -> Iterator[Facts]:
    """Runs `train` in a process of its own."""
    with tempfile.TemporaryDirectory() as scratch:
        data, out = Path(scratch, "pairs"), Path(scratch, "run")
        data.mkdir()
        splits = {name: getattr(corpus, name) for name in ("train", "valid", "test")}
        for name, pairs in (
            splits if args.what == "epoch" else {"a": corpus.train[::3][:300]}
        ).items():
            with open(data / f"{name}.csv", "w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("en", "de"), *pairs[: 30 if args.rehearse else None]])
        words = (
            ["--data", data, "--epochs", "1"]
            if args.what == "epoch"
            else ["--data", data / "a.csv"]
        )
        for key, value in ({"init": args.model} | METHODS[args.method]).items():
            words += ["--set", f"{key}={value}"]
        program = [sys.executable, "-m", "transformer_scratch.cli", "train", "--out", out]
        subprocess.run([*program, *words], check=True)
        record, used = load_record(out), resource.getrusage(resource.RUSAGE_CHILDREN)
        sizes = {file.name: file.stat().st_size for file in out.rglob("*") if file.is_file()}
    test = {key: record["test"][key] for key in ("pairs", "beam", "bleu", "bleu_interval")}
    yield {key: record[key] for key in ("pairs", "steps", "peak_lr", "before")} | {
        "relative_lr": record["recipe"]["relative_lr"],
        "kept_step": record["best"]["step"],
        "test": test,
        "cpu_seconds": used.ru_utime + used.ru_stime,
        "peak_bytes": 1024 * used.ru_maxrss,
        "folder_bytes": sum(sizes.values()),
        "checkpoint_bytes": sizes.get("checkpoint.safetensors", 0),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=["rates", "cost", "epoch", "student"])
    parser.add_argument("model")
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rehearse", action="store_true", help="a few steps and sentences")
    parser.add_argument("--rates", type=float, nargs="+", default=[3e-4, 1e-3, 3e-3, 1e-2, 3e-2])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    device = pick_device("cpu" if args.what == "cost" else "auto")
    tune_process(device)
    start, corpus = Translator.load(args.model, device.type), load_corpus("multi30k")
    corpus = replace(corpus, train=corpus.train[::29])
    name = start.origin["name"].rpartition("/")[2] if start.origin else "bundled"
    settings = METHODS[args.method] | ({"epochs": 0, "steps": 2} if args.rehearse else {})
    about = {"model": name, "method": args.method, **environment(device)}
    args.out.mkdir(parents=True, exist_ok=True)
    args.file = args.out / f"{args.what}-{name}-{args.method}.json"
    measure = {"rates": rates, "cost": cost}.get(args.what, command)
    for found in measure(args, start, corpus, device, settings):
        args.file.write_text(json.dumps(about | found))


if __name__ == "__main__":
    main()
