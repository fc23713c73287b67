"""One command regenerates a committed record."""

import shutil

import pytest
import reproduce

from transformer_scratch.corpora import builtin_corpus, load_corpus
from transformer_scratch.runs.experiments import run_experiment
from transformer_scratch.runs.recipes import get_recipe
from transformer_scratch.runs.records import load_record
from transformer_scratch.translator.storage import write_json

TINY = dict(tokenizer="word", width=16, heads=2, feed_forward=16, steps=3, beam=1, evaluations=0)


@pytest.fixture
def again(tmp_path):
    """Runs the script on a folder that holds the record of one tiny run, called iwslt17."""
    table = tmp_path / "pairs.tsv"
    table.write_text("".join(f"{s}\t{t}\n" for s, t in builtin_corpus(60, 1, 1).train), "utf-8")
    corpus = load_corpus(table, "en", "de")
    record = run_experiment(get_recipe(**TINY), corpus, tmp_path / "first", seed=3, device="cpu")
    write_json(tmp_path / "iwslt17.json", record | {"change": "A label"})
    places = ["--results", tmp_path, "--runs", tmp_path / "runs", "--data", table]
    return lambda *words: reproduce.main([*words, *map(str, places), "--device", "cpu"])


def test_a_record_is_made_again_with_its_recipe_seed_and_label(again, tmp_path):
    assert again("iwslt17") == 0
    old, new = load_record(tmp_path / "first"), load_record(tmp_path / "iwslt17.json")
    assert load_record(tmp_path / "runs/iwslt17")["curve"] == new["curve"] == old["curve"]
    assert (new["recipe"], new["seed"], new["change"]) == (old["recipe"], 3, "A label")


def test_a_low_rank_record_starts_from_the_factorised_model(again, tmp_path):
    write_json(tmp_path / "low.json", load_record(tmp_path / "first") | {"rank_share": 0.5})
    shutil.copytree(tmp_path / "first", tmp_path / "runs/iwslt17-small")
    assert again("low", "--set", "epochs=1") == 0
    new = load_record(tmp_path / "low.json")
    assert new["changes"] and new["steps"] == new["steps_per_epoch"]


def test_an_ablations_record_stays_in_its_folder_and_stays_thin(again, tmp_path):
    (tmp_path / "modern").mkdir()
    write_json(tmp_path / "modern/a.json", load_record(tmp_path / "first") | {"curve_every": 2})
    assert again("modern/a") == 0
    new = load_record(tmp_path / "modern/a.json")
    assert (new["curve"]["step"], len(new["curve"]["loss"]), new["curve_every"]) == ([1, 3], 2, 2)


def test_an_unknown_name_lists_the_records(again, capsys):
    assert again("iwslt") == 2
    assert "The records are iwslt17" in capsys.readouterr().err


def test_full_takes_the_named_recipe_even_without_a_record(again, tmp_path):
    changes = ["--set=steps=1", "--set=hidden=8", "--set=beam=1", "--set=evaluate_epochs=false"]
    assert again("lstm", "--full", *changes) == 0
    used = load_record(tmp_path / "lstm.json")["recipe"]
    assert (used["architecture"], used["width"]) == ("lstm", get_recipe("lstm").width)
