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
from transformer_scratch.masks import EOS, UNK
from transformer_scratch.tokenizers import train_tokenizer
from transformer_scratch.transformer import Transformer, TransformerConfig
from transformer_scratch.translator.pasted import carry_out, plans
from transformer_scratch.translator.spans import Engine

CORPUS = builtin_corpus(train=100, valid=1, test=20)


class Toy:
    """A tokenizer like T5's: it has a prefix, some whole words, and neither bytes nor Ä and Ö."""

    tokens = ["<pad>", "<s>", "</s>", "<UNK>"]
    tokens += "the we your good go add take no don Tom ökologisch".split()
    tokens += [c for c in map(chr, range(33, 127)) if c not in "<{}~^\\`"]
    tokens += "äöüÜßéá€£°–停回家写信给或看。"
    ids = {token: n for n, token in enumerate(tokens)}

    def __len__(self):
        return len(self.tokens)

    def encode(self, text):
        parts = (part for word in text.split() for part in ([word] if word in self.ids else word))
        return [4, 4, *(self.ids.get(part, UNK) for part in parts)]

    def pieces(self, ids):
        return [self.tokens[n] for n in ids]


def through(lines, model, tgt="de", src="en", score=None):
    """The lines' translations by a toy `model`, and all that it was given to read."""
    read = []

    def translate(sentences):
        read.extend(sentences)
        return [(model(sentence), False) for sentence in sentences]

    engine = Engine(translate, lambda _, targets: list(map(score, targets)), Toy(), Toy(), src, tgt)
    return list(carry_out(list(plans(lines, engine, 2000, 1024)), engine)), read


def forgetful(sentence):
    """A model that copies nothing but plain words, times and numbers below 100."""
    return re.sub(r"[^A-Za-z\d .,:!?'+&-]|\d{3,}|\d+[.,]\d+", "", sentence)


@pytest.fixture(scope="module")
def bundled():
    return Translator.load()


def command(*arguments, stdin=""):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin.encode()))))
        return cli.main(["translate", *arguments])


def test_ordinary_sentences_are_the_models_own(bundled):
    lines = [source for source, _ in CORPUS.test]
    lines += [
        'He said, "Stop. Go home."',
        "Dr. Smith isn't here; call him (or me) later...",
        "I",
        "",
    ]
    assert bundled.translate(lines, 1) == bundled.translate(lines, 1, raw=True)


def test_a_paragraph_is_its_sentences_on_one_line(bundled):
    sentences = ["I lost my key.", "Did you see it?", "Mr. Brown was at home.", "We were late."]
    parts = bundled.translate(sentences, 1, raw=True)
    assert bundled.translate(" ".join(sentences), 1) == " ".join(parts)


@pytest.mark.parametrize("raw", [False, True])
def test_a_string_with_line_breaks_is_its_lines(bundled, raw):
    first, _, last = lines = bundled.translate(["Good morning", "", "I am here."], 1, raw)
    assert bundled.translate("Good morning\n\nI am here.", 1, raw) == "\n".join(lines)
    items = ["Good morning\r\n\r\n", "I am here.\nI am here.\n"]
    assert bundled.translate(items, 1, raw) == [first + "\n", f"{last}\n{last}"]


