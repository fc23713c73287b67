"""Figures and tables show what a record holds, and a report is safe to write and to open."""

import base64
import copy
import json
import warnings
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import pytest
from matplotlib.colors import to_rgb

from transformer_scratch import InputError, results
from transformer_scratch.corpora import builtin_corpus
from transformer_scratch.figures import report
from transformer_scratch.figures.plots import BLUE, LIGHT_BLUE
from transformer_scratch.figures.report import write_report
from transformer_scratch.runs.experiments import run_experiment
from transformer_scratch.runs.recipes import get_recipe
from transformer_scratch.runs.records import load_record

TINY = dict(width=8, heads=2, feed_forward=8, hidden=8, encoder_layers=1, decoder_layers=1)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Three real runs: one of three steps and a single validation, and two of whole epochs."""
    folder, corpus = tmp_path_factory.mktemp("runs"), builtin_corpus(60, 5, 5)
    for name, length in [("quick", dict(steps=3)), ("iwslt17", dict(epochs=2)), ("lstm", {})]:
        settings = TINY | dict(tokenizer="word", batch_tokens=150, evaluations=0, beam=2)
        recipe = get_recipe(name, **settings, **(length or dict(epochs=1)))
        run_experiment(recipe, corpus, folder / name, device="cpu", progress=False)
    return folder


@pytest.fixture
def record(runs):
    yield load_record(runs / "iwslt17")
    plt.close("all")


@pytest.fixture
def few_figures(monkeypatch):
    """Drawing is most of the cost, and the tests that ask for this are about something else."""
    monkeypatch.setattr(report, "_FIGURES", dict(list(report._FIGURES.items())[:1]))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text.append(data)


def lines(ax):
    return {line.get_label(): line for line in ax.lines}


def is_red(line):
    red, green, blue = to_rgb(line.get_color())
    return red > 0.8 and max(green, blue) < 0.2


def column(record, key, scale=1):
    return [scale * each[key] for each in record["evaluations"] if each[key] is not None]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_loss_by_step_has_the_curve_its_average_and_the_epoch_ends(record):
    (ax,) = results.plot_loss_by_step(record).axes
    raw, average, *ends = ax.lines
    first, second = record["curve"]["loss"][:2]
    assert list(raw.get_ydata()) == record["curve"]["loss"]
    assert average.get_color() == LIGHT_BLUE
    assert list(average.get_ydata()[:2]) == pytest.approx([first, (first + 2 * second) / 3])
    assert [end.get_xdata()[0] for end in ends] == [record["steps_per_epoch"], record["steps"]]
    assert all(is_red(end) and end.get_linestyle() == "--" for end in ends)


def test_thousands_of_epochs_are_not_each_marked(record):
    (ax,) = results.plot_loss_by_step(record | {"steps": 5000, "steps_per_epoch": 1}).axes
    assert 10 < len(ax.lines) < 40 and "every 162 epochs" in lines(ax)


def test_metrics_by_step(record):
    bleu, rouge, perplexity = map(lines, results.plot_metrics_by_step(record).axes)
    for line, key, scale in [
        (bleu["smoothing 1"], "bleu_smooth1", 100),
        (bleu["smoothing 2"], "bleu_smooth2", 100),
        (rouge["ROUGE-2"], "rouge_2", 100),
        (rouge["ROUGE-L"], "rouge_l", 100),
        (perplexity["plain"], "perplexity", 1),
        (perplexity["smoothed"], "smoothed_perplexity", 1),
    ]:
        assert list(line.get_xdata()) == column(record, "step")
        assert list(line.get_ydata()) == column(record, key, scale)


@pytest.mark.parametrize(
    "plot, smoothing, keys, scale",
    [
        (results.plot_loss_by_epoch, 0.1, "train_loss smoothed_loss free_smoothed_loss", 1),
        (results.plot_loss_by_epoch, 0.0, "train_loss loss free_loss", 1),
        (results.plot_accuracy_by_epoch, 0.1, "train_accuracy accuracy free_accuracy", 100),
    ],
)
def test_training_is_blue_and_validation_red(record, plot, smoothing, keys, scale):
    record["recipe"]["smoothing"] = smoothing
    training, forced, free = drawn = plot(record).axes[0].lines
    assert [list(line.get_ydata()) for line in drawn] == [
        column(record, key, scale) for key in keys.split()
    ]
    assert (list(training.get_xdata()), list(forced.get_xdata())) == ([1, 2], [0, 1, 2])
    assert training.get_color() == BLUE and is_red(forced) and is_red(free)


def test_the_star_is_on_the_best_epoch_and_not_the_last(record):
    record["best"] = record["evaluations"][1]
    record["best"]["bleu"] = 0.5
    curve, star = results.plot_bleu_by_epoch(record).axes[0].lines
    assert star.get_xydata().tolist() == [[1, 50]] == curve.get_xydata()[1:2].tolist()


def test_runs_with_different_lengths_share_one_axis(record):
    other = copy.deepcopy(record)
    group = {"pairs": 7, "bleu": 0.25, "bleu_interval": [0.125, 0.5]}
    record["test"]["by_length"] = [group | {"words": "1-10"}, group | {"words": "41+"}]
    other["test"]["by_length"] = [group | {"words": "11-20"}]
    (ax,) = results.plot_bleu_by_length({"_a": record, "b": other}).axes
    assert [label.get_text().split()[0] for label in ax.get_xticklabels()] == [
        "1–10",
        "11–20",
        "41+",
    ]
    assert [label.get_text() for label in ax.get_legend().texts] == ["_a", "b"]
    (((x, low), (_, high)),) = ax.containers[1].lines[2][0].get_segments()
    assert (round(x), low, high) == (1, 12.5, 50)


def test_tables(record, runs):
    record["test"] |= {"bleu": 0.2512, "bleu_interval": [0.24, 0.263], "accuracy": 0.5}
    assert results.score_table({"ours": record}, ["BLEU", "Accuracy"], {"BLEU": "24"}).rows == [
        ["Run", "BLEU", "Accuracy"],
        ["Published", "24", "–"],
        ["ours", "25.1 (24.0–26.3)", "50.0%"],
    ]
    with pytest.raises(InputError, match="Unknown column 'Blue'"):
        results.score_table({"ours": record}, ["Blue"])

    both = {"ours": record, "lstm": load_record(runs / "lstm")}
    best = {row: cells for row, *cells in results.best_epoch_table(both).rows}
    assert best["Validation loss"][0] == f"{record['best']['smoothed_loss']:.2f}"
    assert best["Validation loss, free-running"][0] == f"{record['best']['free_smoothed_loss']:.2f}"
    parts = {row: cells for row, *cells in results.parameter_table(both).rows}
    assert parts["total"][0] == f"{sum(record['parameters'].values()):,}"
    assert parts["bridge"] == ["–", "72"]

    record["probes"] = [["A worm.", "un <UNK>."]]
    assert results.probe_table(both).rows == [["Source", "ours"], ["A worm.", "un <UNK>."]]


def test_a_caption_names_data_and_hardware_once(record):
    record["hardware"]["gpu"] = "Some GPU"
    text = results.caption(record, record)
    assert text.count("Some GPU") == text.count("synthetic") == text.count("60 training") == 1


def test_the_shortest_run_gives_a_self_contained_page_and_leaves_no_trace(runs, tmp_path):
    mine, size = plt.figure(), list(plt.rcParams["figure.figsize"])
    with warnings.catch_warnings(action="error"):
        path = write_report([runs / "quick"], tmp_path / "new" / "folder")
    assert plt.get_fignums() == [mine.number] and list(plt.rcParams["figure.figsize"]) == size
    plt.close(mine)

    page = Page(path)
    addresses = [value for _, tag in page.tags for k, value in tag.items() if k in ("src", "href")]
    assert all(address.startswith("data:") for address in addresses)
    inside = {base64.b64decode(tag["src"].split(",")[1]) for n, tag in page.tags if n == "img"}
    assert len(inside) == 7 and inside == {png.read_bytes() for png in path.parent.glob("*.png")}
    assert results.score_table({"": load_record(runs / "quick")}, ["BLEU"]).rows[1][1] in page.text


def test_a_users_text_stays_text(runs, tmp_path, capsys, few_figures):
    name, data = "<i>$\\nosuch{x}$ 翻译 & co", '"><b>$x^$ 语料</b>'
    record = load_record(runs / "lstm")
    record["data"]["name"], record["probes"] = data, [["<s>one</s>", "<UNK>"]]
    (tmp_path / name).mkdir()
    (tmp_path / name / "record.json").write_text(json.dumps(record))
    capsys.readouterr()
    with warnings.catch_warnings(action="error"):  # as a formula, either text would not parse
        page = Page(write_report([tmp_path / name], tmp_path / "out"))
    assert not {"i", "b", "s", "unk"} & {tag for tag, _ in page.tags}
    assert {name, "<s>one</s>", "<UNK>"} <= set(page.text) and data in "".join(page.text)
    assert len(capsys.readouterr().err.splitlines()) == 1  # for all the missing letters


def test_several_runs_are_laid_over_one_another(runs, tmp_path, monkeypatch, few_figures):
    drawn = {}
    monkeypatch.setattr(report._Page, "figure", lambda _, __, f, name, ___: drawn.update({name: f}))
    names = ["iwslt17", "lstm"]
    write_report([runs / name for name in names], tmp_path)
    records = [load_record(runs / name) for name in names]
    for file, wanted in [
        ("runs-validation-bleu", [column(record, "bleu", 100) for record in records]),
        ("runs-validation-loss", [column(record, "loss") for record in records]),
    ]:
        (ax,) = drawn[f"{file}.png"].axes
        assert [list(line.get_ydata()) for line in ax.lines] == wanted
        assert [text.get_text() for text in ax.get_legend().texts] == names
    curves = drawn["runs-training-loss.png"].axes[0].lines
    assert [list(line.get_xdata()) for line in curves] == [r["curve"]["step"] for r in records]


def test_a_report_replaces_its_own_files_and_no_others(runs, record, tmp_path, few_figures):
    record["data"]["checksums"]["test"] = "another test set"
    (tmp_path / "lstm.json").write_text(json.dumps(record | {"architecture": "lstm"}))
    out = tmp_path / "out"
    text = Page(write_report([runs / "lstm", tmp_path / "lstm.json"], out)).text
    assert {"1: lstm", "2: lstm"} <= set(text) and "do not rank" in "".join(text)
    (out / "1-loss-by-step.png").rename(out / "kept.png")
    (out / "notes.txt").write_text("mine")

    assert "do not rank" not in "".join(Page(write_report([runs / "lstm"], out)).text)
    drawn = {"report.html", "bleu-by-length.png", "loss-by-step.png"}
    assert set(contents(out)) == drawn | {"kept.png", "notes.txt"}

    (out / "report.html").write_text("mine too")
    (out / "loss-by-step.png").unlink()
    before = contents(out)
    with pytest.raises(InputError, match="report.html is not from a report"):
        write_report([runs / "lstm"], out)
    assert contents(out) == before
    with pytest.raises(InputError, match="notes.txt is a file"):
        write_report([runs / "lstm"], out / "notes.txt")


@pytest.mark.parametrize("damage", [{"test": {}}, {"best": None}, {"curve": 3}, {"recipe": []}])
def test_a_damaged_record_is_named(record, tmp_path, damage):
    (tmp_path / "edited.json").write_text(json.dumps(record | damage))
    with pytest.raises(InputError, match="edited.json"):
        write_report([tmp_path / "edited.json"], tmp_path / "out")
    assert not (tmp_path / "out").exists() and not plt.get_fignums()


def test_nothing_to_report(tmp_path):
    for given, message in [([], "one or more"), ("run", "a list"), ([tmp_path], "record.json")]:
        with pytest.raises(InputError, match=message):
            write_report(given, tmp_path / "out")
