"""Scores that cannot mislead: a run's own test pairs, training data in a test, and advice."""

import json
import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from processes import TINY
from test_cli import as_json, ok, read, run, write
from test_corpora import put, tatoeba_zip

from transformer_scratch import Translator, train_translator
from transformer_scratch.corpora.grammar import generate
from transformer_scratch.figures import report

pytestmark = pytest.mark.usefixtures("few_resamples")

PAIRS = [(example.source, example.target) for example in generate(160)]
OLD, NEW = PAIRS[:100], PAIRS[100:]
FLAGS = " ".join(f"--set {key}={value}" for key, value in (TINY | {"evaluations": 1}).items())
FLAGS += " --steps 2 --device cpu"


def write_table(name, pairs):
    write(name, ["en\tde", *map("\t".join, pairs)])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("scores")):
        write_table("a.tsv", OLD)
        train_translator("a.tsv", out="run", steps=2, device="cpu", **TINY)
    return folder


@pytest.fixture(autouse=True)
def workspace(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "work"))
    Path("run/data.json").write_text(
        json.dumps(read("run/data.json") | {"data": os.path.abspath("a.tsv")})
    )
    write_table("new.tsv", NEW)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(report, "write_report", lambda *_: "")


@pytest.fixture
def older():
    """The folder as the first release wrote it."""
    os.remove("run/held_out.json")
    os.remove("run/trained_on.safetensors")


def scores(flags=""):
    return as_json(f"evaluate --model run --beam 1 {flags}")


def trained_sources():
    held_out = read("run/held_out.json")
    return {source for source, _ in OLD} - {s for s, _ in held_out["valid"] + held_out["test"]}


@pytest.mark.parametrize("change", [lambda: write_table("a.tsv", PAIRS), Path("a.tsv").unlink])
def test_a_run_is_scored_on_its_own_pairs_whatever_becomes_of_the_file(change):
    record = read("run/record.json")
    change()
    test, valid = scores(), scores("--split valid")
    assert (test["pairs"], test["trained_on"], valid["trained_on"]) == (5, 0, 0)
    assert test["loss"] == pytest.approx(record["test"]["loss"])
    assert valid["loss"] == pytest.approx(record["best"]["loss"])
    assert run("evaluate --model run --split train").code == 2


def test_edited_held_out_pairs_are_refused():
    Path("run/held_out.json").write_text(json.dumps(read("run/held_out.json") | {"test": OLD[:5]}))
    assert "no longer holds the run's test pairs" in run("evaluate --model run").err


def test_named_data_comes_with_the_number_of_sources_that_were_trained_on():
    seen = sorted(trained_sources())[:7]
    write_table("exam.tsv", [*NEW[:4], *((source.upper(), "Ja.") for source in seen)])
    _, out, err = ok("evaluate --model run --beam 1 --data exam.tsv --split all")
    assert "trained on 7 of these 11 source" in err and "Trained on          7" in out
    assert "was trained on" not in ok("evaluate --model run --beam 1 --data new.tsv").err
    assert Translator.load("run").evaluate(PAIRS, beam=1)["trained_on"] == 90


def test_a_fine_tuned_model_knows_what_it_and_its_start_were_trained_on():
    tuned = train_translator(NEW, init="run", steps=1, device="cpu", **TINY)
    assert tuned.evaluate(PAIRS, beam=1)["trained_on"] == 90 + 54


def test_an_older_folder_is_scored_while_its_data_is_unchanged(older):
    assert scores()["loss"] == pytest.approx(read("run/record.json")["test"]["loss"])
    _, out, err = ok("evaluate --model run --beam 1 --data a.tsv --json")
    assert json.loads(out)["trained_on"] is None and "cannot know" in err


@pytest.mark.parametrize(
    "command",
    [
        "evaluate --model run",
        "evaluate --model run --split valid",
        "evaluate --model run --src en",
        "evaluate --model run --data a.tsv",
        "compare --models run run",
        "compare --models run bundled --data a.tsv",
    ],
)
def test_an_older_folder_whose_data_has_changed_is_refused(command, older):
    write_table("a.tsv", PAIRS[:101])
    code, out, err = run(command)
    assert (code, out) == (2, "") and "a.tsv has changed since" in err


