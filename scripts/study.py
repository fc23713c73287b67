"""Run a study over seeds, and gather it into one record: `python scripts/study.py NAME`.

scripts/studies/NAME.py defines it. `ROWS` maps each row's name to keywords of `train_translator`,
which are added to `SETTINGS`, and every row runs once for each of `SEEDS`; the first row, with
which the others are compared, also for `BASE_SEEDS`. A row may instead be a function of `out`,
`seed`, `device` and the settings, which returns what it measured.
Finished runs are kept, and a stopped one is resumed.
"""

import argparse
import json
import re
import runpy
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from transformer_scratch import InputError, notice
from transformer_scratch.metrics import corpus_bleu
from transformer_scratch.runs.recipes import parse_settings
from transformer_scratch.runs.records import environment, load_record
from transformer_scratch.runs.training import train_translator
from transformer_scratch.significance import bleu_resamples
from transformer_scratch.translator.devices import pick_device, tune_process
from transformer_scratch.translator.storage import read_json, write_json

ROOT = Path(__file__).resolve().parent.parent
STUDIES, RECORDS = ROOT / "scripts/studies", ROOT / "nbs/results/studies"


def scored(outputs: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
    """What a row with a loop of its own returns as "best" (validation) or as "test"."""
    lists = [[line] for line in references]
    return {"bleu": corpus_bleu(outputs, lists), "bleu_resamples": bleu_resamples(outputs, lists)}


def chapter(name: str) -> SimpleNamespace:
    """What a notebook in nbs/ defines in the cells that begin with `#| tags: [study]`."""
    names: dict[str, Any] = {"__name__": Path(name).stem}
    for cell in json.loads((ROOT / "nbs" / name).read_bytes())["cells"]:
        if (source := "".join(cell["source"])).startswith("#| tags: [study]"):
            exec(source, names)
    return SimpleNamespace(**names)


def compact(result: dict[str, Any]) -> dict[str, Any]:
    """A result with five digits to a number, and about 50 points of its training curve."""
    if curve := result.get("curve"):
        every = -(-len(curve["step"]) // 50)
        result = result | {"curve": {key: values[::-every][::-1] for key, values in curve.items()}}
    return json.loads(json.dumps(result), parse_float=lambda text: float(f"{float(text):.5g}"))


def run(
    row: Any, settings: dict[str, Any], out: Path, result: Path, seed: int, device: str
) -> None:
    """Make one run in `out`, and leave all that the study keeps of it in the file `result`."""
    tune_process(chosen := pick_device(device))
    if not callable(row):  # this also refuses a folder that was trained with other settings
        train_translator(out=out, seed=seed, device=device, resume=True, **settings)
        measured = {}
    elif result.exists():
        return
    else:
        measured = row(out=out, seed=seed, device=device, **settings) or {}
    record = load_record(out) if (out / "record.json").exists() else environment(chosen)
    write_json(result, compact(record | measured | {"seed": seed}))


def gather(files: dict[tuple[str, int], Path], rows: Sequence[str]) -> list[dict[str, Any]]:
    """The results of the finished runs, row by row."""
    if missing := [file.parent for file in files.values() if not file.exists()]:
        if len(missing) == len(files):
            raise InputError(f"{missing[0].parent} has no finished run. Pass --runs or --results.")
        notice(f"Not finished, and left out: {', '.join(folder.name for folder in missing)}.")
    results = [{"row": row} | read_json(file) for (row, _), file in files.items() if file.exists()]
    return sorted(results, key=lambda result: rows.index(result["row"]))


def study(args: argparse.Namespace) -> None:
    """List, run or gather the study that the arguments name."""
    if not (file := STUDIES / f"{args.name}.py").is_file():
        names = ", ".join(sorted(path.stem for path in STUDIES.glob("*.py")))
        raise InputError(f"There is no study called {args.name!r}. The studies are {names}.")
    defined, changes = runpy.run_path(str(file)), parse_settings(args.set)
    rows, seeds, place = defined["ROWS"], defined.get("SEEDS", (0, 1, 2)), args.runs / args.name
    slugs = {row: "-".join(re.findall(r"[a-z0-9]+", row.lower())) for row in rows}
    if len(set(slugs.values())) < len(rows):
        raise InputError(f"The rows of {file.name} must differ in their letters a to z or digits.")
    runs = [(row, seed) for seed in seeds for row in rows]
    runs += [(next(iter(rows)), seed) for seed in defined.get("BASE_SEEDS", ())]
    folders = {(row, seed): place / f"{slugs[row]}-{seed}" for row, seed in runs}
    kept = (args.results or args.runs) / args.name
    files = {key: kept / folder.name / "result.json" for key, folder in folders.items()}
    chosen = [key for key in folders if args.row in (None, key[0]) and args.seed in (None, key[1])]
    if not chosen:
        raise InputError(f"The rows are {', '.join(map(repr, rows))}, and the seeds {seeds}.")
    for row, seed in [] if args.gather else chosen:
        if args.list:
            print(f"python scripts/study.py {args.name} --row {shlex.quote(row)} --seed {seed}")
        else:
            own = {} if callable(rows[row]) else rows[row]
            settings = defined.get("SETTINGS", {}) | own | changes
            run(rows[row], settings, folders[row, seed], files[row, seed], seed, args.device)
    if args.gather or (len(chosen) == len(folders) and not args.list):
        path = (place if changes else RECORDS) / f"{args.name}.json"
        write_json(path, {"runs": gather(files, list(rows))})
        print(path)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("name", help="a file in scripts/studies, without .py")
    add("--row", help="run only this row")
    add("--seed", type=int, help="run only this seed")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a trial, kept in --runs")
    add("--device", default="auto", help="auto, cpu, cuda or mps")
    add("--runs", type=Path, default=ROOT / "runs", help="(default: runs)")
    add("--results", type=Path, help="keep the small results here, apart from the weights")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--list", action="store_true", help="print a command for each run, and run nothing")
    instead("--gather", action="store_true", help="write the record from the finished runs")
    try:
        study(parser.parse_args(arguments))
    except InputError as error:
        notice(f"Error: {error}")
        return 2
    except KeyboardInterrupt:
        notice("Stopped. The same command resumes the study.")
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