@pytest.mark.parametrize(
    ("line", "read"),
    [
        ("Go at noon on Monday. Why?", ["Go at noon on Monday.", "Why?"]),
        ("It took approx. 40 days, max. 50. Go.", ["It took approx. 40 days, max. 50.", "Go."]),
        ("It is excl. VAT in vol. two.", ["It is excl. VAT in vol. two."]),
        ("hello there. how are you?", ["hello there.", "how are you?"]),
        ('"Stop. Go home."', ["Stop.", "Go home."]),
        ("<i>Stop.</i> <b>Go home.</b>", ["Stop.", "Go home."]),
        ("Stop! 🛑 Go home (why?).", ["Stop!", "Go home (why?)."]),
        ("    1. Close it.  ", ["Close it."]),
        ("1.2 Closing time", ["1.2 Closing time"]),
        ("停。回家。", ["停。", "回家。"]),
        ("* [x] Close the **door** :)", ["Close the door", "door"]),
        ("👩🏽‍💻 I code, 🇩🇪 you 1️⃣ too❤️!", ["I code, you too!"]),
        ('{\\an8}- <font color="red">Salt &amp; oil</font>', ["Salt &amp; oil"]),
        ("<tr><td>Red wine</td><td>Tea</td></tr>", ["Red wine", "Tea"]),
        ("| Red wine | Tea |", ["Red wine", "Tea"]),
        ("Red wine\tTea", ["Red wine", "Tea"]),
        ("## See [the map](https://a.org/x_(y)) now", ["See the map now", "the map"]),
        ("See https://a.org/x---y?q=a!b. Now.", ["See https://a.org/x---y?q=a!b.", "Now."]),
        ("写信给a@b.org或看t.co。", ["写信给a@b.org或看t.co。"]),
        ("Ask Tom in Łódź or {city}.", ["Ask Tom in Boston or John."]),
        ("GO TO example.org/Door. It's open.", ["Go to example.org/Door.", "It's open."]),
        ("NO, TOM, I DON'T TAKE 5 mg!", ["No, Tom, I don't take 5 mg!"]),
    ],
)
def test_what_the_model_reads(line, read):
    assert through([line], str) == ([line], read)


def test_the_model_reads_the_plain_spelling():
    _, read = through(["The cafe\u0301 isn&#39;t “a\ud800”…"], str)
    assert read == ['The café isn\'t "a?"...']


@pytest.mark.parametrize(
    "line",
    [
        "👍",
        "-----",
        " * * *",
        "42",
        "3.5 kg",
        "…?!",
        "<i>♪</i>",
        "a@b.org\t:)",
        "|--|--|",
        "Привет",
    ],
)
def test_a_line_without_words_comes_back_as_it_is(line):
    assert through([line, " \t"], "[{}]".format) == ([line, ""], [])


@pytest.mark.parametrize(
    "span",
    [
        *"Łódź Tromsø 出口 α ≠ ~20 ±2 10^4 –5 10k +49301234567 ½ CO₂ €407 B5200 piñata".split(),
        *"{name} {{user}} ${code} %d %(count)s %1$s %.2f $HOME <name> my_key print() C++".split(),
        *"a@b.org @ann #tag https://a.org/b_(c)?d=1 /usr/bin ~/.rc C:\\new\\Music $x$".split(),
        *["< 3", "≤ 6", "`make clean`", "<code>a b</code>", "Антон Чехов", "{n, plural, one {a}}"],
    ],
)
def test_a_span_is_carried_past_a_model_that_cannot_copy(span, capsys):
    def model(sentence):
        return (
            forgetful(sentence.replace("ñ", "X"))
            .replace("piXata", "pi\ufffdata")
            .replace("We", "Wir")
        )

    assert through([f"We saw {span} there."], model)[0] == [f"Wir saw {span} there."]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("model", [str, forgetful])
@pytest.mark.parametrize(
    ("source", "right"),
    [
        ("It weighs 2.375 kg.", "It weighs 2,375 kg."),
        ("It has 48,317 or 1,000–2,000.", "It has 48.317 or 1.000–2.000."),
        ("It costs $23,499.95.", "It costs $23.499,95."),
        ("Add .5 ml or 1.5 cups.", "Add 0,5 ml or 1,5 cups."),
        ("| 2.375 | 3.50 |", "| 2,375 | 3,50 |"),
        ("2.375 kg", "2,375 kg"),
        ("Call +1 415 555 0100.", "Call +1 415 555 0100."),
        ("Python 3.11 is in section 2.5 of 1.2.3.", "Python 3.11 is in section 2.5 of 1.2.3."),
        ("Come at 7:30 p.m. on Friday.", "Come at 19:30 on Friday."),
        ("Come at 9 PM or at 12 a.m.", "Come at 21:00 or at 0:00."),
        ("Come 5-7pm.", "Come 17:00-19:00."),
        ("Come from 10 to 4 pm.", "Come from 10:00 to 16:00."),
    ],
)
def test_a_number_keeps_its_value(source, right, model):
    assert through([source], model)[0] == [right]