@pytest.mark.parametrize("flags", ["", "--data tatoeba", "--data tatoeba --split valid"])
def test_the_bundled_model_is_not_scored_on_a_fresh_split_of_tatoeba(flags, tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSFORMER_SCRATCH_DATA", str(tmp_path))
    put(tmp_path / "tatoeba/deu-eng.zip", tatoeba_zip(PAIRS))
    code, out, err = run(f"evaluate --model bundled {flags}")
    assert (code, out) == (2, "") and "tatoeba has changed since" in err


def test_an_older_folder_that_has_lost_its_data_claims_no_count(older):
    os.remove("a.tsv")
    assert scores("--data new.tsv")["trained_on"] is None
    assert "Cannot find the data" in run("evaluate --model run").err


def test_fine_tuning_ends_with_the_paired_test_that_compare_repeats(no_figures):
    """The bundled model is the start, so that BLEU is above 0 whatever the steps do."""
    flags = "--set beam=1 --set evaluations=1 --set valid_pairs=1 --set batch_tokens=50"
    out = ok(f"train --data new.tsv --held-out 8 --set init=bundled {flags} --steps 1 --out b").out
    record = read("b/record.json")
    for models, old, new in [("bundled b", "a", "b"), ("b bundled", "b", "a")]:
        result = as_json(f"compare --models {models} --beam 1")
        assert result[old]["bleu"] == pytest.approx(100 * record["before"]["bleu"])
        assert result[new]["bleu"] == pytest.approx(100 * record["test"]["bleu"])
        assert result["p_value"] == record["before"]["p_value"] and result[old]["bleu"] > 0
        assert (result["sentences"], result[new]["trained_on"]) == (8, 0)
    assert f"{100 * record['before']['bleu']:.2f}  (95" in out and "before fine-tuning" in out
    assert f"p = {record['before']['p_value']:.3f}" in out


def test_compare_of_models_equals_compare_of_their_translations():
    pairs = [*NEW[:9], *(pair for pair in OLD[:4] if pair[0] in trained_sources())]
    write_table("exam.tsv", pairs)
    sources, references = zip(*pairs)
    write("ref", references)
    for name in ("run", "bundled"):
        write(f"{name}.de", Translator.load(name).translate(sources, 1, raw=True))
    files = as_json("compare ref run.de bundled.de")
    _, out, err = ok("compare --models run bundled --data exam.tsv --split all --beam 1 --json")
    models = json.loads(out)
    for key in ("difference", "p_value", "sentences", "signature"):
        assert models[key] == files[key]
    assert (models["a"]["trained_on"], models["b"]["trained_on"]) == (len(pairs) - 9, None)
    assert f"run was trained on {len(pairs) - 9} of" in err


def test_the_size_of_the_splits_can_be_set_and_a_small_one_gets_a_notice(no_figures):
    assert as_json("data a.tsv --held-out 20")["splits"] == {"train": 60, "valid": 20, "test": 20}
    err = ok(f"train --data a.tsv --held-out 7 {FLAGS} --out b").err
    assert "test set of 7 is too small" in err and "--held-out" in err
    assert as_json("evaluate --model b --beam 1 --split train")["pairs"] == 86
    assert "too small" in ok("evaluate --model run --beam 1").err
    for count in (199, 200):
        write("lines", [PAIRS[0][1]] * count)
        assert ("too small" in ok("compare lines lines lines").err) == (count == 199)


@pytest.mark.parametrize(
    "line, advice",
    [
        ("Der Gärt@@ ner gießt die Blu@@ men.", "split into subwords"),
        ("▁Der ▁Gärt ner ▁gießt ▁die ▁Blumen .", "split into subwords"),
        ("Der Gärt ##ner gießt die Blumen.", "split into subwords"),
        ("Der Gärtner gießt die Blumen .", "tokenised"),
        ("Le jardinier arrose-t-il les fleurs ?", None),
        ("Schreib an @@garten, Kanal #blumen ... oder nicht ...", None),
    ],
)
def test_text_that_is_split_already_gets_a_notice(line, advice):
    write("odd", [line] * 3)
    write("plain", ["Der Gärtner gießt die Blumen am Abend."] * 3)
    for command, which in [
        ("score odd plain", "translations"),
        ("score plain plain odd", "references"),
        ("compare plain plain odd", "translations"),
    ]:
        err = ok(command).err
        assert f"The {which} look {advice}" in err if advice else " look " not in err
    assert "tokenised" not in ok("score odd odd --tokenize none").err


def test_a_run_can_be_scored_as_chinese(no_figures):
    assert "tok:zh" in ok(f"train --data a.tsv {FLAGS} --set tokenize=zh --out b").out
    assert "tok:zh" in as_json("compare --models run b --beam 1")["signature"]
    assert "tok:zh" in scores("--tokenize zh")["signature"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux takes any bytes as a name")
def test_a_file_may_have_a_name_in_latin_1_and_a_model_folder_may_not():
    data, out = (os.fsdecode(name.encode("latin-1")) for name in ("Wörter.tsv", "Läufe"))
    os.rename("a.tsv", data)
    ok(f"train --data {data} {FLAGS} --out b")
    assert read("b/record.json")["data"]["name"] == r"W\xf6rter.tsv"
    assert as_json("evaluate --model b --beam 1 --split train")["trained_on"] == 90
    assert "is not UTF-8" in run(f"train --data {data} {FLAGS} --out {out}").err
    os.rename("b", out)
    assert "is not UTF-8" in run(f"evaluate --model {out}").err
