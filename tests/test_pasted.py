"""`translate` on what people paste: with toy functions for the rules, and with real models."""

import io
import itertools
import re
import sys
import unicodedata
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from transformer_scratch import InputError, Translator, cli
from transformer_scratch.corpora import builtin_corpus
from transformer_scratch.tokenizers import train_tokenizer
from transformer_scratch.transformer import Transformer, TransformerConfig
from transformer_scratch.translator import pasted as _pasted
from transformer_scratch.translator.pasted import passages

CORPUS = builtin_corpus(train=100, valid=1, test=20)


@pytest.fixture(scope="module")
def bundled():
    return Translator.load()


def through(lines, model, tgt="de"):
    """The lines' translations by a toy `model`, and all that it was given to read."""
    read = []

    def translate(sentences):
        read.extend(sentences)
        return list(map(model, sentences))

    pasted = _pasted.Pasted(translate, lambda text: [9, 9] * len(text.split()), "en", tgt, 1024)
    return list(pasted.carry_out([(p, pasted.plan(p)) for p in passages(lines)])), read


def command(*arguments, stdin=""):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin.encode()))))
        return cli.main(["translate", *arguments])


def test_ordinary_sentences_are_the_models_own(bundled):
    lines = [source for source, _ in CORPUS.test] + [
        'He said, "Stop. Go home."',
        "Dr. Smith isn't here; call him (or me) later...",
        "  I have 3 dogs.\n",
        "It costs 1,000 dollars.",
        "I",
        "",
    ]
    assert bundled.translate(lines, 1) == bundled.translate(lines, 1, raw=True)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.text("AaBbé中ℹ½ -,'\".?", max_size=8))
def test_the_fast_path_is_only_faster(line):
    fast = through([line], "[{}]".format)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_pasted, "_is_ordinary", lambda line: False)
        slow = through([line], "[{}]".format)
    assert fast[0][0].split() == slow[0][0].split()


def test_a_paragraph_is_its_sentences_on_one_line(bundled):
    sentences = ["I lost my key.", "Did you see it?", "Mr. Brown was at home.", "We were late."]
    parts = bundled.translate(sentences, raw=True)
    assert bundled.translate([" ".join(sentences), "", "  ".join(sentences[:2])]) == [
        " ".join(parts),
        "",
        " ".join(parts[:2]),
    ]
    assert bundled.translate(" ".join(sentences), raw=True) != " ".join(parts)


@pytest.mark.parametrize(
    ("line", "read", "output"),
    [
        ("Go at 5 p.m. on Monday. Why?", ["Go at 5 p.m. on Monday.", "Why?"], None),
        ('"Stop. Go home."', ["Stop.", "Go home."], None),
        ("<i>Stop.</i> <b>Go home.</b>", ["Stop.", "Go home."], None),
        ("Stop! 🛑 Go home (why?).", ["Stop!", "Go home (why?)."], None),
        ("1. Close it.", ["Close it."], None),
        ("停。回家。", ["停。", "回家。"], None),
        ("* Close the **door** :)", ["Close the door"], None),
        ("👩🏽‍💻 I code, 🇩🇪 you 1️⃣ too❤️!", ["I code, you too!"], None),
        ('{\\an8}- <font color="red">Salt &amp; oil</font>', ["Salt oil"], None),
        ("Is <s> or <pad> $x$?", ["Is <s> or <pad> $x$?"], None),
        ("See https://a.org/x---y_(z)?q=1. Now.", ["See Tom.", "Now."], None),
        ("写信给a@b.org或看t.co。", ["写信给Tom或看Boston。"], None),
        ("Ask Tom at Tom@Example.org or @ann.", ["Ask Tom at Boston or John."], None),
        ("GO TO example.org/Door. It's open.", ["Go to Tom.", "It's open."], None),
        ("NO, I DON'T TAKE 5 mg!", ["No, I don't take 5 mg!"], None),
        ("The cafe\u0301.\nA\ud800 b.", ["The café.", "A? b."], "The café. A? b."),
    ],
)
def test_what_the_model_reads(line, read, output):
    (got,), seen = through([line], str)
    assert got == (output or line)
    assert " ".join(seen) == " ".join(read) and len(seen) >= len(read)


@pytest.mark.parametrize(
    "line",
    ["👍", "-----", " * * *", "42", "3.5 kg", "…?!", "<i>♪</i>", "www.example.org", "a@b.org\t:)"],
)
def test_a_line_without_words_comes_back_as_it_is(line):
    assert through([line, line + "\r\n", " \t"], "[{}]".format) == ([line, line, ""], [])