def test_separators_follow_both_languages():
    assert through(["Um 5 am Tag: 1.250,5 kg."], str, "English", "de")[0] == [
        "Um 5 am Tag: 1,250.5 kg."
    ]
    assert through(["It is 1,250.5 kg."], str, "fr")[0] == ["It is 1\u202f250,5 kg."]


@pytest.mark.parametrize(
    ("source", "right", "tgt"),
    [
        ("It is 1,200.5 km.", "Es sind 1.200,5 km.", "de"),
        ("It is 12000.", "C'est 12\u202f000.", "fr"),
        ("At 14:35 or 7:00.", "Um 14.35 oder sieben Uhr.", "de"),
        ("At 7:30 p.m. or 9 PM.", "Um 19.30 oder 21 Uhr.", "de"),
        ("At 7 in the evening.", "Um 19 Uhr.", "de"),
        ("From 8 to 17.30.", "Von 8 bis 17.30 Uhr.", "de"),
        ("For 5-10 days.", "Für 5 bis 10 Tage.", "de"),
        ("I have 45 or 100.", "Ich habe fünfundvierzig oder hundert.", "de-AT"),
        ("The 3rd day.", "Il terzo giorno.", "it"),
        ("It is $30 or 5%.", "Es sind 30 Dollar oder 5 Prozent.", "de"),
        ("Room 407.", "غرفة ٤٠٧.", "ar"),
        ("Room 407.", "房间是407号。", "a column"),
        ("It is 2.5 now.", "Es ist 2,5.", "a column"),
        ("He is naïve.", "Er ist naiv.", "de"),
    ],
)
def test_a_right_answer_stands(source, right, tgt, capsys):
    assert through([source], lambda _: right, tgt) == ([right], [source])
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("source", "wrong", "lost"),
    [
        ("It is 2.5 now.", "Es ist 25.", "2,5"),
        ("It is 1,250.50 now.", "Es ist 1,250,50.", "1.250,50"),
        ("It is 0.125 now.", "Es ist 125.", "0,125"),
        ("It is -15 now.", "Es ist 15.", "-15"),
        ("It is 20 now.", "Es ist fünfundzwanzig.", "20"),
        ("It is €45 now.", "Es sind 45 Dollar.", "€45"),
        ("It is 25 mg now.", "Es ist 25 Uhr.", "25 mg"),
        ("It is 6:15 pm now.", "Es ist 6:15 Uhr.", "18:15"),
        ("It is 99 by 99.", "Es ist 99.", "99"),
        ("It is a@b.org now.", "Es ist so.", "a@b.org"),
    ],
)
def test_what_cannot_be_placed_is_kept_and_its_line_named(source, wrong, lost, capsys):
    outputs, _ = through(["Hi. Ho.", "", source], lambda _: wrong)
    assert outputs[2] == f"{wrong} {lost}"
    (said,) = capsys.readouterr().err.splitlines()
    assert said.startswith("Line 3:") and lost in said


def test_spans_and_enclosed_phrases_follow_their_words_when_the_order_changes():
    def backwards(sentence):
        return " ".join(forgetful(sentence).split()[::-1])

    lines = ["from 407 by 30 to 815 at a@b.org or {c}", "", "one <a>red door</a> two three four"]
    assert through(lines, backwards)[0][::2] == [
        "{c} or a@b.org at 815 to 30 by 407 from",
        "four three two <a>door red</a> one",
    ]


def test_a_currency_that_the_model_guessed_is_dropped():
    def model(sentence):
        return re.sub(r"\S*?(\d\d)\d*", r"\1 Dollar", sentence)

    assert through(["It is €407."], model)[0] == ["It is €407."]


@pytest.mark.parametrize(
    ("written", "likely", "right"),
    [
        ("Das \ufffdl.", "Das öl.", "Das Öl."),  # by the model's scores
        ("Die \ufffdkologie.", "", "Die Ökologie."),  # by its vocabulary
        ("In \ufffdgypten.", "", "In Ägypten."),  # by the language's names for countries
        ("Das \ufffdzz.", "", None),
        ("Das \ufffdFenster.", "Das Fenster.", None),
        ("Bei No\ufffdl.", "Bei Noöl.", None),
    ],
)
def test_a_letter_that_the_model_lacks_is_found_or_reported(written, likely, right, capsys):
    outputs, _ = through(["", "It is so."], lambda _: written, score=lambda s: 30.0 * (s == likely))
    assert outputs[1] == (right or written)
    assert capsys.readouterr().err[:7] == ("" if right else "Line 2:")


