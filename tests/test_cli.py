"""The command line: in this process where possible, and as a real one for pipes and signals."""

import io
import itertools
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import typing
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest
import sacrebleu
import typer

from transformer_scratch import cli, metrics
from transformer_scratch.cache import KeyValueCache
from transformer_scratch.cli import flags as _flags
from transformer_scratch.cli.commands import app
from transformer_scratch.corpora import files as files
from transformer_scratch.corpora import loading as corpora
from transformer_scratch.corpora.grammar import generate
from transformer_scratch.figures import report
from transformer_scratch.runs.recipes import Recipe
from transformer_scratch.translator import Translator

PROGRAM = [sys.executable, "-m", "transformer_scratch.cli"]
SIZES = "width=32 feed_forward=32 encoder_layers=1 decoder_layers=1 vocab_size=400 batch_tokens=400"
QUICK = "--set beam=1 --set evaluations=1 --set bfloat16=false --device cpu"
TINY = " ".join(f"--set {setting}" for setting in SIZES.split()) + f" {QUICK}"
PAIRS = [(example.source, example.target) for example in generate(200)]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, pipes and terminals")


class Result(NamedTuple):
    code: int
    out: str
    err: str


def run(command, stdin=b""):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
        return Result(cli.main(shlex.split(command)), out.getvalue(), err.getvalue())


def ok(command, stdin=b""):
    result = run(command, stdin)
    assert result.code == 0, result.err
    return result


def as_json(command, stdin=b""):
    return json.loads(ok(f"{command} --json", stdin).out)