def test_capitals_give_the_ordinary_translation_in_capitals(bundled):
    lines = ["Please close the window.", "I think Tom lives in Boston.", "Don't go. I need you."]
    wanted = [line.upper() for line in bundled.translate(lines)]
    assert bundled.translate(map(str.upper, lines)) == wanted


def test_numbers_addresses_and_emoji_survive_the_bundled_model(bundled, capsys):
    lines = {
        "My room number is 407.": "407",
        "The book costs €73.": "€73",
        "The bus leaves at 17:48.": "17:48",
        "Take 7.5 mg every morning.": "7.5 mg",
        "It is -15 degrees outside.": "-15",
        "Write to ann.lee@example.org.": "ann.lee@example.org",
        "Please visit https://example.org/a?b=1.": "https://example.org/a?b=1",
        "I love my cat 🐈.": "Katze 🐈.",
    }
    raw = bundled.translate(lines, raw=True)
    assert sum(kept not in line for kept, line in zip(lines.values(), raw)) >= 6
    for kept, line in zip(lines.values(), bundled.translate(lines)):
        assert kept in line and re.findall(r"\d+", line) == re.findall(r"\d+", kept), line
        assert "Dollar" not in line
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("source", "right", "tgt"),
    [
        ("It is 1,200.5 km.", "Es sind 1.200,5 km.", "de"),
        ("It is 12000.", "C'est 12\u202f000.", "fr"),
        ("At 14:35 or 7:00.", "Um 14.35 oder sieben Uhr.", "de"),
        ("I have 45 or 100.", "Ich habe fünfundvierzig oder hundert.", "de-AT"),
        ("The 3rd day.", "Il terzo giorno.", "it"),
        ("It is $30.", "Es sind 30 Dollar.", "de"),
        ("Room 407.", "غرفة ٤٠٧.", "ar"),
        ("Room 407.", "房间是407号。", "a column"),
        ("Gate B52.", "tor b52.", "de"),
    ],
)
def test_a_number_in_the_languages_own_form_is_no_fault(source, right, tgt, capsys):
    assert through([source], lambda _: right, tgt) == ([right], [source])
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("source", "wrong", "lost"),
    [
        ("It is 2.5 now.", "Es ist 25.", "2.5"),
        ("It is 1,250.50 now.", "Es ist 1,250,50.", "1,250.50"),
        ("It is 0.125 now.", "Es ist 125.", "0.125"),
        ("It is -15 now.", "Es ist 15.", "-15"),
        ("It is 20 now.", "Es ist fünfundzwanzig.", "20"),
        ("It is €45 now.", "Es sind 45 Dollar.", "€45"),
        ("It is 25 mg now.", "Es ist 25 Uhr.", "25 mg"),
        ("It is 99 by 99.", "Es ist 99.", "99"),
        ("It is a@b.org now.", "Es ist so.", "a@b.org"),
    ],
)
def test_what_cannot_be_placed_is_kept_and_its_line_named(source, wrong, lost, capsys):
    outputs, _ = through(["Hi. Ho.", "", source], lambda _: wrong)
    assert outputs[2] == f"{wrong} {lost}"
    (said,) = capsys.readouterr().err.splitlines()
    assert said.startswith("Line 3:") and lost in said


def test_literals_follow_their_stand_ins_when_the_order_changes(capsys):
    def backwards(sentence):  # and it cannot copy a number of three digits
        return " ".join(re.sub(r"\d{3}", "1", sentence).split()[::-1])

    outputs, _ = through(["from 407 by 30 to 815 at a@b.org or c@d.org"], backwards)
    assert outputs == ["c@d.org or a@b.org at 815 to 30 by 407 from"]
    assert capsys.readouterr().err == ""


SRT = """1
00:00:01,200 --> 00:00:03,400 X1:40
<i>I did not know that you</i>
<i>had bought the tickets.</i>

2
00:00:04,000 --> 00:00:06,750
- Who is it?
- It is me
""".split("\n")
VTT = """\ufeffWEBVTT - A film
Kind: captions

STYLE
::cue { color: red }

NOTE This is
a comment.

first cue
00:01.200 --> 00:03.400 align:start line:0
<v Ann Lee>Where is
my coat?""".split("\n")


