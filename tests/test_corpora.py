"""Named corpora, downloads from a server on loopback, and the built-in grammar."""

import gzip
import hashlib
import io
import json
import os
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from transformer_scratch import InputError
from transformer_scratch.corpora import PROBES, builtin_corpus, data_folder, describe, load_corpus
from transformer_scratch.corpora import loading as corpora
from transformer_scratch.corpora.grammar import RUNNING_EXAMPLE, generate
from transformer_scratch.data import Corpus
from transformer_scratch.tokenizers import split_words

REAL_DATA = Path(os.environ.get("TRANSFORMER_SCRATCH_DATA") or "no data folder").absolute()
EXAMPLES = generate(3000)
PAIRS = [example[:2] for example in EXAMPLES[:400]]
ERROR_PAGE = b"<html><body>Please log in</body></html>"


def side(pairs, index):
    return "".join(pair[index] + "\n" for pair in pairs).encode()


def swapped(pairs):
    return [pair[::-1] for pair in pairs]


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def tatoeba_zip(pairs=PAIRS, extra=""):
    table = "".join(f"{en}\t{de}{extra}\n" for en, de in pairs)
    return zipped({"deu.txt": table, "_about.txt": "Notes on this file.\n"})


def europarl_tgz(pairs):
    names = ["europarl-v7.it-en.en", "europarl-v7.it-en.it"]
    return tarred({name: side(pairs, index) for index, name in enumerate(names)})