@pytest.mark.parametrize(
    "lines",
    [
        ["My aunt has never", "seen the lake that we", "found in May."],
        ["I gave the old book to", "Tom."],
        ["Last year my aunt visited", "Berlin and saw", "the wall. It took approx.", "40 days."],
        ["When we all come home,", "I will cook."],
        ["> I have never", "> seen it."],
        ["- Open the door and", "  wait."],
        ["<p>I have never", "seen it.</p>"],
    ],
)
def test_a_wrapped_sentence_is_translated_whole_and_broken_again(lines):
    output, read = through(lines, str)
    assert output == lines and all(sentence.endswith(".") for sentence in read)
    assert " ".join(read).split() == re.sub(r"</?p>|[>-] ", "", " ".join(lines)).split()


@pytest.mark.parametrize(
    "lines",
    [
        ["apple", "pear", "plum."],
        ["Shopping list", "red apples", "green tea", "Good luck."],
        ["I am tired", "We go home", "The end."],
        ["good morning", "where is it?"],
        ["Dear Tom,", "I am here."],
        ["So " * 50 + "long", "we go."],
        ["Sign in", "Your key is wrong."],
        ["Save file", "%s is gone."],
        ["A long heading without a stop", "Tom is here."],
    ],
)
def test_a_list_is_translated_line_by_line(lines):
    assert through(lines, str) == (lines, lines)


def test_a_heading_does_not_run_on():
    lines = ["# The plan", "we go.", "Good day", "I have never", "seen it."]
    assert through(lines, str)[1] == ["The plan", "we go.", "Good day", "I have never seen it."]


def test_code_is_not_translated():
    code = ["---", "title: A day", "---", "```sh", "say good day", "", "```", "<script>", "go on"]
    code += ["</script>", "<!--", "a note", "-->", "<img", '  alt="a cat">']
    assert through([*code, "Go."], "[{}]".format) == ([*code, "[Go.]"], ["Go."])


@pytest.mark.parametrize(
    ("line", "name"),
    [('msgid "Go."', "gettext"), ('  "go": "Go.",', "JSON"), ('"go" = "Go.";', "strings")],
)
def test_a_catalogue_is_refused_by_name(line, name):
    with pytest.raises(InputError, match=f"Line 2 .*{name}"):
        through(["", line], str)


def test_the_bundled_model_keeps_what_it_cannot_copy(bundled):
    lines = {
        "My room number is 407.": "407",
        "The book costs €73.": "73",
        "Take 7.5 mg every morning.": "7,5 mg",
        "Write to ann.lee@example.org.": "ann.lee@example.org",
        "I live in Łódź.": "Łódź",
        "Hello {name}!": "{name}",
        "I love my cat 🐈.": " 🐈",
    }
    for kept, line in zip(lines.values(), bundled.translate(lines, 1)):
        assert kept in line and re.findall(r"\d+", line) == re.findall(r"\d+", kept), line


def test_capitals_give_the_ordinary_translation_in_capitals(bundled):
    lines = ["Please close the window.", "I think Tom lives here.", "Don't go. I need you."]
    wanted = [line.upper() for line in bundled.translate(lines, 1)]
    assert bundled.translate(map(str.upper, lines), 1) == wanted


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


CUES = """1
00:00:01,000 --> 00:00:02,000
Could you wake

2
00:00:02,100 --> 00:00:03,000
me up at noon?

3
00:00:04,000 --> 00:00:05,000
♪ la la la ♪
♪ we go ♪""".split("\n")


