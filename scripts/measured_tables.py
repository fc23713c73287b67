"""The manual's measured figures, made from the records in nbs/results and the bundled model."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median
from typing import Any

from recipe_tables import table

from transformer_scratch.figures.records import with_interval as bleu

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "nbs" / "results"
BUNDLED = ROOT / "transformer_scratch" / "assets" / "en-de"


def read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8"))


def machine(stored: dict[str, Any]) -> str:
    """The hardware and the PyTorch behind a record or a benchmark."""
    hardware, threads = stored["hardware"], stored["hardware"]["threads"]
    name = hardware["gpu"] or f"{hardware['cpu']}, {threads} thread{'s' * (threads > 1)}"
    return f"{name}, PyTorch {stored['versions']['torch']}"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def spread(values: list[float]) -> str:
    """The median, and the range if there is more than one value."""
    extremes = f" [({number(min(values))}–{number(max(values))})]{{.text-nowrap}}"
    return number(median(values)) + extremes * (len(values) > 1)


def ratio(part: str, name: str) -> float:
    """The last row of a benchmark's table over its first, by their medians."""
    rows = read(RESULTS / "benchmarks" / f"{part}.json")["tables"][name]["rows"]
    return median(rows[-1]["values"]) / median(rows[0]["values"])


def benchmark(part: str, *names: str) -> Iterator[str]:
    """Some tables of one benchmark, each under its description, and then the hardware."""
    stored = read(RESULTS / "benchmarks" / f"{part}.json")
    for each in (stored["tables"][name] for name in names):
        rows, unit = each["rows"], each["unit"]
        columns = {
            "": lambda row: re.sub(r"--\w+", r"`\g<0>`", row["name"]),  # or -- becomes a dash
            unit: lambda row: spread(row["values"]),
        }
        if unit != "seconds":
            base = median(rows[0]["values"])
            columns["Ratio"] = lambda row, base=base: f"{median(row['values']) / base:.2f}×"
        if "peak_mb" in rows[0]:
            columns["Peak MB"] = lambda row: number(row["peak_mb"])
        yield each["about"]
        cells = [[cell(row) for cell in columns.values()] for row in rows]
        yield table(list(columns), [3] * len(columns), cells)
    yield f"Hardware: {machine(stored)}." + " This is only a rehearsal." * stored["quick"]


def races(parts: str, single: str = "") -> Iterator[str]:
    """Decoding beside each peer: in tokens a second, or for single sentences in milliseconds."""
    records = {part: read(RESULTS / "benchmarks" / f"{part}.json") for part in parts.split("+")}
    tables = [(part, *named) for part in records for named in records[part]["tables"].items()]
    lines, about = [], {}
    key, unit = ("ms_per_sentence", "ms") if single else ("values", "tokens/s")
    for part, name, each in tables:
        if found := re.fullmatch(("single_" if single else "") + r"(greedy|beam)_\w+", name):
            peer, ours = each["rows"]
            lines.append(
                [
                    "Greedy" if found[1] == "greedy" else "Beam&nbsp;5",
                    peer["name"],
                    *(spread(row[key]) for row in (peer, ours)),
                    f"{ratio(part, name):.2f}×",
                    f"{each['identical']:.1%}",
                    f"{number(peer['peak_mb'])} / {number(ours['peak_mb'])}",
                ]
            )
            model, engine = each["about"].partition(";")[0], peer["name"].split()[0]
            about[f"Beside {engine}: {model.lower()}, {each['sentences']:,} of them."] = None
    header = ["Search", "Peer", f"Peer, {unit}", f"Ours, {unit}", "Our speed", "Same output"]
    yield table([*header, "Peak MB, peer / ours"], [3] * 7, lines)
    rehearsal = " This is only a rehearsal." * any(each["quick"] for each in records.values())
    machines = "; ".join(dict.fromkeys(map(machine, records.values())))
    yield f"{' '.join(about)} Hardware: {machines}.{rehearsal}"


def seeds(recipe: str) -> list[dict[str, Any]]:
    """A recipe's five-minute runs on Multi30k."""
    return [read(path) for path in sorted(RESULTS.glob(f"{recipe}-*.json"))]


