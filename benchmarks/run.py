"""Measure speed and memory beside the peers: `make benchmarks`, or name the parts you want."""

import argparse
import importlib.util
import sys
import time
from pathlib import Path

from common import ROOT, Tables, in_own_process, show, store

# Each part imports what it needs when it runs. The processes that it starts import this file
# again, and whatever stood here would count towards their memory.


def scoring(args: argparse.Namespace) -> Tables:
    import scoring

    return scoring.measure(args.wmt22, args.repeats, 200 if args.quick else None)


def training(args: argparse.Namespace) -> Tables:
    import training

    size = {"steps": 2} if args.quick else {}
    return training.measure(args.train_data, args.repeats, **size) | training.ladder(
        args.train_data, min(args.repeats, 3), **size
    )


def cores(args: argparse.Namespace) -> Tables:
    import training

    return training.cores(args.train_data, args.repeats, 2 if args.quick else 15)


def decoding(args: argparse.Namespace) -> Tables:
    import decoding

    size = {"sentences": 8} if args.quick else {}
    options = {"peers": ["ctranslate2"], "sentences": 1000} | size
    races = decoding.measure(args.model, args.train_data, args.repeats, **options)
    return races | decoding.ladder(args.model, args.train_data, min(args.repeats, 3), **size)


def marian(args: argparse.Namespace) -> Tables:
    import decoding

    # Transformers has no encoder-decoder with the default recipe's rotary positions.
    options = {"peers": ["marian"], "sentences": 8 if args.quick else 128}
    return decoding.measure("bundled", args.train_data, args.repeats, **options)


def corpus(args: argparse.Namespace) -> Tables:
    import corpus

    size = {"pairs": 20_000, "lines": 50_000} if args.quick else {}
    return corpus.measure(args.repeats, **size)


def compression(args: argparse.Namespace) -> Tables:
    import exports  # a file called compression.py would hide the module of that name in Python 3.14

    pairs = 50 if args.quick else None
    return exports.measure(args.small, args.test_data, args.repeats, pairs)


def pasted(args: argparse.Namespace) -> Tables:
    import pasted

    return pasted.measure(args.train_data, args.repeats, 20 if args.quick else None)


def live(args: argparse.Namespace) -> Tables:
    import live

    return live.measure(args.repeats)


def live_parity(args: argparse.Namespace) -> Tables:
    import live

    return live.parity(args.train_data, 20 if args.quick else 1000)


def published(args: argparse.Namespace) -> Tables:
    import published

    return published.measure(args.wmt22, min(args.repeats, 3), 16 if args.quick else None)


PARTS = {
    part.__name__: part
    for part in (
        scoring,
        training,
        cores,
        decoding,
        marian,
        corpus,
        compression,
        pasted,
        live,
        live_parity,
        published,
    )
}
MODELS = {"decoding": ("model", "laptop-0"), "compression": ("small", "iwslt17-small")}
PEERS = {
    "scoring": ["sacrebleu", "rouge_score"],
    "decoding": ["ctranslate2"],
    "marian": ["transformers"],
    "compression": ["ctranslate2"],
    "live": ["playwright"],
    "live_parity": ["playwright"],
    "published": ["transformers"],
}


def lack(part: str, args: argparse.Namespace) -> str | None:
    """What a part needs and does not have, with the way to get it."""
    from scoring import FILES

    if absent := [name for name in PEERS.get(part, []) if not importlib.util.find_spec(name)]:
        return f"{' and '.join(absent)} must be installed. Run: pip install -e '.[benchmarks]'"
    if part in ("scoring", "published") and not all(
        (args.wmt22 / name).is_file() for name in FILES
    ):
        return (
            f"{args.wmt22} must hold {', '.join(FILES)}: a system's output and two references "
            "from the WMT22 English-German general task. Name another folder with --wmt22."
        )
    if part in MODELS:
        flag, record = MODELS[part]
        if not (getattr(args, flag) / "config.json").is_file():
            return (
                f"{getattr(args, flag)} is not a model folder. Train it with "
                f"`python scripts/reproduce.py {record}`, or name another with --{flag}."
            )
    return None


def arguments() -> argparse.Namespace:
    from transformer_scratch.corpora import data_folder

    parser, ted = argparse.ArgumentParser(description=__doc__), data_folder() / "ted"
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    add("--quick", action="store_true", help="a rehearsal at small sizes, stored as such")
    add("--repeats", type=int, help="timings of each row (default: 5; at most 3 in a ladder)")
    for part, (flag, record) in MODELS.items():
        about = f"the model folder for {part} (default: runs/{record})"
        add(f"--{flag}", type=Path, default=ROOT / "runs" / record, help=about)
    add(
        "--train-data",
        default="multi30k",
        help="a corpus of ordinary sentences (default: multi30k)",
    )
    add(
        "--test-data",
        default=str(ted) if ted.is_dir() else "iwslt17",
        help="a corpus whose test split is translated (default: ted in the data folder, if it "
        "is there, or else iwslt17)",
    )
    add("--wmt22", type=Path, default=data_folder() / "wmt22", help="(default: in the data folder)")
    add("--out", type=Path, default=ROOT / "nbs/results/benchmarks", help="where PART.json goes")
    args = parser.parse_args()
    if unknown := [part for part in args.parts if part not in PARTS]:
        parser.error(f"unknown part {unknown[0]!r}. Choose from {', '.join(PARTS)}.")
    if args.repeats is None:
        args.repeats = 2 if args.quick else 5
    if args.repeats < 1:
        parser.error("--repeats must be at least 1.")
    return args


def main() -> int:
    """Run every part that can run. The exit code is 2 if one could not."""
    from transformer_scratch import InputError, notice

    args, skipped = arguments(), []
    for part in args.parts or PARTS:
        notice(f"\n== {part}{', a rehearsal at small sizes' if args.quick else ''}")
        started = time.monotonic()
        try:
            if reason := lack(part, args):
                raise InputError(reason)
            tables = in_own_process(PARTS[part], args)  # no part inherits another's settings
            show(tables)
            store(args.out / f"{part}.json", tables, quick=args.quick)
            notice(f"\nStored {args.out / part}.json, after {time.monotonic() - started:.0f} s.")
        except InputError as error:
            notice(f"Skipped: {error}")
            skipped.append(part)
    if skipped:
        notice(f"\nNot measured: {', '.join(skipped)}. The reasons are above.")
    return 2 if skipped else 0


if __name__ == "__main__":
    sys.exit(main())
