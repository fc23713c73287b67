"""Files as people save them give the right pairs, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import random
import re
import subprocess
import sys
import tarfile
import tracemalloc
import unicodedata
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from transformer_scratch import InputError
from transformer_scratch.corpora import builtin_corpus, sources
from transformer_scratch.corpora.files import read_lines, read_parallel

PAIRS = [
    ("The cat has opened the door.", "Die Katze hat die Tür geöffnet."),
    ("Yes, please; and tea.", "Ja, bitte; und Tee."),
    ('"Sit," I said.', "„Sitz“, sagte ich."),
    ("<s> 12 m² & $x$ </s>", "<pad> ½ 🐈"),
]
SWAPPED = [(b, a) for a, b in PAIRS]
EN, DE = ("".join(f"{line}\n" for line in side) for side in zip(*PAIRS))
TSV = "".join(f"{a}\t{b}\n" for a, b in PAIRS)
DATA = Path(os.environ.get("TRANSFORMER_SCRATCH_DATA", "no-data")).resolve()
CREDIT = "CC-BY 2.0 (France) Attribution: tatoeba.org #1"
seeded = settings(
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(as_bytes(content))
    return name


def folder(files):
    for name, content in files.items():
        write(f"data/{name}", content)
    return "data"


def zipped(files, name="data.zip"):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in files.items():
            archive.writestr(member, content)
    return name


def tarred(files, name="data.tgz"):
    with tarfile.open(name, "w:gz") as archive:
        for member, content in files.items():
            info = tarfile.TarInfo(member)
            info.size = len(as_bytes(content))
            archive.addfile(info, io.BytesIO(as_bytes(content)))
    return name


def sheet(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def tmx(units):
    body = "".join(
        "<tu>"
        + "".join(f'<tuv xml:lang="{k}"><seg>{escape(v)}</seg></tuv>' for k, v in unit.items())
        + "</tu>"
        for unit in units
    )
    return f'<?xml version="1.0"?><!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx><body>{body}</body></tmx>'


def segments(lines, docid=1):
    body = "".join(f'<seg id="{i}"> {escape(line)} </seg>\n' for i, line in enumerate(lines))
    doc = f'<doc docid="{docid}">\n<title>Cats</title>\n{body}</doc>'
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<mteval><srcset>{doc}</srcset></mteval>'


def train(*arguments, **options):
    text = read_parallel(*arguments, **options)
    assert list(text.splits) == ["train"]
    return text.splits["train"]


def refused(message, *arguments, **options):
    with pytest.raises(InputError, match=message):
        read_parallel(*arguments, **options)


def lines_refused(message, *arguments):
    with pytest.raises(InputError, match=message):
        list(read_lines(*arguments))


# Lines


@pytest.mark.parametrize(
    "content, expected",
    [
        ("one\rtwo\nthree\n", ["one\rtwo", "three"]),
        *[(f"a{c}b\nc\n", [f"a{c}b", "c"]) for c in "\u2028\u2029\x85\f\v\x1c"],
        ("a\r\n\r\nb\r\n", ["a", "", "b"]),
        ("a\r\rb\r", ["a", "", "b"]),
        ("a\r\r\nb\n\n", ["a", "b", ""]),
        ("\ufeffa\n\ufeffb", ["a", "b"]),
        ("Tu\u0308r", ["Tür"]),
        ("<s> a </s>\n<seg>b</seg>\n", ["<s> a </s>", "<seg>b</seg>"]),
        ("BZh is not bzip2", ["BZh is not bzip2"]),
        ("", []),
        ("\ufeff", []),
        ("\n", [""]),
    ],
)
def test_line_ends(content, expected):
    assert list(read_lines(write("a.txt", content))) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_beats_the_flag(encoding):
    write("a.de", ("\ufeff" + DE).encode(encoding))
    assert list(read_lines("a.de")) == list(read_lines("a.de", "cp1252")) == DE.splitlines()


def test_other_encodings_are_named_not_guessed():
    write("a.de", ("Katze\n" * 20_000 + "Tür\n").encode("cp1252"))
    lines_refused("line 20001, is not UTF-8.*encoding='cp1252'", "a.de")
    assert list(read_lines("a.de", "latin-1"))[-1] == "Tür"
    lines_refused("NUL.*utf-16-le", write("b.de", "Katze".encode("utf-16-le")))
    assert list(read_lines("b.de", "utf-16-le")) == ["Katze"]
    lines_refused("line 1, is not UTF-8", write("cut.de", "Tü".encode()[:-1]))
    for name in ("klingon", "hex"):
        lines_refused("no known encoding", "a.de", name)
    lines_refused("looks like UTF-8", write("c.de", "Tür"), "cp1252")


def test_standard_input_yields_each_line_as_it_arrives(monkeypatch):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)  # reading ahead would find nothing and end the input
    with open(reader) as stdin, open(writer, "wb", buffering=0) as keyboard:
        monkeypatch.setattr(sys, "stdin", stdin)
        lines = read_lines("-")
        for line in ["a", "", "Tür"]:
            keyboard.write(f"{line}\n".encode())
            assert next(lines) == line


@pytest.mark.parametrize("end", ["\n", "\r"])
def test_memory_does_not_grow_with_the_file(end):
    write("a.en", ("word " * 200 + end) * 20_000)
    tracemalloc.start()
    count = sum(1 for _ in read_lines("a.en"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 20_000 and peak < 5_000_000  # a quarter of the file


def test_reading_imports_nothing_heavy():
    code = (
        "import sys, transformer_scratch.corpora.files\n"
        "print(sorted({'torch', 'numpy', 'pyarrow', 'transformer_scratch.data'} & {*sys.modules}))"
    )
    root = Path(__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "[]\n"


def test_paths_that_are_not_text():
    lines_refused("does not exist", "missing.txt")
    lines_refused("cannot be read", ".")
    lines_refused("'a', 'b', not one file", zipped({"a": "x", "b": "y"}))
    lines_refused("XML, but not", write("a.tmx", tmx([])))
    refused("does not exist", "missing/corpus")
    refused("Save it as CSV", zipped({"[Content_Types].xml": "", "xl/a.xml": ""}, "a.xlsx"))
    refused("Save it as CSV", write("a.xls", b"\xd0\xcf\x11\xe0 and more"))
    refused("a web page", write("a.csv", "<!DOCTYPE html>\n<html>Not found, sorry</html>"))
    refused("named like a compressed file", write("a.tsv.gz", "<html>Not found</html>"))
    refused("damaged", write("b.zip", "<html>Not found</html>"))


# Every format, in every wrapping

RECORDS = [{"en": a, "de": b} for a, b in PAIRS]
TABLES = {
    "plain.tsv": "en\tde\n" + TSV,
    "deu.txt": TSV,
    "credited.tsv": TSV.replace("\n", f"\t{CREDIT}\n"),
    "partly-credited.tsv": TSV.replace("\n", f"\t{CREDIT}\n", 1),
    "numbered.tsv": "".join(f"{i}\t{a}\t{i + 9}\t{b}\n" for i, (a, b) in enumerate(PAIRS)),
    "titled.tsv": "My phrases\t\n\n" + TSV,
    "excel.txt": sheet([("English", "German"), *PAIRS], delimiter="\t"),
    "all-quoted.tsv": sheet(PAIRS, delimiter="\t", quoting=csv.QUOTE_ALL),
    "excel-commas.txt": sheet(PAIRS, delimiter="\t").replace(PAIRS[1][0], f'"{PAIRS[1][0]}"'),
    "bare.csv": sheet(PAIRS),
    "bare-semicolons.csv": sheet(PAIRS, delimiter=";"),
    "reversed.CSV": sheet([(" DE ", "EN"), *SWAPPED]),
    "titled.csv": sheet([["Mine; all, mine"], [], ["By", "me"], ["en", "de"], *PAIRS, ["", ""]]),
    "two-headers.csv": sheet([("Source", "Target"), ("English (UK)", "de_DE"), *PAIRS]),
    "hinted.csv": "sep=;\n" + sheet([("Englisch", "Deutsch"), *PAIRS], delimiter=";"),
    "extra.csv": sheet([("id", "source", "de", "en"), *[("a1", "web", *p) for p in SWAPPED]]),
    "joined.csv": sheet([("en", "de"), *PAIRS[:2], ("en", "de"), *PAIRS[2:]]),
    "flat.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "nested.jsonl": "\n".join(json.dumps({"id": 1, "translation": r}) for r in RECORDS),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "array.json": json.dumps(RECORDS, indent=1, ensure_ascii=False),
    "lists.json": json.dumps(PAIRS),
    "lists.jsonl": "\n".join(map(json.dumps, PAIRS)),
    "memory.tmx": tmx([{"de-DE": b, "EN-us": a} for a, b in PAIRS]),
}
SAVES = [
    lambda text: text.encode(),
    lambda text: text.replace("\r\n", "\n").replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.replace("\r\n", "\n").replace("\n", "\r").encode("utf-16"),
    lambda text: unicodedata.normalize("NFD", text).rstrip().encode(),
]
WRAPPINGS = [
    write,
    lambda name, data: write(name + ".gz", gzip.compress(data)),
    lambda name, data: write(name + ".bz2", bz2.compress(data)),
    lambda name, data: write(name + ".xz", lzma.compress(data, preset=0)),
    lambda name, data: zipped({name: data, f"__MACOSX/._{name}": b"\0"}, name + ".zip"),
    lambda name, data: tarred({f"./x/{name}": data}, name + ".tar.gz"),
]


@pytest.mark.parametrize("name", TABLES)
def test_every_table_gives_the_same_pairs(name):
    for save in SAVES:
        assert train(write(name, save(TABLES[name]))) == PAIRS
    for wrap in WRAPPINGS:
        text = read_parallel(wrap(name, TABLES[name].encode()), "en", "de")
        assert (text.splits, text.src, text.tgt) == ({"train": PAIRS}, "en", "de")


@pytest.mark.parametrize("wrap", WRAPPINGS)
def test_aligned_files_in_every_wrapping(wrap):
    left, right = wrap("corpus.en", EN.encode()), wrap("corpus.de", SAVES[1](DE))
    assert list(read_lines(left)) == EN.splitlines()
    assert train("corpus") == train(None, src_file=left, tgt_file=right) == PAIRS


@pytest.mark.parametrize("wrap", WRAPPINGS[1:])
def test_a_cut_download_is_refused(wrap):
    name = wrap("a.tsv", TSV.encode())
    refused("damaged or cut short", write(name, Path(name).read_bytes()[:-5]))


def test_parquet(monkeypatch):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(arrow.Table.from_pylist([*RECORDS, {"en": "a"}]), "flat.parquet")
    assert train("flat.parquet") == [*PAIRS, ("a", "")]
    Path("data").mkdir()
    for i, record in enumerate(RECORDS):
        table = arrow.Table.from_pylist([{"translation": record}])
        parquet.write_table(table, f"data/train-0000{i}-of-00004.parquet")
    assert train("data") == PAIRS
    Path("data/train-00002-of-00004.parquet").unlink()
    refused("3 of the 4", "data")
    refused("not a whole Parquet", write("cut.parquet", Path("flat.parquet").read_bytes()[:-9]))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    refused(r"transformer-scratch\[parquet\]", "flat.parquet")


# Aligned files and folders


def test_an_empty_line_keeps_later_lines_aligned():
    folder({"c.en": "a\n\nc\nd\n\n\n", "c.de": "A\nB\nC\n\n"})
    assert train("data/c") == [("a", "A"), ("", "B"), ("c", "C"), ("d", "")]


def test_sides_of_different_lengths():
    refused("has 4 lines.*has 5", folder({"c.en": EN, "c.de": DE + "Mehr.\n"}))


def aligned(source, target):
    return folder({"c.en": "\n".join(source) + "\n", "c.de": "\n".join(target) + "\n"})


def named_line(path):
    with pytest.raises(InputError, match="out of step|they part near") as error:
        read_parallel(path)
    return int(re.search(r"line ([\d,]+)", str(error.value))[1].replace(",", ""))


DRIFTS = {  # each spoils the pairs from line 101 on
    "a line is lost": lambda x: x[:100] + x[101:],
    "and the file ends with a blank one": lambda x: x[:100] + x[101:] + [""],
    "and another is added at the end": lambda x: x[:100] + x[101:] + ["Ende."],
    "and another is added soon after": lambda x: x[:100] + x[101:200] + ["Neu."] + x[200:],
    "and later a second": lambda x: x[:100] + x[101:300] + x[301:] + 2 * ["Ende."],
    "a line is added": lambda x: x[:100] + ["Ein neuer Satz steht nun hier."] + x[100:-1],
    "twelve lines are lost": lambda x: x[:100] + x[112:] + 12 * ["Ende."],
}


@pytest.fixture(scope="module")
def sides():
    return [list(side) for side in zip(*builtin_corpus(3000, 1, 1).train)]


@pytest.mark.parametrize("drift", DRIFTS)
def test_files_that_drift_are_refused_with_the_line(sides, drift):
    source, target = sides[0], DRIFTS[drift](sides[1])
    assert abs(named_line(aligned(source, target)) - 101) <= 5
    assert abs(named_line(aligned(target, source)) - 101) <= 5
    if len(source) == len(target):
        refused("pass trust_alignment=True", aligned(source, target))
        assert train("data", trust_alignment=True) == list(zip(source, target))
    else:
        refused("has 3,000 lines.*has 2,999", aligned(source, target), trust_alignment=True)


def test_lengths_that_tell_nothing_are_not_taken_for_drift(sides):
    rng, pairs = random.Random(0), list(zip(*sides))
    words = [("x" * rng.randint(2, 12), "y" * rng.randint(2, 12)) for _ in range(20_000)]
    by_length = sorted(pairs, key=lambda pair: len(pair[0]))
    for corpus in [pairs, by_length, words, *(words[k : k + 40] for k in range(0, 800, 40))]:
        assert train(aligned(*zip(*corpus))) == corpus


@pytest.mark.parametrize("pack", [folder, zipped, tarred])
@pytest.mark.parametrize(
    "pattern",
    ["{0}.{1}", "x/{0}.{1}.txt", "{0}_{1}.txt", "{0}/{1}.txt", "{1}/{0}.txt", "{0}.en-de.{1}"],
)
def test_folders_of_splits(pack, pattern):
    files = {"README.md": "Hello", "sources.tsv": "a\tb\n"}
    for split, pairs in {"train": PAIRS, "dev": PAIRS[:1], "test": PAIRS[1:2]}.items():
        for code, side in zip(("en", "de"), zip(*pairs)):
            files[pattern.format(split, code)] = "\n".join(side)
    text = read_parallel(pack(files))
    assert text.splits == {"train": PAIRS, "valid": PAIRS[:1], "test": PAIRS[1:2]}


def test_the_plain_name_wins_and_the_rest_is_named(capsys):
    stems = ("train", "test", "test2010-2014")
    text = read_parallel(folder({f"{s}.{code}": s for s in stems for code in ("en", "de")}))
    assert text.splits["test"] == [("test", "test")]
    assert "not 'test2010-2014'" in capsys.readouterr().err
    assert train("data/test") == [("test", "test")]


def test_a_table_beside_aligned_files_is_named(capsys):
    assert train(folder({"c.en": EN, "c.de": DE, "more.csv": "en,de\na,b"})) == PAIRS
    assert "not 'more.csv'" in capsys.readouterr().err


def test_tables_in_a_folder_share_their_direction():
    files = {"train.csv": "fr,es\nchat,gato", "validation.jsonl": '{"es": "sí", "fr": "oui"}'}
    splits = read_parallel(folder(files)).splits
    assert splits == {"train": [("chat", "gato")], "valid": [("oui", "sí")]}


@pytest.mark.parametrize(
    "names, message",
    [
        ("train.en train.de valid.en", "'valid' has no 'de' side"),
        ("a.en a.de b.en b.de", "more than one train set: 'a', 'b'"),
        ("train.csv train.tsv", "more than one train set"),
        ("c.en c.fr c.es", "'en', 'es', 'fr'. Pass two of these as src= and tgt="),
        ("c.en c.de c.de.txt", "could be the 'de' side"),
        ("c.en", "no parallel text.*'c.en'"),
    ],
)
def test_ambiguous_folders(names, message):
    refused(message, folder(dict.fromkeys(names.split(), "text")))


def test_official_layouts():
    stem = "europarl-v7.it-en"
    text = read_parallel(tarred({f"{stem}.en": "door\n\n", f"{stem}.it": "porta\nsì\n"}))
    assert (text.src, text.tgt) == ("en", "it")
    assert text.splits == {"train": [("door", "porta"), ("", "sì")]}

    zipped({"deu.txt": TSV, "_about.txt": "Terms\tof use"}, "deu-eng.zip")
    assert train("deu-eng.zip") == train(folder({"deu-eng.zip": Path("deu-eng.zip").read_bytes()}))
    assert train("deu-eng.zip") == PAIRS
    assert train("deu-eng.zip", "de", "en") == train("deu-eng.zip", "de") == SWAPPED
    refused("has no 'fr'", "deu-eng.zip", "en", "fr")

    files = {"en-de/README": "Hello", "en-de/train.de": "one language"}
    for code, side in zip(("en", "de"), zip(*PAIRS)):
        tags = ' <doc docid="1">\n <url>x</url>\n <talkid>1</talkid>\n'
        files[f"en-de/train.tags.en-de.{code}"] = tags + " \n ".join(side) + "\n </doc>\n"
        for name, line in zip(("dev2010", "tst2015", "tst2010"), side):
            files[f"en-de/IWSLT17.TED.{name}.en-de.{code}.xml"] = segments([line])
    splits = read_parallel(zipped(files)).splits
    assert splits == {"train": PAIRS, "valid": PAIRS[:1], "test": PAIRS[1:2]}


def test_two_named_files():
    folder({"x.en": EN, "y.de": DE})
    files = {"src_file": "data/y.de", "tgt_file": "data/x.en"}
    text = read_parallel(None, **files)
    assert (text.splits["train"], text.src, text.tgt) == (SWAPPED, "de", "en")
    refused("Swap src_file=", None, "en", "de", **files)
    refused("both src_file= and tgt_file=", None, src_file="data/x.en")
    refused("either a data path", "data", **files)
    refused("common prefix", "data/x.en")


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_compressed_files_inside_an_archive(pack):
    files = {"c.en.gz": gzip.compress(EN.encode()), "c.de.bz2": bz2.compress(DE.encode())}
    assert train(pack(files)) == PAIRS


def test_archives_are_never_extracted():
    Path("inner").mkdir()
    assert train(tarred({"../c.en": EN, "../c.de": DE}, "inner/a.tgz")) == PAIRS
    assert [str(path) for path in Path().rglob("*")] == ["inner", "inner/a.tgz"]


# Columns


@pytest.mark.parametrize(
    "header, asked, columns, names",
    [
        ("fr,de,en", (None, None), "cb", ("en", "de")),
        ("fr,de,en", ("de", None), "bc", ("de", "en")),
        ("fr,de,en", (None, "French"), "ca", ("en", "fr")),
        ("fr,de,en", ("2", "1"), "ba", ("de", "fr")),
        ("id,中文,English", (None, None), "cb", ("en", "zh")),
        ("Arabic,zh-CN,note", (None, None), "ab", ("ar", "zh")),
        ("en,zh-CN,zh-TW", ("en", "zh-TW"), "ac", ("en", "zh")),
        ("en-US,en-GB,note", (None, None), "ab", ("en-US", "en-GB")),
        ("target,source,note", (None, None), "ba", ("source", "target")),
        ("target,source,note", ("French", "hsb"), "ba", ("fr", "hsb")),
        ("Frage,Antwort,Notiz", ("antwort", "FRAGE"), "ba", ("Antwort", "Frage")),
        ("English,Kabyle,id", (None, None), "ab", ("en", "Kabyle")),
        ("en,id,note", ("en", "id"), "ab", ("en", "id")),
    ],
)
def test_choosing_columns(header, asked, columns, names):
    text = read_parallel(write("t.csv", header + "\na,b,c\n"), *asked)
    assert (text.splits["train"], (text.src, text.tgt)) == ([tuple(columns)], names)


@pytest.mark.parametrize(
    "content, asked, message",
    [
        ("en,fr,es\na,b,c", (), "'en', 'fr', 'es'. Pass two of these"),
        ("en,de\na,b", ("en", "fr"), "has no 'fr'.*'en', 'de'"),
        ("en,de\na,b", ("en", "English"), "both naming"),
        ("en,de\na,b", ("1", "3"), "has no '3'"),
        ("en,de,de\na,b,c", ("en", "de"), "could mean"),
        ("en,zh-CN\na,b", ("en", "zh-TW"), "has no 'zh-TW'"),
        ("id,en,Indonesian\n1,a,b", ("en", "id"), "could mean"),
        ("id,en\nx1,a", (), "does not tell"),
        ("a,b,c\nd,e,f", (), "no header.*'a', 'b', 'c'"),
        ("en,de\na,b\nYes, please.,Ja.", (), "line 3, has 3 cells"),
        ('en,de\n"Look.,Schau.\na,b', (), "line 2, has a quote"),
        ('en,de\n"Look.,Schau.\nCome.",Komm.', (), "line 2, .*swallow whole rows"),
        ('en,de\n"Sit," I said.,Sitz.', (), "line 2, has a quote"),
        ("en,de\n", (), "no sentence pairs"),
        ("Front,Back\n", (), "no sentence pairs"),
        ("", (), "no sentence pairs"),
    ],
)
def test_ambiguous_tables(content, asked, message):
    refused(message, write("t.csv", content), *asked)


def test_a_table_without_a_header(capsys):
    assert train(write("t.tsv", TSV), "2", "1") == SWAPPED
    assert (
        "has no header that names its languages. Its first pair is 'Die Katze"
        in capsys.readouterr().err
    )
    assert train(write("news.de-en.tsv", "Tür\tdoor")) == [("door", "Tür")]
    assert train(write("t.tsv", TABLES["credited.tsv"]), "de", "en") == SWAPPED
    words = [("Hi", "Hallo"), ("it", "es"), ("It (the cat) sleeps", "Es (das Tier) schläft")]
    assert train(write("t.csv", sheet(words))) == words


@pytest.mark.parametrize(
    "pairs",
    [
        [('"Look.', "Schau."), ("Here.", "Hier."), ('Come."', "Komm.")],
        [("Look.", '"Schau.'), ('Come."', "Komm.")],
        [('"Look.', 'Schau."'), ("a", "b")],
        [('a 5" nail', '"'), ("a", "b")],
        [('"Look."', '"Schau."'), ("a", "b")],
    ],
)
def test_quotes_in_a_raw_tsv_are_text(pairs):
    assert train(write("t.tsv", "en\tde\n" + "\n".join(map("\t".join, pairs)))) == pairs


@pytest.mark.parametrize("separator", ",\t")
def test_what_is_skipped_is_counted(separator):
    rows = [["Title"], ["en", "de"], ["a\nb", "c"], ["d"], ["#NAME?", "e"], ["", "f"]]
    text = read_parallel(write("t.csv", sheet(rows, delimiter=separator)))
    assert text.splits["train"] == [("a b", "c"), ("", "f")]
    assert text.dropped == {"above the table": 1, "too few columns": 1, "spreadsheet error": 1}


# Records and markup


def test_records_that_lack_a_language():
    records = [{"en": "a"}, {"EN": "b", "de": "B"}, {"en": "c", "de": ""}]
    for name in write("t.tmx", tmx(records)), write("t.json", json.dumps(records)):
        text = read_parallel(name)
        assert text.splits["train"] == [("b", "B"), ("c", "")]
        assert text.dropped == {"missing language": 1}
    odd = '{"en": null, "de": 1.50}\n{"en": NaN, "de": "a"}'
    assert train(write("t.jsonl", odd)) == [("", "1.50"), ("", "a")]


@pytest.mark.parametrize(
    "content, message",
    [
        ('{"en": "a", "de": "b"}\n{"en": "a", de}', "line 2, is not valid JSON"),
        ('[{"en": "a", "de": "b"}', "cut short"),
        ('{"en": ["a"], "de": ["b"]}', "where a sentence should be"),
        ('{"en": "\\ud83d", "de": "b"}', "where a sentence should be"),
        ('{"en": "a", "de": "b"}\n"c"', "record 2"),
    ],
)
def test_bad_json(content, message):
    refused(message, write("t.json", content))


def test_sgml_is_read_as_wmt_writes_it():
    body = (
        '<seg id="1">R&D: 1 < 2 &amp; &copy=3 &#252;</seg><!-- <seg>no</seg> -->\n'
        "<SEG id=2>two\n lines</SEG><seg/><seg><![CDATA[[a] &amp;]]></seg>"
    )
    sgml = f'<refset trglang="de">\n<DOC docid="a"><p>{body}</p></DOC></refset>'
    expected = ["R&D: 1 < 2 & &copy=3 ü", "two lines", "", "[a] &amp;"]
    assert list(read_lines(write("news-deen-ref.de.sgm", sgml))) == expected
    write("news-deen-src.en.sgm", sgml.replace("refset", "srcset"))
    assert train("news-deen") == list(zip(expected, expected))
    lines_refused("cut short", write("a.sgm", sgml.removesuffix("</refset>")))
    lines_refused(
        "line 2, has a <seg> that is not closed", write("a.sgm", sgml.replace("</seg>", "", 1))
    )
    lines_refused("'a' twice", write("a.sgm", sgml + sgml))


def test_documents_must_line_up():
    one, two = segments(["a"], docid=1), segments(["b"], docid=2)
    refused("out of step from about line 1", folder({"c.en.xml": one + two, "c.de.xml": two + one}))


def test_xml_may_declare_its_encoding():
    xml = segments(["Tür"]).replace("UTF-8", "ISO-8859-1")
    assert list(read_lines(write("a.xml", xml.encode("latin-1")))) == ["Tür"]


def test_a_large_memory_on_one_line():
    pairs = [(f"door {i}", "门" * 200) for i in range(5_000)]
    assert train(write("t.tmx", tmx([{"en": a, "zh": b} for a, b in pairs]))) == pairs


# Limits

LONG = "x" * 1_200_000


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.tsv", f"a\tb\n{LONG}\tb\n", "line 2, has more than the limit of 1,000,000"),
        ("a.tsv", "a\tb\r" * 300_000 + "\n", "line 1, has more than the limit"),
        ("a.csv", f"en,de\n{LONG[:200_000]},b\n", "cell that is too long"),
        ("a.csv", "a," * 2_000, "1,000 columns"),
        ("a.tsv", "a\tb" + "\u0301\u0323" * 100_000, "marks or symbols in a row"),
        ("a.json", json.dumps([{"en": LONG, "de": "b"}]), "characters in a line"),
        ("a.json", '{"a":' * 100_000, "nested too deeply"),
        ("a.tmx", tmx([{"en": LONG, "de": "b"}]), "characters in a line"),
        ("a.tmx", tmx([{"en": "@"}]).replace("@", "<a>" * 9_000 + "</a>" * 9_000), "recursion"),
        ("a.tmx", '<!DOCTYPE tmx [<!ENTITY a "b">]><tmx>&a;</tmx>', "entities"),
        ("a.tmx", '<!DOCTYPE tmx [<!ENTITY a SYSTEM "b.txt">]><tmx>&a;</tmx>', "entities"),
        ("a.tmx", '<!DOCTYPE tmx SYSTEM "b.dtd"><tmx>&a;</tmx>', "undefined entity"),
        ("a.tmx", tmx(RECORDS)[:-20], "not well-formed"),
    ],
    ids=lambda value: value[:20],
)
def test_limits(name, content, message):
    refused(message, write(name, content))


def test_limits_of_one_side():
    assert list(read_lines(write("a.txt", LONG[:1_000_000] + "\r\n"))) == [LONG[:1_000_000]]
    lines_refused("characters in a line", write("a.txt", LONG[:1_000_001]))
    lines_refused("characters in a line", write("a.xml", segments([LONG])))
    lines_refused("entities", write("a.xml", '<!DOCTYPE mteval [<!ENTITY a "b">]><mteval>'))


@pytest.mark.parametrize("wrap", WRAPPINGS[1:])
def test_expansion_is_limited(wrap, monkeypatch):
    name = wrap("a.txt", (b"x" * 999 + b"\n") * 1_000)
    assert sum(1 for _ in read_lines(name)) == 1_000  # small files may shrink as they like
    monkeypatch.setattr(sources, "ALWAYS_ALLOWED", 100_000)
    with pytest.raises(InputError, match="more than the limit of 200 times"):
        next(read_lines(name))  # before the first line, not after millions


@pytest.mark.parametrize("pack", [folder, zipped, tarred])
def test_the_number_of_files_is_limited(pack, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILES", 3)
    refused("limit of 3 files", pack(dict.fromkeys("abcd", "")))


# Properties

letters = st.sampled_from([*'""\',;|<>&\\ #{[]ab门ع🐈', "\u2028", "\x85", "u\u0308", "&amp;"])
sentence = st.lists(letters, max_size=8).map("".join)
sentence = sentence.map(lambda text: unicodedata.normalize("NFC", text).strip())
corpus = st.lists(st.tuples(sentence, sentence).filter(any), min_size=1, max_size=6)


@seeded
@given(corpus, st.sampled_from(SAVES), st.sampled_from(WRAPPINGS))
def test_what_is_written_is_read_back(pairs, save, wrap):
    rows, records = [("en", "de"), *pairs], [{"en": a, "de": b} for a, b in pairs]
    forms = [("t.csv", sheet(rows, delimiter=separator)) for separator in ",;"] + [
        ("t.tsv", sheet(rows, delimiter="\t", quoting=csv.QUOTE_ALL)),
        ("t.tsv", sheet([*rows, ('a "b"', "c")], delimiter="\t")),
        ("t.tsv", "".join(f"{a}\t{b}\n" for a, b in [*rows, PAIRS[2]])),
        ("t.json", json.dumps(records, ensure_ascii=False)),
        ("t.jsonl", "\n".join(json.dumps({"translation": record}) for record in records)),
        ("t.tmx", tmx(records)),
    ]
    for name, content in forms:
        assert train(wrap(name, save(content)))[: len(pairs)] == pairs, content
    for code, side in zip(("en", "de"), zip(*pairs)):
        write(f"lines.{code}", "".join(f"{line}\n" for line in side))
        write(f"markup.{code}.xml", save(segments(side)))
    assert train("lines") == train("markup") == pairs


@seeded
@given(corpus, st.integers(1, 7))
def test_block_boundaries_change_nothing(pairs, size):
    def blocks(text):
        return [text[i : i + size] for i in range(0, len(text), size)]

    lines, records = [a for a, _ in pairs], [{"en": a, "de": b} for a, b in pairs]
    source = sources.file_source("a")
    assert list(sources._lines(blocks("\r\n".join(lines) + "\r\n"), source)) == lines
    read = sources._xml_records(iter(blocks(tmx(records))), source)
    assert [(record["en"], record["de"]) for record in read] == pairs


@settings(seeded, max_examples=300)
@given(st.sampled_from(sorted(TABLES)), st.sampled_from(WRAPPINGS), st.integers(0, 10**6))
def test_damage_gives_pairs_or_a_message_and_never_a_crash(name, wrap, seed):
    rng = random.Random(seed)
    name = wrap(name, TABLES[name].encode())
    data = bytearray(Path(name).read_bytes())
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        data[at : at + rng.randint(0, 2)] = [rng.choice(b'\n\t",;<>[]{}\0\xff1a')]
    try:
        pairs = train(write(name, bytes(data)))
    except InputError as error:
        assert name in str(error)
    else:
        assert pairs and not any("\n" in side for pair in pairs for side in pair)


# Real data


@pytest.mark.parametrize(
    "name, sizes",
    [
        ("multi30k", {"train": 29_000, "valid": 1_014, "test": 1_000}),
        ("tatoeba/deu-eng.zip", {"train": 169_197}),
        ("formats/iwslt17-en-de-sample.zip", {"train": 2_000, "valid": 888, "test": 1_080}),
    ],
)
def test_real_corpora(name, sizes):
    path = DATA / name
    if not path.exists():
        pytest.skip(f"{name} is not in the data folder")
    text = read_parallel(path)
    counts = {split: len(pairs) for split, pairs in text.splits.items()}
    if name.startswith("tatoeba") and path.stat().st_size != 3_995_651:
        pytest.skip("Tatoeba's file grows, and this is another release")
    assert (counts, text.src, text.tgt, text.dropped) == (sizes, "en", "de", {})