def mean_bleu(recipe: str) -> float:
    return 100 * mean(run["test"]["bleu"] for run in seeds(recipe))


def five_minutes() -> Iterator[str]:
    runs = seeds("laptop") + seeds("quick")
    rows = [
        [
            f"`{run['recipe']['name']}`",
            str(run["seed"]),
            bleu(run["test"]),
            f"{100 * run['test']['chrf']:.1f}",
            f"{run['steps'] / run['steps_per_epoch']:.1f}",
            number(run["tokens"] / run["seconds"]),
        ]
        for run in runs
    ]
    header = ["Recipe", "Seed", "BLEU (95 % interval)", "chrF", "Epochs", "Tokens/s"]
    yield table(header, [3, 2, 5, 2, 3, 3], rows)
    yield (
        f"The mean BLEU is **{mean_bleu('laptop'):.1f}** with `laptop`, the default, "
        f"and {mean_bleu('quick'):.1f} with `quick`. Hardware: {machine(runs[0])}."
    )


def card() -> Iterator[str]:
    """The bundled model's facts."""
    record, making = read(BUNDLED / "record.json"), read(BUNDLED / "making.json")
    model = record["model"]
    layers = f"{model['encoder_layers']} encoder and {model['decoder_layers']} decoder layers"
    megabytes = sum(file.stat().st_size for file in BUNDLED.iterdir()) / 1e6
    hours = sum(source["seconds"] for source in making["sources"].values()) / 3600
    facts = {
        "Architecture": f"Pre-norm Transformer, width {model['width']}, {layers}",
        "Parameters": f"{sum(record['parameters'].values()):,}, stored as int8",
        "Tokens": f"{model['target_vocab']:,} SentencePiece pieces for both languages",
        "Size": f"{megabytes:.1f} MB, with the tokenizer and the records",
        "Teacher": f"`{making['teacher']['name']}`, with greedy search",
        "Making the text": f"{hours:.1f} hours of one CPU core",
        "Training": f"{record['recipe']['epochs']} epochs, in {record['seconds'] / 60:.0f} minutes",
        "Hardware": machine(record),
    }
    yield table(["Fact", "Value"], [4, 8], list(facts.items()))
    names = {"wmt22": "WMT22, reference A", "tatoeba-test": "Held-out pairs of Tatoeba"}
    rows = [
        [names[key], f"{each['pairs']:,}", f"**{bleu(each)}**", f"{100 * each['chrf']:.1f}"]
        for key, each in making["test"].items()
    ]
    yield table(["Test set", "Lines", "BLEU (95 % interval)", "chrF"], [6, 2, 5, 2], rows)


def agreement(part: str, name: str) -> Iterator[str]:
    """How often two implementations give the same result."""
    measured = read(RESULTS / "benchmarks" / f"{part}.json")["tables"][name]
    yield measured["about"]
    rows = [[row["name"], f"{row['same']:,} of {row['of']:,}"] for row in measured["rows"]]
    yield table(["", "The same"], [3, 3], rows)


def scores(part: str, name: str) -> Iterator[str]:
    """A benchmark's table of BLEU scores, with each model's size if it has that."""
    stored = read(RESULTS / "benchmarks" / f"{part}.json")
    measured, header = stored["tables"][name], ["Model", "Lines", "BLEU (95 % interval)"]
    rows = [[row["name"], f"{row['pairs']:,}", bleu(row)] for row in measured["rows"]]
    if "bytes" in measured["rows"][0]:
        header.append("MB")
        for cells, row in zip(rows, measured["rows"]):
            cells.append(f"{row['bytes'] / 1e6:.0f}")
    yield table(header, [5, 2, 4, 2][: len(header)], rows)
    rehearsal = " This is only a rehearsal." * stored["quick"]
    yield f"{measured['about']} Hardware: {machine(stored)}.{rehearsal}"


def fill(page: str) -> str:
    """A page, with the output of a function above in place of each comment that names one."""
    named = benchmark, races, five_minutes, card, agreement, scores
    makers = {maker.__name__: maker for maker in named}

    def made(found: re.Match[str]) -> str:
        name, *arguments = found[1].split()
        return "\n\n".join(makers[name](*arguments))

    return re.sub(r"<!-- measured_tables.py: (.+?) -->", made, page)