def write(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def read(name):
    return json.loads(Path(name).read_bytes())


@contextmanager
def started(command, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*PROGRAM, *shlex.split(command)], **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder of text files and one German-English run, with what its training printed."""
    folder = tmp_path_factory.mktemp("cli")
    with chdir(folder):
        english, german = zip(*PAIRS)
        write("phrases.csv", ["English;German", *map(";".join, PAIRS), "Alone;"])
        for name, lines in {"c.en": english, "c.de": german, "a.txt": german}.items():
            write(name, lines)
        write("b.txt", english)
        write("worse.de", [" ".join(line.split()[1:]) for line in german])
        write("short.de", german[:150])
        write("empty.txt", [])
        Path("windows.de").write_bytes(Path("c.de").read_text("utf-8").encode("cp1252"))
        result = ok(f"train --data phrases.csv --src de --steps 60 {TINY} --set lr=0.02 --out run")
    return folder, result


@pytest.fixture(autouse=True)
def workspace(trained, tmp_path, monkeypatch):
    shutil.copytree(trained[0], tmp_path / "work")
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("TRANSFORMER_SCRATCH_DATA", str(tmp_path / "no-data"))


def test_help_score_and_compare_import_no_torch():
    commands = [f"{name} --help" for name in typer.main.get_command(app).commands]
    commands += ["--help", "--version", "score c.de c.de", "compare c.de c.de worse.de"]
    program = f"""
import sys
from transformer_scratch.cli import main
assert not any(main(command.split()) for command in {commands})
assert not {{"torch", "matplotlib"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_train_sets_the_wait_policy_before_torch_loads(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY")
    program = """
import os, sys
from transformer_scratch.cli import main
assert main(["train", "--set", "lr=fast"]) == 2 and "torch" not in sys.modules
assert os.environ["OMP_WAIT_POLICY"] == "passive"
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_manual_has_every_flag_of_every_command():
    page = (Path(__file__).parent.parent / "nbs/manual/commands.qmd").read_text("utf-8")
    sections = {part.split()[0].strip("`"): part for part in page.split("\n## ")}
    for name, command in typer.main.get_command(app).commands.items():
        flags = {flag for p in command.params for flag in p.opts if flag.startswith("--")}
        assert flags <= set(re.findall(r"--[a-z-]+", sections[name])), name


MISTAKES = {
    "transalte": "transalte",
    "train --recipe quik": "quik",
    "train --set widht=3": "Did you mean width?",
    "train --set lr": "KEY=VALUE",
    "train --set heads=3": "heads=3",
    "train --minutes 0": "minutes",
    "train --minutes 5m": "--minutes",
    "train --steps 1 --epochs 1": "exactly one",
    "train --seed -1": "--seed",
    "train --device gpu": "gpu",
    "train --data missing.csv": "missing.csv",
    "train --data multi30k": "multi30k",
    "train --recipe iwslt17": "iwslt17",
    "train --src-file a.txt": "--tgt-file",
    "train --src-file c.en --tgt-file short.de": "150",
    "train --data c --set init=missing": "missing",
    "train --out run": "--resume",
    "train --out .": "not empty",
    "train --out ''": "--out is empty",
    "train --out c.en/run": "c.en",
    "train --out ~no-such-user/run": "home folder",
    f"train --data phrases.csv --src de --steps 9 {TINY} --out run --resume": "steps was 60",
    "translate --model missing Hallo": "missing",
    "translate --model run --beam 0 Hallo": "--beam",
    "translate --model run --input missing.txt": "missing.txt",
    "translate --model run --input run": "run cannot be read",
    "translate --model run --input windows.de": "--encoding",
    "translate --model run --input c.de Hallo": "not both",
    "translate --model run T\udcfcr": "UTF-8",
    "translate --model run --input c.de --output ./run/../c.de": "is the input",
    "translate --model run --input missing.txt --output c.en": "missing.txt",
    "translate --model run --input windows.de --output c.en": "--encoding",
    "translate --model run --output run Hallo": "no plain file",
    "translate --model run --output missing/out Hallo": "missing",
    "score c.de": "REF",
    "score missing.txt c.de": "missing.txt",
    "score short.de c.de": "short.de has 150 lines, but c.de has 200",
    "score c.de c.de short.de": "short.de has 150 lines",
    "score empty.txt empty.txt": "empty.txt is empty",
    "score - -": "standard input",
    "score c.de c.de --tokenize klingon": "13a",
    "score c.de c.de --encoding klingon": "klingon",
    "compare c.de c.de short.de": "short.de has 150 lines",
    "compare c.de c.de": "three files",
    "compare c.de c.de c.de --data c": "Only models",
    "compare c.de c.de c.de --models run run": "or else",
    "compare --models run": "2 arguments",
    "compare --models run missing": "missing",
    "compare --models run bundled": "opposite directions",
    "train --set lr=1e300": "lr must be at most",
    "train --set architecture=gru": "lstm-attention",
    "train --data c --held-out 100": "--held-out 100",
    "train --data builtin --held-out 5": "--held-out",
    "train --out run --resume --seed 1": "seed was 0",
    "train --out run --resume --recipe base": "recipe was 'laptop'",
    "train --out run --resume --src en": "src was 'de'",
    "evaluate --data c": "--model",
    "evaluate --model run --split dev": "valid",
    "evaluate --model run --data c --src fr": "fr",
    "data": "Name a corpus",
    "data phrases.csv --tgt French": "French",
    "report missing": "missing",
    "report run --out c.en": "c.en",
    "export --model run --format onnx --out x": "onnx",
    "export --model run --format int8 --out run": "not empty",
    "export --model run --format low-rank --rank-share 2 --out x": "share",
}


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("command", MISTAKES, ids=ascii)
def test_a_mistake_exits_2_names_its_cause_and_changes_nothing(command):
    before = contents()
    code, out, err = run(command)
    assert (code, out, err.count("Error:")) == (2, "", 1)
    assert MISTAKES[command] in err.partition("Error:")[2]
    assert contents() == before


@pytest.mark.parametrize("flags", ["--set lr=fast", "--out run", "--out .", "--set init=missing"])
def test_cheap_checks_come_before_the_data_is_read(flags, monkeypatch):
    monkeypatch.setattr(corpora, "load_corpus", lambda *_, **__: pytest.fail("read the data"))
    assert run(f"train --data c {flags}").code == 2


def test_the_machines_faults_get_a_message_and_bugs_keep_their_traceback(monkeypatch):
    def failing_with(error):
        def fail(*_):
            raise error

        monkeypatch.setattr(files, "read_lines", fail)
        return run("score c.de c.de")

    denied = failing_with(PermissionError(13, "Permission denied", "c.de"))
    assert denied.code == 2 and "c.de: Permission denied" in denied.err
    for error in (MemoryError(), RuntimeError("CUDA out of memory.")):
        assert "Out of memory" in failing_with(error).err
    with pytest.raises(RuntimeError, match="a bug"):
        failing_with(RuntimeError("a bug"))


@pytest.mark.parametrize(
    "flags", ["", "--lowercase", *(f"--tokenize {t}" for t in ("char", "none", "zh"))]
)
def test_score_equals_sacrebleu(flags):
    write("hyp", [line.capitalize() for line in Path("worse.de").read_text("utf-8").splitlines()])
    hyp, *refs = (Path(name).read_text("utf-8").splitlines() for name in ("hyp", "c.de", "c.en"))
    lowercase, tokenize = flags == "--lowercase", flags.partition(" ")[2] or "13a"
    scores = as_json(f"score hyp c.de c.en {flags}")
    oracle = sacrebleu.BLEU(lowercase=lowercase, tokenize=tokenize)
    assert scores["bleu"] == pytest.approx(oracle.corpus_score(hyp, refs).score, abs=1e-9)
    chrf = sacrebleu.CHRF(lowercase=lowercase).corpus_score(hyp, refs).score
    assert scores["chrf"] == pytest.approx(chrf, abs=1e-9)
    assert scores["signature"].split("|")[:5] == str(oracle.get_signature()).split("|")[:5]
    assert f"{scores['bleu']:.2f}" in ok(f"score hyp c.de c.en {flags}").out


def test_every_way_to_split_text_is_a_flag_and_a_setting():
    assert set(typing.get_args(_flags.Splitter)) == set(metrics._SPLITTERS)
    assert [Recipe(tokenize=name).tokenize for name in metrics._SPLITTERS] == [*metrics._SPLITTERS]


def test_score_reads_files_as_people_save_them():
    clean = as_json("score worse.de c.de")
    text = Path("worse.de").read_text("utf-8")
    for saved in (text.encode("utf-16"), text.replace("\n", "\r\n").encode(), text[:-1].encode()):
        assert as_json("score - c.de", saved) == clean
    assert as_json("score - c.de", f"{text}\n\n".encode()) == clean
    assert as_json("score windows.de windows.de --encoding cp1252")["rouge_l"] == 100


def test_an_empty_last_hypothesis_is_scored():
    write("ref", ["der Hund läuft durch den Park", "guten Morgen"])
    scores = as_json("score - ref", "der Hund läuft durch den Park\n\n".encode())
    assert round(scores["bleu"], 4) == 71.6531


def test_score_says_why_bleu_is_0():
    write("morning", ["Guten Morgen"])
    _, out, err = ok("score morning morning --json")
    assert json.loads(out)["bleu"] == 0 and "4-grams" in err


@pytest.mark.parametrize(
    ("hyp", "ref"),
    [("猫把窗户打开了。", "猫把门打开了。"), ("猫が窓を開けました。", "猫がドアを開けました。")],
)
def test_text_without_spaces_is_scored_by_its_characters(hyp, ref):
    write("hyp", [hyp])
    write("ref", [ref])
    _, out, err = ok("score hyp ref --json")
    bleu = sacrebleu.corpus_bleu([hyp], [[ref]], tokenize="char").score
    for scores in (json.loads(out), (pair := as_json("compare ref hyp ref")) | pair["a"]):
        assert scores["bleu"] == pytest.approx(bleu) and "tok:char" in scores["signature"]
    assert err == "" and "tok:13a" in ok("score hyp ref --tokenize 13a").out


def test_a_table_is_not_scored_as_sentences_but_a_stray_tab_is_text():
    german = [target for _, target in PAIRS]
    write("ragged", [line + f"\t{line}" * (n % 20 == 3) for n, line in enumerate(german)])
    for command in ("score c.de ragged", "score ragged c.de", "compare ragged c.de c.de"):
        code, out, err = run(command)
        assert (code, out) == (2, "") and "ragged has tabs between columns, from line 4" in err
    write("stray", [german[0].replace(" ", "\t"), *(f"\t{line}\t" for line in german[1:])])
    assert as_json("score c.de stray")["bleu"] == pytest.approx(100)


def test_compare_finds_the_better_system():
    result = as_json("compare c.de worse.de c.de")
    assert result["a"]["bleu"] == as_json("score worse.de c.de")["bleu"]
    assert result["a"]["bleu_interval"][0] < result["a"]["bleu"] < result["a"]["bleu_interval"][1]
    assert result["difference"] == pytest.approx(100 - result["a"]["bleu"])
    assert "B is better" in ok("compare c.de worse.de c.de").out
    assert "A is better" in ok("compare c.de c.de worse.de").out
    assert "chance" in ok("compare c.de worse.de worse.de").out


def test_data_describes_each_form_alike():
    table = as_json("data phrases.csv")
    assert (table["pairs"], table["dropped"]) == (200, {"empty side": 1})
    assert table["splits"] == {"train": 180, "valid": 10, "test": 10}
    for where in ("c", "--src-file b.txt --tgt-file a.txt"):
        assert as_json(f"data {where}")["examples"] == table["examples"]
    assert as_json("data phrases.csv --src 2 --tgt English")["src"] == "de"
    text = ok("data phrases.csv").out
    assert all(part in text for part in ("train 180", "empty side 1", *table["examples"][0]))


def test_files_that_drift_are_refused_unless_trusted():
    english, german = zip(*((each.source, each.target) for each in generate(600)))
    write("drift.en", english[:-1])
    write("drift.de", german[:100] + german[101:])
    for command in ("data", "train --data", "evaluate --model run --data"):
        assert "--trust-alignment" in run(f"{command} drift").err
    assert as_json("data drift --trust-alignment")["pairs"] == 599


def test_train_ends_with_samples_scores_and_figures(trained):
    _, out, err = trained[1]
    test = read("run/record.json")["test"]
    low, high = (100 * end for end in test["bleu_interval"])
    assert f"{100 * test['bleu']:.2f}  (95 % interval {low:.2f} to {high:.2f})" in out
    sources = [source for source, _ in read("run/held_out.json")["test"][:3]]
    for source, sample in zip(sources, Translator.load("run").translate(sources, 1, raw=True)):
        assert f"source     {source}\nmodel      {sample}\n" in out
    assert "Exact match" in out and "synthetic" not in out
    assert Path(out.split()[-1]).is_file()
    assert "validation BLEU" in err and "validation BLEU" not in out


def test_without_data_train_says_synthetic_and_resume_finds_the_folder(monkeypatch):
    small = corpora.builtin_corpus(100, 5, 5)
    monkeypatch.setattr(corpora, "builtin_corpus", lambda: small)
    monkeypatch.setattr(report, "write_report", lambda *_: "")
    _, out, err = ok(f"train --steps 1 {TINY}")
    assert "instead of Multi30k" in err and "synthetic" in out and "runs/quick" in out
    assert "steps was 1" in run(f"train --steps 2 {TINY} --resume").err
    assert as_json("evaluate --model runs/quick --beam 1")["synthetic"]


def test_fine_tuning_follows_the_models_direction(monkeypatch):
    monkeypatch.setattr(report, "write_report", lambda *_: "")
    ok(f"train --data c --set init=run --steps 1 {QUICK} --seed 3")
    tuned = Translator.load("runs/quick-c-tuned-seed3")
    assert (tuned.src, tuned.tgt) == ("de", "en")


def test_evaluate_repeats_the_test_of_the_run(tmp_path):
    test = read("run/record.json")["test"]
    for where in ("--data phrases.csv", "--data c", "--src-file a.txt --tgt-file b.txt"):
        scores = as_json(f"evaluate --model run --beam 1 {where}")
        assert (scores["src"], scores["pairs"]) == ("de", 10)
        assert scores["chrf"] == 100 * test["chrf"]
        assert scores["accuracy"] == pytest.approx(100 * test["accuracy"])
        assert scores["perplexity"] == pytest.approx(test["perplexity"])
    with chdir(tmp_path):  # it finds its data from anywhere
        assert as_json("evaluate --model work/run --beam 1")["chrf"] == 100 * test["chrf"]
    assert "model is for de to en" in ok("evaluate --model run --beam 1 --data c --src en").err
    scores = as_json("evaluate --model run --beam 1 --split all --tokenize char --lowercase")
    assert scores["pairs"] == 200 and "case:lc|eff:no|tok:char" in scores["signature"]


def test_a_model_of_unnamed_sides_reads_named_ones():
    config = read("run/config.json") | {"src": "source", "tgt": "target"}
    Path("run/config.json").write_text(json.dumps(config))
    assert as_json("evaluate --model run --beam 1 --data c")["src"] == "en"


def test_translate_writes_one_line_for_each():
    lines = [PAIRS[0][0], "", "one\rtwo\u2028three\x85four\ffive", "  ", PAIRS[1][0]]
    expected = Translator.load().translate(lines, 2)
    assert [bool(line) for line in expected] == [True, False, True, False, True]
    write("input", lines)
    for where in ("--input input", "", "-", shlex.join(lines), shlex.quote("\n".join(lines))):
        result = ok(f"translate --beam 2 {where}", Path("input").read_bytes())
        assert (result.out.split("\n"), result.err) == ([*expected, ""], "")
    assert ok("translate --model run").out == ""


def test_a_line_break_from_the_model_does_not_add_a_line(monkeypatch):
    monkeypatch.setattr(Translator, "stream", lambda *_, **__: iter(["one\ntwo"]))
    assert ok("translate --model run eins").out == "one two\n"


@pytest.mark.parametrize("flags", ["", "--n-best 1"])
def test_no_cache_gives_the_same_translation_without_the_cache(flags, monkeypatch):
    command = f"translate --beam 2 {flags} '{PAIRS[0][0]}'"
    cached = ok(command).out.split("\t")[-1]
    monkeypatch.setattr(KeyValueCache, "__init__", lambda *_, **__: pytest.fail("made a cache"))
    assert ok(f"{command} --no-cache").out.split("\t")[-1] == cached
    with pytest.raises(pytest.fail.Exception):
        run(command)


def test_translate_notices_a_forgotten_flag_or_quotes():
    assert "--input c.de" in ok("translate --model run c.de").err
    assert "quotes" in ok("translate --model run Guten Morgen").err


def test_translate_keeps_the_lines_before_a_bad_one():
    code, out, err = run("translate --model run", b"Hund\n" + b"Hund " * 2000)
    assert (code, out.count("\n")) == (2, 1) and "Line 2" in err


def test_output_holds_in_utf8_what_would_be_printed():
    printed = ok("translate 'Open the door.' '' 'The door is open.'").out
    assert ok("translate --output c.de 'Open the door.' '' 'The door is open.'").out == ""
    assert Path("c.de").read_bytes() == printed.encode() and not printed.isascii()
    assert not list(Path().glob("*.partial"))


def test_a_failure_keeps_the_old_output_and_the_lines_so_far():
    before = Path("c.en").read_bytes()
    code, _, err = run("translate --model run --output c.en", b"Hund\n" + b"Hund " * 2000)
    assert code == 2 and "c.en.partial" in err and Path("c.en").read_bytes() == before
    assert Path("c.en.partial").read_text("utf-8") == ok("translate --model run Hund").out


@posix
def test_output_follows_a_link_but_never_to_the_input():
    Path("link").symlink_to("c.de")
    Path("c.de").chmod(0o600)
    before = contents()
    assert "is the input" in run("translate --model run --input c.de --output link").err
    with open("c.de") as file, started("translate --output c.de", stdin=file) as process:
        assert b"is the input" in process.stderr.read()
    assert contents() == before
    ok("translate --model run --output link Hund")
    assert Path("link").is_symlink() and Path("c.de").read_text("utf-8").count("\n") == 1
    assert Path("c.de").stat().st_mode & 0o777 == 0o600


def test_translate_reads_only_a_little_ahead(monkeypatch):
    counter = itertools.count()

    class Closed(io.StringIO):
        def write(self, text):
            if text:
                raise BrokenPipeError

    monkeypatch.setattr(files, "read_lines", lambda *_: ("" for _ in zip(range(10**6), counter)))
    with redirect_stdout(Closed()), redirect_stderr(io.StringIO()) as err:
        assert cli.main(["translate", "--model", "run"]) == 1
    assert err.getvalue() == "" and 0 < next(counter) < 20_000


@posix
def test_a_closed_pipe_is_quiet():
    write("many", [PAIRS[0][0], *[""] * 200_000])  # more output than a pipe holds
    with started("translate --input many") as process:
        assert process.stdout.readline().endswith(b"\n")
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", 1)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_reported_once():
    with open("/dev/full", "w") as full, started("score c.de c.de", stdout=full) as process:
        (line,) = process.stderr.read().splitlines()
        assert b"No space" in line and process.wait(60) == 2


def test_output_is_utf8_in_any_locale():
    shutil.copy("c.de", "Tür.de")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    with started("compare c.de c.de Tür.de", env=ascii_only) as process:
        assert "Tür.de".encode() in process.stdout.read()


@posix
def test_a_terminal_is_answered_line_by_line_and_ctrl_c_is_quiet():
    import select

    keyboard, terminal = os.openpty()
    with started("translate --model run", stdin=terminal) as process:
        for _, german in PAIRS[:2]:
            os.write(keyboard, f"{german}\n".encode())
            assert select.select([process.stdout], [], [], 120)[0], "no answer"
            assert process.stdout.readline().decode() == ok(f"translate --model run '{german}'").out
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130 and b"Traceback" not in process.stderr.read()
    os.close(keyboard), os.close(terminal)


@pytest.mark.parametrize(
    ("program", "variables", "start"),
    [
        (".venv/bin/transformer-scratch", {}, ".venv/bin/transformer-scratch train"),
        ("cli.py", {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}, "--nproc-per-node=2 --standalone"),
    ],
)
def test_ctrl_c_while_reading_prints_the_command_as_it_was_started(
    program, variables, start, monkeypatch
):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(corpora, "load_corpus", interrupt)
    monkeypatch.setattr(sys, "argv", [program])
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    handler = signal.getsignal(signal.SIGTERM)
    code, _, err = run("train --data c --resume")
    assert code == 130 and start in err and err.endswith(" train --data c --resume\n")
    assert signal.getsignal(signal.SIGTERM) == handler


@pytest.mark.parametrize("flags", ["int8", "low-rank --rank-share 0.3"])
def test_an_exported_model_is_smaller_and_translates(flags):
    assert ok(f"export --model run --out small --format {flags}").out == "small\n"
    sizes = [Path(name, "model.safetensors").stat().st_size for name in ("small", "run")]
    assert sizes[0] < sizes[1]
    assert ok("translate --model small Hund").out.count("\n") == 1
    assert "Pass --data" in run("evaluate --model small").err


def test_report_prints_its_page():
    page = Path(ok("report run").out.strip())
    assert page.parent == Path("report") and "phrases.csv" in page.read_text("utf-8")
