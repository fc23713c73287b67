"""The figures that the project publishes agree with the records that it holds."""

import json
import re

import pytest
from measured_tables import BUNDLED, RESULTS, ROOT, mean_bleu, ratio, read

from transformer_scratch.corpora import data_folder, load_corpus
from transformer_scratch.metrics import corpus_bleu
from transformer_scratch.runs.records import fingerprint, load_record
from transformer_scratch.runs.run_data import recorded_data
from transformer_scratch.translator import Translator

SCORES = read(BUNDLED / "making.json")["test"]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_readme_repeats_the_recorded_figures():
    assert re.findall(r"^\|.*\| ([\d.]+×?) \|$", README, re.M) == [
        f"{mean_bleu('laptop'):.1f}",
        f"{100 * SCORES['wmt22']['bleu']:.1f}",
        f"{100 * SCORES['tatoeba-test']['bleu']:.1f}",
        f"{ratio('training', 'training'):.1f}×",
        f"{ratio('marian', 'beam_marian'):.1f}×",
        f"{ratio('marian', 'single_beam_marian'):.1f}×",
        f"{ratio('decoding', 'beam_ctranslate2_workers'):.1f}×",
        f"{ratio('decoding', 'single_beam_ctranslate2'):.1f}×",
    ]


def test_the_readme_links_to_files_that_exist():
    links = [link for link in re.findall(r"\]\((.+?)\)", README) if "://" not in link]
    assert links and [link for link in links if not (ROOT / link).exists()] == []
    assert [link for link in links if link.endswith(".html")] == []  # a repository shows the source


def test_no_notebook_reaches_a_record_by_a_relative_path():
    """A downloaded notebook has no results/ beside it, so it must ask the package for RECORDS."""
    relative = re.compile(r"""(?<!/ )["'](\.\./)*results/|Path\(["'](\.\./)*results""")
    cells = [
        (path.name, "".join(cell["source"]))
        for path in (ROOT / "nbs").rglob("*.ipynb")
        if ".ipynb_checkpoints" not in path.parts
        for cell in json.loads(path.read_text("utf-8"))["cells"]
        if cell["cell_type"] == "code"
    ]
    assert cells and [name for name, source in cells if relative.search(source)] == []


def test_no_rehearsal_is_published():
    assert {read(path)["quick"] for path in RESULTS.glob("benchmarks/*.json")} == {False}
    assert {load_record(path)["data"]["synthetic"] for path in RESULTS.glob("*.json")} == {False}


def test_the_bundled_model_is_small_and_comes_with_its_record():
    assert sum(file.stat().st_size for file in BUNDLED.iterdir()) <= 12e6
    assert load_record(BUNDLED)["model"] == read(BUNDLED / "config.json")["model"]


def test_the_failures_on_the_card_are_the_bundled_models():
    limits = (ROOT / "nbs/manual/bundled-model.qmd").read_text("utf-8").partition("## Limits")[2]
    english, german = zip(*re.findall(r"^\| (.+?) \| \*(.+?)\* \|", limits, re.M))
    assert Translator.load().translate(english) == list(german)


@pytest.mark.slow
def test_the_bundled_model_earns_the_score_on_its_card():
    if not (data_folder() / "tatoeba").is_dir():
        pytest.skip("Tatoeba is not in the data folder.")
    corpus = load_corpus("tatoeba")
    if fingerprint(corpus)["checksums"] != recorded_data(BUNDLED)["checksums"]:
        pytest.skip("This is another edition of Tatoeba, with another split.")
    hypotheses = Translator.load().translate([source for source, _ in corpus.test], raw=True)
    bleu = 100 * corpus_bleu(hypotheses, [[target] for _, target in corpus.test])
    assert bleu == pytest.approx(100 * SCORES["tatoeba-test"]["bleu"], abs=0.2)
    assert bleu >= 35