@pytest.mark.parametrize(
    ("film", "spoken", "read"),
    [
        (
            SRT,
            [2, 3, 7, 8],
            ["I did not know that you had bought the tickets.", "Who is it?", "It is me"],
        ),
        (VTT, [11, 12], ["Where is my coat?"]),
        (CUES, [2, 6, 10, 11], ["Could you wake me up at noon?", "la la la", "we go"]),
    ],
)
def test_only_spoken_lines_of_subtitles_change(film, spoken, read, bundled):
    assert through(film, str) == (film, read)
    output, _ = through(film, str.upper)
    assert [n for n, (a, b) in enumerate(zip(film, output, strict=True)) if a != b] == spoken
    assert re.findall("<.*?>", "".join(output)) == re.findall("<.*?>", "".join(film))
    assert list(bundled.stream(film, 1, chunk=1)) == bundled.translate(film, 1)


@pytest.mark.parametrize("translation", ["Ja", "", "我的外套在哪里？"])
def test_a_short_or_unspaced_translation_does_not_end_its_cue(translation):
    output, _ = through(VTT, lambda _: translation)
    assert len(output) == len(VTT) and all(line.strip() for line in output[-2:])
    assert "".join(output[-2:]).replace("\u200b", "") == "<v Ann Lee>" + translation


def test_each_line_is_answered_before_the_next_is_read(bundled):
    asked = []
    typed = (asked.append(line) or line for line in itertools.cycle(["Where is", "12", "HI. GO."]))
    answers = bundled.stream(typed, 1, chunk=1)
    assert [len(asked) for _ in itertools.islice(answers, 4)] == [1, 2, 3, 4]


def test_lines_that_never_end_a_sentence_are_not_held_for_ever(bundled):
    assert next(bundled.stream(itertools.chain(["We go"], itertools.repeat("and go")), 1, chunk=4))


def test_the_limit_is_on_a_sentence_and_earlier_lines_are_kept(bundled):
    long = "It is cold. " * 300
    answers = bundled.stream([long, "See a.org/" + "x" * 3000, "Hi. A" + " door" * 2000], 1)
    assert next(answers).split() == bundled.translate("It is cold.", 1).split() * 300
    assert "x" * 3000 in next(answers)
    with pytest.raises(InputError, match="Line 3 has 2,001 tokens"):
        next(answers)
    answers = bundled.stream([*SRT[:3], None], 1)
    assert len(list(itertools.islice(answers, 3))) == 3
    with pytest.raises(InputError, match="Line 4 is a NoneType"):
        next(answers)


def untrained(kind, lowercase=False):
    torch.manual_seed(0)
    texts = [side for pair in CORPUS.train for side in pair]
    tokenizer = train_tokenizer(kind, texts, 320, lowercase=lowercase)
    model = Transformer(TransformerConfig(len(tokenizer), len(tokenizer), 16, 2, 16, 1, 1))
    return Translator(model, tokenizer, tokenizer)


@pytest.mark.parametrize(("kind", "lowercase"), [("word", True), ("bpe", False)])
def test_an_untrained_model_loses_nothing(kind, lowercase):
    translator = replace(untrained(kind, lowercase), src="English", tgt="")
    output = translator.translate(["THE CAT. A dog 🐶", "A cat, €407, A@b.org.", "--", *SRT], 1)
    assert len(output) == 3 + len(SRT) and output[0].endswith("🐶")
    assert "€407" in output[1] and "A@b.org" in output[1] and output[2:5] == ["--", *SRT[:2]]


@pytest.mark.parametrize("raw", [False, True])
def test_a_translation_that_is_cut_names_its_line(raw, capsys):
    translator = untrained("word")
    translator.model.output.bias = torch.nn.Parameter(torch.zeros(len(translator.target_tokenizer)))
    translator.model.output.bias.data[EOS] = -1e4
    translator.translate(["", "the cat"], 1, raw)
    assert "Line 2: the translation reached the length limit" in capsys.readouterr().err


BITS = [*'aB .,!-*<>"(1é中。🐶\u200d@:[]`{}|\t_', "<i>", "</i>", "<p>", "x.org", "407", "€", " mg"]
BITS += ["No. ", "We go to", SRT[1]]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.lists(st.sampled_from(BITS), max_size=12).map("".join), max_size=4))
def test_any_text_gives_a_line_for_a_line_and_loses_no_character(lines):
    def letters(texts):  # separators may change, and .5 may gain a zero
        text = unicodedata.normalize("NFC", "".join(texts))
        return sorted(re.sub(r"[\s\u200b\u200d.,0]", "", text).lower())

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