@pytest.mark.parametrize(
    ("film", "spoken", "read"),
    [
        (
            SRT,
            [2, 3, 7, 8],
            ["I did not know that you had bought the tickets.", "Who is it?", "It is me"],
        ),
        (VTT, [11, 12], ["Where is my coat?"]),
    ],
)
def test_only_spoken_lines_of_subtitles_change(film, spoken, read, bundled):
    assert through(film, str) == (film, read)
    output = bundled.translate(film, 1)
    assert [n for n, (a, b) in enumerate(zip(film, output, strict=True)) if a != b] == spoken
    assert re.findall("<.*?>", "".join(output)) == re.findall("<.*?>", "".join(film))
    assert list(bundled.stream(film, 1, chunk=1)) == output


@pytest.mark.parametrize("translation", ["Ja", "", "我的外套在哪里？"])
def test_a_short_or_unspaced_translation_does_not_end_its_cue(translation):
    output, _ = through(VTT, lambda _: translation)
    assert len(output) == len(VTT) and all(line.strip() for line in output[-2:])
    assert "".join(output[-2:]).replace("\u200b", "") == "<v Ann Lee>" + translation


def test_each_line_is_answered_before_the_next_is_read(bundled):
    asked = []
    typed = (asked.append(line) or line for line in itertools.cycle(["where is", "12", "HI. GO."]))
    answers = bundled.stream(typed, 1, chunk=1)
    assert [len(asked) for _ in itertools.islice(answers, 4)] == [1, 2, 3, 4]


def test_the_limit_is_on_a_sentence_and_earlier_lines_are_kept(bundled):
    long = "It is cold. " * 300
    answers = bundled.stream([long, "a.org/" + "x" * 3000, "Hi. A" + " door" * 2000], 1)
    assert next(answers) == ("Es ist kalt. " * 300).strip() and next(answers).endswith("xxx")
    with pytest.raises(InputError, match="Line 3 has 2,001 tokens"):
        next(answers)
    answers = bundled.stream([*SRT[:3], None], 1)
    assert len(list(itertools.islice(answers, 3))) == 3
    with pytest.raises(InputError, match="Line 4 is a NoneType"):
        next(answers)


@pytest.mark.parametrize(("kind", "lowercase"), [("word", True), ("bpe", False)])
def test_an_untrained_model_loses_nothing(kind, lowercase):
    torch.manual_seed(0)
    texts = [side for pair in CORPUS.train for side in pair]
    tokenizer = train_tokenizer(kind, texts, 320, lowercase=lowercase)
    model = Transformer(TransformerConfig(len(tokenizer), len(tokenizer), 16, 2, 16, 1, 1))
    translator = replace(Translator(model, tokenizer, tokenizer), src="English", tgt="")
    output = translator.translate(["THE CAT. A dog 🐶", "Pay €407 to A@b.org.", "--", *SRT], 1)
    assert len(output) == 3 + len(SRT) and output[0].endswith("🐶")
    assert "€407" in output[1] and "A@b.org" in output[1] and output[2:5] == ["--", *SRT[:2]]


BITS = [
    *'aB .,!-*<>"(1é中。🐶\n\u200d@:',
    "<i>",
    "</i>",
    "x.org",
    "407",
    "€",
    " mg",
    "No. ",
    SRT[1],
]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.lists(st.sampled_from(BITS), max_size=12).map("".join), max_size=4))
def test_any_text_gives_a_line_for_a_line_and_loses_no_character(lines):
    def letters(texts):
        return sorted(
            re.sub(r"[\s\u200b]", "", unicodedata.normalize("NFC", "".join(texts))).lower()
        )

    output, _ = through(lines, str)
    assert len(output) == len(lines) and "\n" not in "".join(output)
    assert letters(output) == letters(lines)


def test_the_command_takes_raw(bundled, capsys):
    line = "THE ROOM IS 608."
    assert command(line) == command("--raw", line) == 0
    default, raw = capsys.readouterr().out.splitlines()
    assert default == bundled.translate(line) != raw == bundled.translate(line, raw=True)


def test_the_command_gives_numbered_rows_for_n_best(bundled, capsys):
    assert command("--n-best", "2", stdin="Thank you!\n\nI am tired.\n" + "a " * 2000) == 2
    out, err = capsys.readouterr()
    assert out.splitlines() == [
        f"{number}\t{score:.4f}\t{text}"
        for number, line in [(1, "Thank you!"), (3, "I am tired.")]
        for text, score in bundled.n_best(line, 2)
    ]
    assert out.count("\n") == 4 and "Line 4" in err
