"""Runs that differ only in their seed become one row, in a report and in a recorded study."""

import shutil

import matplotlib.pyplot as plt
import numpy as np
import pytest
import study as script

from transformer_scratch.figures import studies
from transformer_scratch.figures.report import write_report
from transformer_scratch.runs.records import RECORDS, load_record
from transformer_scratch.significance import compare_seeds
from transformer_scratch.translator.storage import write_json

RUN = load_record(RECORDS / "multi30k.json")
LUCK = np.random.default_rng(0).normal(0, 0.01, (2, 200))


def run(seed, valid=0.3, test=0.4, luck=0, **settings):
    """A record with made-up scores."""
    scores = {
        key: RUN[key] | {"bleu": bleu, "bleu_resamples": (bleu + LUCK[luck]).tolist()}
        for key, bleu in (("best", valid), ("test", test))
    }
    return RUN | scores | {"seed": seed, "recipe": RUN["recipe"] | settings}


def scores(*bleus, luck=0):
    return [run(0, bleu, luck=luck)["best"] for bleu in bleus]


def test_the_test_counts_seeds_and_the_luck_of_sentences_that_is_not_shared():
    base = scores(0.300, 0.301, 0.302)
    assert compare_seeds(base, scores(0.310, 0.311, 0.312)).p_value < 0.001
    assert compare_seeds(base, scores(0.290, 0.311, 0.332)).p_value > 0.3
    other = compare_seeds(base, scores(0.310, 0.311, 0.312, luck=1))
    assert other.high - other.mean == pytest.approx(1.96 * (LUCK[1] - LUCK[0]).std(), rel=0.02)
    assert compare_seeds(base[:1], base[:1]).p_value == 1


def test_rows_are_named_by_what_differs():
    own = {"class": "Transformer", "parts": ["Gated"]}
    runs = [run(0), run(1, workers=2), run(0, heads=1), run(0) | own, run(1, heads=1)]
    sizes = {name: len(row) for name, row in studies.group_runs(runs).items()}
    assert sizes == {"heads=4, model=stock": 2, "heads=1": 2, "model=Transformer with Gated": 1}


def test_a_seed_that_comes_again_is_not_counted_as_another():
    rows = studies.group_runs([run(0), run(1), run(0, 0.2), run(1, 0.2)])
    assert [[each["best"]["bleu"] for each in row] for row in rows.values()] == [
        [0.3, 0.3],
        [0.2, 0.2],
    ]


def test_table_and_plot_follow_the_split_and_the_baseline():
    means = {"a": (0.3, 0.4), "b": (0.32, 0.37), "c": (0.32, 0.37)}
    study = {k: [run(0, v - 0.001, t), run(1, v + 0.001, t)] for k, (v, t) in means.items()}
    verdicts = [
        [row[-1] for row in studies.study_table(study, *how).rows[2:]]
        for how in [["valid"], ["test"], ["valid", {"c": "b"}]]
    ]
    assert verdicts == [["better"] * 2, ["worse"] * 2, ["better", "not shown"]]
    one_seed = studies.study_table({name: runs[:1] for name, runs in study.items()})
    assert one_seed.rows[2][-1] == "better (sentences only)"
    (ax,) = studies.plot_study(study, against={"c": "b"}).axes
    dots = np.concatenate([line.get_xdata() for line in ax.lines if line.get_marker() == "."])
    assert dots == pytest.approx([-0.1, 0.1, 1.9, 2.1, -0.1, 0.1])
    plt.close("all")


def test_a_report_over_seeds_has_one_plot_and_ranks_only_what_compares(tmp_path):
    runs = [run(s, 0.3 + h / 100 + s / 1000, heads=h) for h in (4, 1) for s in range(3)]
    for number, each in enumerate(runs):
        write_json(tmp_path / f"{number}.json", each)
    page = write_report(sorted(tmp_path.glob("*.json")), tmp_path / "out").read_text("utf-8")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "report.html",
        "differences.png",
    }
    assert "<td>heads=1</td><td>3</td><td>31.10 ± 0.10</td><td>-3.0 (" in page
    assert "<td>heads=1</td><td>3, 4, 5</td>" in page and "do not rank" not in page

    write_json(tmp_path / "6.json", run(0, valid_pairs=10))
    page = write_report(sorted(tmp_path.glob("*.json")), tmp_path / "out").read_text("utf-8")
    assert "do not rank" in page and "Validation BLEU" not in page and "Test BLEU" in page


DEFINITION = """
from study import scored
from transformer_scratch.corpora import builtin_corpus

SEEDS, BASE_SEEDS = (0, 5), (7,)
SETTINGS = dict(data=builtin_corpus(30, 3, 3), recipe="quick", tokenizer="word", steps=2, beam=1)
SETTINGS |= dict(width=8, feed_forward=8, encoder_layers=1, decoder_layers=1, evaluations=0)

def own(out, seed, device, steps, **settings):
    return {"best": scored(["a b c d"], ["a b c d"]), "steps": steps}

ROWS = {"One head": dict(heads=1), "My loop": own}
"""


def test_a_study_is_run_piece_by_piece_and_gathered_without_weights(tmp_path, monkeypatch, capsys):
    (tmp_path / "tiny.py").write_text(DEFINITION)
    monkeypatch.setattr(script, "STUDIES", tmp_path)
    monkeypatch.setattr(script, "RECORDS", tmp_path / "studies")
    monkeypatch.setattr(script, "tune_process", lambda device: None)
    monkeypatch.setattr(studies, "RECORDS", tmp_path)

    def main(*words):
        places = ["--runs", str(tmp_path / "runs"), "--results", str(tmp_path / "results")]
        return script.main(["tiny", *places, "--device", "cpu", *words])

    assert main("--list") == 0 and len(capsys.readouterr().out.splitlines()) == 5
    assert main("--gather") == main("--row", "Two heads") == 2
    assert main("--row", "My loop") == main("--row", "One head", "--seed", "5") == 0
    assert main("--row", "One head", "--seed", "5", "--set", "steps=3") == 2
    shutil.rmtree(tmp_path / "runs")
    assert main("--gather") == 0 and "left out: one-head-0, one-head-7." in capsys.readouterr().err
    trained, own = studies.load_study("tiny").values()
    assert [(run["seed"], run["model"]["heads"]) for run in trained] == [(5, 1)]
    assert [(run["seed"], run["steps"], run["best"]["bleu"]) for run in own] == [
        (0, 2, 1),
        (5, 2, 1),
    ]