def iwslt_members():
    members = {}
    for index, language in enumerate(["en", "de"]):
        lines = ["<doc>", "<talkid>1</talkid>", *(p[index] for p in PAIRS[:50]), "</doc>"]
        members[f"en-de/train.tags.en-de.{language}"] = "".join(f" {x}\n" for x in lines).encode()
        for start, name in [(50, "dev2010"), (60, "tst2010"), (70, "tst2015")]:
            rows = enumerate(PAIRS[start : start + 10], 1)
            body = "".join(f'<seg id="{n}"> {pair[index]} </seg>\n' for n, pair in rows)
            tag = "refset" if index else "srcset"
            xml = '<?xml version="1.0" encoding="UTF-8"?>\n'
            xml += f"<mteval>\n<{tag}>\n<doc>\n{body}</doc>\n</{tag}>\n</mteval>"
            members[f"en-de/IWSLT17.TED.{name}.en-de.{language}.xml"] = xml.encode()
    return members


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.server.accepted = self.headers["Accept-Encoding"]
        if self.path not in self.server.files:
            return self.send_error(404)
        body, promised = self.server.files[self.path]
        self.send_response(200)
        if self.server.encoding:
            self.send_header("Content-Encoding", self.server.encoding)
        if promised:
            self.send_header("Content-Length", str(promised))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class Server(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.asked, self.encoding = {}, [], None

    def offer(self, filename, body, algorithm=None):
        """Serve a file, and return its address with its checksum."""
        self.files[f"/{filename}"] = body, len(body)
        checksum = f"{algorithm}:{hashlib.new(algorithm, body).hexdigest()}" if algorithm else ""
        return {f"http://127.0.0.1:{self.server_port}/{filename}": checksum}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty data folder, an empty working folder, and no downloads."""
    monkeypatch.setenv("TRANSFORMER_SCRATCH_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("TRANSFORMER_SCRATCH_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "data"


@pytest.fixture
def server(monkeypatch):
    """Downloads are allowed, and the only addresses known are those a test gives this server."""
    monkeypatch.setattr(corpora, "_FILES", {})
    monkeypatch.delenv("TRANSFORMER_SCRATCH_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as running:
        thread = threading.Thread(target=running.serve_forever, args=[0.01])
        thread.start()
        yield running
        running.shutdown()
        thread.join()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def real(monkeypatch, name):
    if not (REAL_DATA / name).exists():
        pytest.skip(f"{name} is not in the data folder")
    monkeypatch.setenv("TRANSFORMER_SCRATCH_DATA", str(REAL_DATA))
    return REAL_DATA / name


def offer_multi30k(server):
    splits = {"train": PAIRS[:50], "val": PAIRS[50:60], "test_2016_flickr": PAIRS[60:80]}
    corpora._FILES["multi30k"] = [
        server.offer(f"{stem}.{language}.gz", gzip.compress(side(pairs, index)), "sha256")
        for stem, pairs in splits.items()
        for index, language in enumerate(["en", "de"])
    ]


def test_multi30k_is_downloaded_once_with_progress(server, folder, capsys):
    offer_multi30k(server)
    corpus = load_corpus()
    assert corpus == Corpus("multi30k", "en", "de", PAIRS[:50], PAIRS[50:60], PAIRS[60:80])
    out, err = capsys.readouterr()
    assert out == "" and "train.en.gz: 100%" in err
    assert load_corpus("Multi30k", tgt="en").test == swapped(corpus.test)
    assert len(server.asked) == 6
    assert {f"/{path.name}" for path in (folder / "multi30k").iterdir()} == set(server.files)


@pytest.mark.parametrize("encoding", ["gzip", "x-gzip"])
def test_a_download_is_kept_as_it_was_sent(server, folder, encoding):
    offer_multi30k(server)
    server.encoding = encoding
    assert load_corpus("multi30k").train == PAIRS[:50]
    assert (folder / "multi30k/train.en.gz").read_bytes() == server.files["/train.en.gz"][0]
    assert server.accepted == "identity"


@pytest.mark.parametrize("algorithm", ["sha256", None])
@pytest.mark.parametrize(
    "fault", ["dead link", "no server", "cut", "cut silently", "error page", "empty", "flipped bit"]
)
@pytest.mark.parametrize("name, filename", [("tatoeba", "deu-eng.zip"), ("europarl", "it-en.tgz")])
def test_a_failed_download_leaves_nothing(server, folder, name, filename, fault, algorithm):
    whole = tatoeba_zip() if name == "tatoeba" else europarl_tgz(PAIRS)
    source = server.offer(filename, whole, algorithm)
    corpora._FILES[name] = [source]
    (url,) = source
    server.files[f"/{filename}"] = {
        "cut": (whole[:2000], len(whole)),
        "cut silently": (whole[:-5], None),
        "error page": (ERROR_PAGE, len(ERROR_PAGE)),
        "flipped bit": (whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:], len(whole)),
    }.get(fault, (b"", None))
    if fault == "dead link":
        server.files.clear()
    if fault == "no server":
        server.shutdown()
        server.server_close()
    with pytest.raises(InputError) as error:
        load_corpus(name)
    assert f"Fetch {url} by hand and save it as {folder / name / filename}" in str(error.value)
    assert ("404 Client Error" in str(error.value)) == (fault == "dead link")
    assert list((folder / name).iterdir()) == []


@pytest.mark.parametrize(
    "name, filename, content",
    [
        ("multi30k", "train.en.gz", ERROR_PAGE),
        ("multi30k", "train.en.gz", gzip.compress(b"Other text.\n")),
        ("iwslt17", "en-de.zip", zipped(iwslt_members())),
        ("tatoeba", "deu-eng.zip", ERROR_PAGE),
        ("tatoeba", "deu-eng.zip", tatoeba_zip()[:-30]),
        ("tatoeba", "deu-eng.zip", zipped({"index.html": ERROR_PAGE})),
        ("europarl", "it-en.tgz", gzip.compress(ERROR_PAGE)),
        ("europarl", "it-en.tgz", europarl_tgz(PAIRS)),
    ],
    ids=range(8),
)
def test_a_bad_file_under_the_right_name_is_neither_used_nor_lost(folder, name, filename, content):
    path = put(folder / name / filename, content)
    with pytest.raises(InputError) as error:
        load_corpus(name)
    assert str(path) in str(error.value) and next(iter(corpora._FILES[name][0])) in str(error.value)
    assert path.read_bytes() == content


@pytest.mark.parametrize("first_works", [True, False])
def test_iwslt17_has_a_second_source(server, folder, first_works):
    first = server.offer("en-de.zip", zipped(iwslt_members()), "sha256")
    second = server.offer("en-de.tgz", tarred(iwslt_members()), "md5")
    corpora._FILES["iwslt17"] = [first | second]
    if not first_works:
        del server.files["/en-de.zip"]
    corpus = load_corpus("iwslt17")
    assert (corpus.train, corpus.valid, corpus.test) == (PAIRS[:50], PAIRS[50:60], PAIRS[70:80])
    assert load_corpus("iwslt17", "de", "en").test == swapped(corpus.test)
    assert os.listdir(folder / "iwslt17") == ["en-de.zip" if first_works else "en-de.tgz"]
    assert len(server.asked) == (1 if first_works else 2)


def test_offline_asks_for_nothing(server, folder, monkeypatch):
    offer_multi30k(server)
    monkeypatch.setenv("TRANSFORMER_SCRATCH_OFFLINE", "1")
    with pytest.raises(InputError, match="TRANSFORMER_SCRATCH_OFFLINE forbids"):
        load_corpus("multi30k")
    assert server.asked == [] and not folder.exists()


def test_an_unwritable_data_folder_is_named(server, folder):
    offer_multi30k(server)
    put(folder, b"A file in the folder's place stops even the superuser.")
    with pytest.raises(InputError, match="Not a directory.*TRANSFORMER_SCRATCH_DATA"):
        load_corpus("multi30k")
    assert server.asked == []


def test_the_default_falls_back_at_the_first_failure(server, capsys):
    offer_multi30k(server)
    server.files.clear()
    corpus = load_corpus(src="de")
    assert (corpus.name, corpus.src, corpus.tgt, corpus.synthetic) == ("builtin", "de", "en", True)
    assert corpus.test[:400] == swapped(PAIRS)
    assert "Using the built-in synthetic corpus" in capsys.readouterr().err
    assert len(server.asked) == 1


@pytest.mark.parametrize("name", [None, "builtin", "multi30k", "europarl"])
@pytest.mark.parametrize("languages", [("en", "fr"), ("fr", None), ("en", "en")])
def test_other_languages_are_refused(name, languages):
    with pytest.raises(InputError, match="has en and (de|it)"):
        load_corpus(name, *languages)


@pytest.mark.parametrize("name", ["multi-30k", "wmt14", ""])
def test_an_unknown_name_lists_the_known_ones(name):
    with pytest.raises(InputError, match="multi30k, iwslt17, europarl, tatoeba, builtin"):
        load_corpus(name)


def test_local_files_never_stand_in_for_a_named_corpus(folder):
    for index, language in enumerate(["en", "it"]):
        put(folder / "europarl" / f"train.{language}", side(PAIRS, index))
    with pytest.raises(InputError, match="it-en.tgz by hand"):
        load_corpus("europarl")
    assert load_corpus(f"{folder}/europarl/", "en", "it").name == "europarl (local files)"


def test_a_path_gives_its_last_part_as_the_name(tmp_path, capsys):
    source = put(tmp_path / "builtin" / "mine.en", side(PAIRS, 0))
    target = put(tmp_path / "builtin" / "mine.de", side(PAIRS, 1))
    corpus = load_corpus(tmp_path / "builtin" / "mine", "en", "de")
    assert corpus.name == "mine" and not corpus.synthetic
    assert sorted(corpus.train + corpus.valid + corpus.test) == sorted(PAIRS)
    two_files = load_corpus(src_file=source, tgt_file=target)
    assert (two_files.name, two_files.test) == ("mine.en", corpus.test)
    assert load_corpus(Path("builtin"), "en", "de").name == "builtin (local files)"
    assert load_corpus("builtin").synthetic
    assert "write ./builtin" in capsys.readouterr().err


def test_the_data_folder_defaults_to_the_cache(monkeypatch, tmp_path):
    monkeypatch.delenv("TRANSFORMER_SCRATCH_DATA")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert data_folder() == tmp_path / "transformer-scratch"
    monkeypatch.delenv("XDG_CACHE_HOME")
    usual = {"darwin": "Library/Caches", "win32": "AppData/Local"}.get(sys.platform, ".cache")
    assert data_folder() == Path.home() / usual / "transformer-scratch"  # as in every release


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only text in a name")
def test_a_name_that_is_not_utf8_gives_text(tmp_path, monkeypatch, capsys):
    (place := tmp_path / os.fsdecode(b"Gr\xfc\xdfe")).mkdir()
    table = put(
        place / os.fsdecode(b"T\xfcr.tsv"), "".join(f"{a}\t{b}\n" for a, b in PAIRS).encode()
    )
    assert (load_corpus(table).name, load_corpus(place).name) == (r"T\xfcr.tsv", r"Gr\xfc\xdfe")
    assert r"T\xfcr.tsv has no header" in capsys.readouterr().err
    archive = put(place / "a.tgz", tarred({table.name: b"\xff"}))
    monkeypatch.setenv("TRANSFORMER_SCRATCH_DATA", str(place))
    for data in place / "missing", archive, put(table, b"en,de"), place, "tatoeba":
        with pytest.raises(InputError) as error:
            load_corpus(data)
        assert rb"Gr\xfc" in str(error.value).encode()


@pytest.mark.parametrize("src", ["en", "it"])
def test_europarl_is_split_95_to_5_without_the_probes(server, monkeypatch, src):
    probes = [*PROBES, PROBES[2].upper().replace(",", " ,"), *PROBES[1].split(". ")]
    pairs = [*PAIRS, *((probe, "Una sonda.") for probe in probes), ("", "Vuota.")]
    corpora._FILES["europarl"] = [server.offer("it-en.tgz", europarl_tgz(pairs))]
    monkeypatch.setattr(corpora, "_EUROPARL_PAIRS", len(pairs))
    corpus = load_corpus("europarl", src)
    assert (len(corpus.train), len(corpus.valid), len(corpus.test)) == (380, 10, 10)
    everything = corpus.train + corpus.valid + corpus.test
    assert sorted(everything if src == "en" else swapped(everything)) == sorted(PAIRS)
    assert corpus.dropped["probe"] == 7 and sum(corpus.dropped.values()) == 8


@pytest.mark.parametrize("extra", ["", "\tCC-BY 2.0 (France) Attribution: tatoeba.org #1 & #2"])
def test_tatoeba_holds_out_sentences(folder, extra, capsys):
    pairs = PAIRS + [(en.upper(), f"Also: {de}") for en, de in PAIRS[:200]]
    pairs += [(f"Well: {en}", de) for en, de in PAIRS[100:300]]
    put(folder / "tatoeba" / "deu-eng.zip", tatoeba_zip(pairs, extra))
    forward, backward = load_corpus("tatoeba"), load_corpus("tatoeba", "de")
    assert set(forward.train + forward.test) <= set(pairs)
    assert backward.test == swapped(forward.test)
    assert capsys.readouterr().err == ""
    for corpus, unseen_sides in [(forward, [0]), (backward, [0, 1])]:
        assert len(corpus.valid) == len(corpus.test) == 40
        assert describe(corpus)["pairs"] + sum(corpus.dropped.values()) == len(pairs)
        for index in unseen_sides:
            held = {pair[index].lower() for pair in corpus.valid + corpus.test}
            assert len(held) == 80 and not held & {pair[index].lower() for pair in corpus.train}


def test_real_multi30k(monkeypatch):
    real(monkeypatch, "multi30k/train.en.gz")
    assert describe(load_corpus())["splits"] == {"train": 29_000, "valid": 1014, "test": 1000}


def test_real_tatoeba(monkeypatch):
    real(monkeypatch, "tatoeba/deu-eng.zip")
    corpus = load_corpus("tatoeba")
    english = {source for source, _ in corpus.test}
    assert len(english) == 2000 and not english & {source for source, _ in corpus.train}
    assert sum("the" in source.split() for source in english) > 100


def test_real_iwslt17_layout(monkeypatch):
    sample = real(monkeypatch, "formats/iwslt17-en-de-sample.zip")
    monkeypatch.setattr(corpora, "_fetch", lambda *_: sample)  # it lacks the official checksum
    splits = describe(load_corpus("iwslt17"))["splits"]
    assert splits == {"train": 2000, "valid": 888, "test": 1080}


def test_describe():
    train = [("a b c", "x"), ("a", "y y"), ("b b", "z z z z z z")]
    test = [("A  b c", "X"), ("a", "other"), ("new", "x")]
    facts = describe(Corpus("tiny", "en", "de", train, [("q", "r")], test, {"empty": 2, "none": 0}))
    assert json.loads(json.dumps(facts)) == facts
    assert (facts["name"], facts["pairs"], facts["dropped"]) == ("tiny", 7, {"empty": 2})
    assert facts["words"]["target"] == {"min": 1, "median": 2, "mean": 3, "p95": 6, "max": 6}
    assert facts["characters"]["source"]["max"] == 5
    assert sorted(map(tuple, facts["examples"])) == sorted(train)
    assert facts["overlap"]["test"] == {"sources": 2, "pairs": 1}
    assert facts["overlap"]["valid"] == {"sources": 0, "pairs": 0}
    assert describe(Corpus("no training", "en", "de", [], [], test))["words"]["source"]["max"] == 0


def test_the_builtin_corpus_never_holds_the_running_example(monkeypatch):
    monkeypatch.setattr(
        corpora, "generate", lambda n: [*generate(n - 2), RUNNING_EXAMPLE, EXAMPLES[n]]
    )
    corpus = builtin_corpus(train=50, valid=5, test=5)
    assert corpus.synthetic and corpus.test == PAIRS[:5]
    assert len(corpus.train) == 50 and RUNNING_EXAMPLE[:2] not in corpus.train


def test_impossible_sizes():
    with pytest.raises(InputError, match="at least 1"):
        builtin_corpus(valid=0)
    with pytest.raises(InputError, match="Cannot generate"):
        generate(10**10)


def test_generated_sentences_differ_and_follow_the_seed():
    assert len({e.source for e in EXAMPLES}) == len({e.target for e in EXAMPLES}) == 3000
    assert generate(20) == EXAMPLES[:20] != generate(20, seed=1)


def test_alignments_cover_the_words_and_link_translations():
    links = {}
    for source, target, alignment in EXAMPLES:
        english, german = split_words(source.lower()), split_words(target.lower())
        assert {j for _, j in alignment} == set(range(len(german)))
        linked = {i for i, word in enumerate(english) if word not in ("do", "does")}
        assert {i for i, _ in alignment} == linked
        for i, j in alignment:
            links.setdefault(english[i], set()).add(german[j])
    assert links["the"] == {"der", "die", "das", "den", "dem"}
    assert links["children"] == {"kinder", "kindern"}
    assert links["boy"] == {"junge", "jungen"}
    assert links["tired"] == {"müde", "müden", "müder", "müdes"}
    assert links["invites"] == {"lädt", "ein", "einlädt"}
    assert links["has"] == {"hat"} and links["whether"] == {",", "ob"}
    assert 200 < len(links) < 500


def test_german_cases_genders_and_order():
    translations = dict(PAIRS)
    for english, german in {
        "Now these young neighbours have thanked a neighbour.": (
            "Jetzt haben diese jungen Nachbarn einem Nachbarn gedankt."
        ),
        "Does this baker answer two cooks?": "Antwortet dieser Bäcker zwei Köchen?",
        "Two clever girls bring our old shirts.": (
            "Zwei kluge Mädchen bringen unsere alten Hemden mit."
        ),
        "She asks whether a girl collects a suitcase.": (
            "Sie fragt, ob ein Mädchen einen Koffer abholt."
        ),
        "Two women should paint our old window.": (
            "Zwei Frauen sollten unser altes Fenster streichen."
        ),
        "The cook must thank a young pilot.": "Der Koch muss einer jungen Pilotin danken.",
    }.items():
        assert translations[english] == german


def write_table(path, pairs):
    path.write_text("en\tde\n" + "".join(f"{a}\t{b}\n" for a, b in pairs), encoding="utf-8")
    return path


def test_drift_is_refused_unless_the_alignment_is_trusted(tmp_path):
    put(tmp_path / "c.en", side(PAIRS, 0))
    put(tmp_path / "c.de", side(PAIRS[1:] + PAIRS[:1], 1))
    with pytest.raises(InputError, match="out of step"):
        load_corpus(tmp_path / "c")
    assert describe(load_corpus(tmp_path / "c", trust_alignment=True))["pairs"] == 400


def test_held_out_sizes_the_splits_that_are_cut(tmp_path):
    corpus = load_corpus(write_table(tmp_path / "train.tsv", PAIRS[:300]), held_out=60)
    assert (len(corpus.train), len(corpus.valid), len(corpus.test)) == (180, 60, 60)
    write_table(tmp_path / "test.tsv", PAIRS[300:310])
    corpus = load_corpus(tmp_path, held_out=299)
    assert (len(corpus.train), len(corpus.valid), corpus.test) == (1, 299, PAIRS[300:310])


def test_held_out_is_refused_where_it_cannot_apply_or_be_met(tmp_path):
    table = write_table(tmp_path / "train.tsv", PAIRS[:300])
    repeats = write_table(tmp_path / "x.tab", [(PAIRS[i % 3][0], PAIRS[i][1]) for i in range(300)])
    for data, size, complaint in [
        (None, 5, "fixed splits"),
        ("builtin", 5, "fixed splits"),
        (table, 0, "held_out=0 is not a size"),
        (table, 0.1, "not a size"),
        (table, 150, "149 at most"),
        (repeats, 20, "repeats its source sentences"),
    ]:
        with pytest.raises(InputError, match=complaint):
            load_corpus(data, held_out=size)
    write_table(tmp_path / "test.tsv", PAIRS[300:310])
    write_table(tmp_path / "valid.tsv", PAIRS[310:320])
    with pytest.raises(InputError, match="its own validation and test"):
        load_corpus(tmp_path, held_out=5)
