"""Workbooks, translators' formats, and tables whose languages or headers are easy to mistake."""

import json
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from test_files import (
    PAIRS,
    RECORDS,
    SWAPPED,
    TSV,
    folder,
    refused,
    segments,
    sheet,
    tmx,
    train,
    write,
    zipped,
)

from transformer_scratch import in_command
from transformer_scratch.corpora import sources
from transformer_scratch.corpora.files import read_parallel


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(*arguments):
    text = read_parallel(*arguments)
    return text.splits["train"], text.src, text.tgt


# Workbooks

OOXML = "http://schemas.openxmlformats.org"


def xlsx(sheets, hidden=()):
    def cell(x):
        text = f'<c t="inlineStr"><is><t>{escape(str(x))}</t></is></c>'
        return text if isinstance(x, str) else f"<c><v>{x}</v></c>"

    kind = f"{OOXML}/officeDocument/2006/relationships"
    files, index, links = {"[Content_Types].xml": "<Types/>"}, "", ""
    for k, (name, rows) in enumerate(sheets.items()):
        body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        files[f"xl/worksheets/{k}.xml"] = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
        state = "hidden" if name in hidden else "visible"
        index += f'<sheet name="{name}" state="{state}" r:id="r{k}"/>'
        links += f'<Relationship Id="r{k}" Type="{kind}/worksheet" Target="worksheets/{k}.xml"/>'
    files["xl/workbook.xml"] = f'<workbook xmlns:r="{kind}"><sheets>{index}</sheets></workbook>'
    files["xl/_rels/workbook.xml.rels"] = f"<Relationships>{links}</Relationships>"
    book = f'<Relationship Id="r" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>'
    return zipped(files | {"_rels/.rels": f"<Relationships>{book}</Relationships>"}, "a.xlsx")


def ods(sheets, hidden=()):
    def cell(x):
        kind = '"string"' if isinstance(x, str) else f'"float" office:value="{x}"'
        text = f"<text:p>{escape(str(x))}</text:p>"
        return f"<table:table-cell office:value-type={kind}>{text}</table:table-cell>"

    content = (
        '<style:style style:name="hidden" style:family="table">'
        '<style:table-properties table:display="false"/></style:style>'
    )
    for name, rows in sheets.items():
        body = "".join(f"<table:table-row>{''.join(map(cell, r))}</table:table-row>" for r in rows)
        style = "hidden" if name in hidden else "plain"
        content += (
            f'<table:table table:name="{name}" table:style-name="{style}">{body}</table:table>'
        )
    files = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f"<office:document-content>{content}</office:document-content>",
    }
    return zipped(files, "a.ods")


@pytest.mark.parametrize("book", [xlsx, ods])
def test_workbooks(book):
    rows = [["Phrases"], ["No", "Deutsch", "English"], *([7, *p] for p in SWAPPED), [8, 12, 2.5]]
    expected = [*PAIRS, ("2.5", "12")]
    name = book({"Cover": [["For the trip"]], "Text": rows, "Empty": []})
    assert read(name) == (expected, "en", "de")
    content = Path(name).read_bytes()
    assert train(zipped({name: content})) == train(folder({name: content})) == expected
    assert train(folder({"a.tsv": TSV})) == PAIRS  # an export beside its workbook
    refused("damaged or cut short", write(name, content[:-30]))
    assert train(book({"Text": PAIRS}), "2", "1") == SWAPPED
    two = {"Old": [["en", "de"], ["a", "b"]], "New": rows}
    refused("sheets 'Old', 'New'. Hide all but one", book(two))
    assert train(book(two, hidden=["Old"])) == expected
    refused("no sentence pairs", book({"Empty": []}))


@pytest.mark.parametrize("book", [xlsx, ods])
def test_a_workbook_of_one_column_is_named_as_such(book):
    refused("one column only. Give each language a column", book({"Text": [["en,de"], ["a,b"]]}))


def test_a_duration_too_large_to_be_one_is_named():
    with zipfile.ZipFile(xlsx({"Text": [["en", "de"], ["Long.", 1e12]]})) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    files["xl/worksheets/0.xml"] = files["xl/worksheets/0.xml"].replace("<c>", '<c s="0">')
    files["xl/styles.xml"] = '<styleSheet><cellXfs><xf numFmtId="46"/></cellXfs></styleSheet>'
    refused("duration that is too large", zipped(files, "a.xlsx"))


def test_the_limits_hold_for_workbooks(monkeypatch):
    refused("1,000 columns", xlsx({"Wide": [["a"] * 1_001]}))
    with zipfile.ZipFile(name := xlsx({"Text": PAIRS}), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/styles.xml", " " * 2_000_000)
    monkeypatch.setattr(sources, "ALWAYS_ALLOWED", 100_000)
    refused("200 times", folder({name: Path(name).read_bytes()}))


# JSON


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "value",
    [
        {"data": RECORDS},
        {"version": 2, "data": [{"translation": record} for record in RECORDS]},
        {"columns": ["de", "en"], "index": [0, 1, 2, 3], "data": SWAPPED},
    ],
)
def test_json_under_the_key_data(value, indent):
    assert train(write("t.json", json.dumps(value, indent=indent))) == PAIRS


def test_json_objects_one_after_another():
    assert train(write("t.jsonl", "\n".join(json.dumps(x, indent=2) for x in RECORDS))) == PAIRS
    assert (
        train(write("t.jsonl", "\n".join(json.dumps(x | {"data": []}) for x in RECORDS))) == PAIRS
    )


# Languages named in every row


@pytest.mark.parametrize(
    "header, row",
    [
        ("", "deu eng {de} {en}"),
        ("", "en de {en} {de}"),
        ("", "de {de} en {en}"),
        ("", "7 de-AT EN {de} {en}"),
        ("source_lang target_lang source target", "de en {de} {en}"),
        ("target source src_lang tgt_lang note", "{de} {en} English German checked"),
        ("lang1 lang2 text1 text2", "de en {de} {en}"),
    ],
)
def test_columns_of_language_codes(header, row):
    rows = [[cell.format(**record) for cell in row.split()] for record in RECORDS]
    names = [write("t.txt", "\n".join(map("\t".join, [header.split(), *rows])))]
    names += [write("t.csv", sheet([header.split(), *rows]))]
    if header:
        names += [write("t.json", json.dumps([dict(zip(header.split(), x)) for x in rows]))]
    for name in names:
        assert read(name, "en", "de") == (PAIRS, "en", "de")
        assert read(name, "de") == (SWAPPED, "de", "en")
        stated = header.startswith("source_lang")
        assert read(name) == ((SWAPPED, "de", "en") if stated else (PAIRS, "en", "de"))
        refused("has no 'fr'", name, "en", "fr")


def test_rows_in_both_directions_come_out_one_way():
    rows = [("en", "de", *PAIRS[0]), ("de", "en", *SWAPPED[1]), ("en", "fr", "Yes.", "Oui.")]
    text = read_parallel(write("t.csv", sheet(rows)))
    assert (text.splits["train"], text.dropped) == (PAIRS[:2], {"missing language": 1})
    assert train("t.csv", "3", "4") == [row[2:] for row in rows]


def test_one_column_of_codes_is_not_text():
    assert train(write("t.csv", sheet(("en", *pair) for pair in PAIRS))) == PAIRS


# Headers

WORDS = [("cat", "Katze"), ("good morning", "guten Morgen"), ("door", "Tür")]
STOCK = ["Front,Back", "0,1", "Question,Answer", "Column 1,Column 2"]


@pytest.mark.parametrize("pairs", [PAIRS, WORDS])
@pytest.mark.parametrize(
    "header",
    [
        ("English phrase or word", "German phrase or word"),
        ("Sentence in English", "Its translation into German"),
        ("Englischer Satz", "Deutsche Fassung"),
    ],
)
def test_a_wordy_header_names_its_languages(header, pairs):
    turned = [row[::-1] for row in [header, *pairs]]
    for rows in (
        [header, *pairs],
        turned,
        [["Mine"], *turned],
        [*turned[:2], turned[0], *turned[2:]],
    ):
        name = write("t.csv", sheet(rows))
        assert read(name) == read(name, "en", "de") == (pairs, "en", "de")
        assert train(name, *header) == train(name, header[0]) == pairs


@pytest.mark.parametrize(
    "header, pairs",
    [(header, pairs) for header in STOCK for pairs in (PAIRS, WORDS)]
    + [(header, PAIRS) for header in ["A,B", "Vorne,Hinten", "What I said,What they heard"]],
)
def test_a_header_that_names_no_language_is_no_pair(header, pairs, capsys):
    header = header.split(",")
    for name in write("t.csv", sheet([header, *pairs])), xlsx({"Text": [header, *pairs]}):
        text = read_parallel(name)
        assert (text.splits["train"], text.dropped) == (pairs, {"above the table": 1})
        assert repr(header[0]) in capsys.readouterr().err
        assert read(name, "en", "de") == (pairs, "en", "de")
        assert train(name, "2", "1") == [pair[::-1] for pair in pairs]
    assert train(write("t.csv", sheet(2 * [header, *pairs[:3]]))) == 2 * pairs[:3]


def test_the_index_and_column_numbers_that_pandas_writes():
    rows = [("", 0, 1), *((k, *pair) for k, pair in enumerate(WORDS))]
    assert train(write("t.csv", sheet(rows))) == WORDS


@pytest.mark.parametrize(
    "first", [("back", "zurück"), ("1", "eins"), ("English teacher", "Lehrer für Englisch")]
)
def test_the_first_pair_of_a_word_list_is_kept(first):
    assert train(write("t.csv", sheet([first, *WORDS]))) == [first, *WORDS]


@pytest.mark.parametrize("title", ["", "Words\n"])
@pytest.mark.parametrize("pair", [("English", "Deutsch"), ("German", "Englisch"), ("it", "es")])
def test_names_of_languages_below_pairs_are_a_pair(title, pair):
    pairs = [*PAIRS[:3], pair, PAIRS[3]]
    assert train(write("t.tsv", title + "\n".join(map("\t".join, pairs)))) == pairs


@pytest.mark.parametrize("again", [("de", "en"), ("DE ", "EN"), ("Deutsch", "English")])
def test_a_repeated_header_sets_the_order(again):
    rows = [("en", "de"), PAIRS[0], again, *SWAPPED[1:3], ("EN", "de"), PAIRS[3]]
    text = read_parallel(write("t.csv", sheet([*rows, ("English", "Deutsch")])))
    assert text.splits["train"] == [*PAIRS, ("English", "Deutsch")]
    assert text.dropped == {"repeated header": 2}
    numbered = [("#", "en", "de"), (1, *PAIRS[0]), ("#", *again), (2, *SWAPPED[1])]
    assert train(write("t.csv", sheet(numbered))) == PAIRS[:2]


@pytest.mark.parametrize(
    "form, rule", [("{} | {}", "---|---"), ("| {} | {} |", "| :-- | --: |"), ("|{}|{}|", "|-|-|")]
)
def test_markdown(form, rule):
    lines = [form.format("German", "English"), rule, *(form.format(*p) for p in SWAPPED)]
    assert train(write("t.md", "\n".join(lines))) == PAIRS
    lines += ["", form.format("English", "German"), rule, form.format("door", "Tür")]
    assert train(write("t.md", "\n".join(lines))) == [*PAIRS, ("door", "Tür")]
    assert train(write("t.tsv", "en\tde\n---\t---")) == [("---", "---")]


@pytest.mark.parametrize(
    "code, texts",
    [("id", ["Selamat pagi.", "Ada 3 kucing."]), ("no", ["God morgen.", "Ja"]), ("id", ["a", "b"])],
)
def test_id_and_no_are_languages_when_they_hold_text(code, texts):
    pairs = list(zip(["Good morning.", "Three cats."], texts))
    records = [{code: b, "en": a} for a, b in pairs]
    table = sheet([(code.upper(), "en"), *(pair[::-1] for pair in pairs)])
    for name in (
        write("t.csv", table),
        write("t.json", json.dumps(records)),
        write("t.tmx", tmx(records)),
    ):
        assert read(name) == (pairs, "en", code)


def test_id_and_no_count_rows_when_they_hold_none():
    for key in "{}", "row-{}", "greeting":
        rows = [(key.format(k), "Hello there.", "Bonjour.") for k in range(3)]
        assert read(write("t.csv", sheet([("id", "en", "fr"), *rows])))[1:] == ("en", "fr")
    assert read(write("t.csv", "no,en,id\n1,A cat.,Seekor kucing."))[1:] == ("en", "id")
    refused("does not tell", write("t.csv", "no,en,sv\nEn katt.,A cat.,En katt."))


def test_a_list_of_languages_in_a_sentence_is_no_header():
    pairs = [("I speak English, German, French, and more.", "Ich spreche viele."), *PAIRS]
    assert train(write("t.tsv", "\n".join(map("\t".join, pairs)))) == pairs


# Folders


def test_flores():
    files = {"metadata_dev.tsv": "URL\tdomain\nx\tnews", "metadata_devtest.tsv": "URL\tdomain"}
    for split in "dev", "devtest":
        for code in "eng_Latn", "deu_Latn", "rus_Cyrl", "zho_Hans", "zho_Hant", "ace_Arab":
            files[f"flores200_dataset/{split}/{code}.{split}"] = f"{code[:3]} {split}"
    for place in folder(files), "data/flores200_dataset", zipped(files):
        for asked, code in [(None, "deu"), ("ru", "rus"), ("zho_Hant", "zho"), ("ace_Arab", "ace")]:
            assert read_parallel(place, None, asked).splits == {
                "valid": [("eng dev", f"{code} dev")],
                "test": [("eng devtest", f"{code} devtest")],
            }


# Translation memories and other XML


def test_a_language_covers_its_spellings():
    codes = [("EN", "DE"), ("en-US", "de-DE"), ("en_GB", "de"), ("en-us", "de-AT")]
    name = write("t.tmx", tmx([dict(zip(c, pair)) for c, pair in zip(codes, PAIRS)]))
    assert read(name) == read(name, "en", "de") == read(name, "English", "deu")
    assert read(name) == (PAIRS, "en", "de")
    assert train(name, "en-US", "de") == [PAIRS[0], PAIRS[1], PAIRS[3]]


def test_two_regions_in_one_unit_stay_apart():
    units = [{"en": "bus", "pt-BR": "ônibus", "pt-PT": "autocarro"}, {"EN-GB": "a", "pt-PT": "b"}]
    refused("'pt' could mean 'pt-br', 'pt-pt'", write("t.tmx", tmx(units)), "en", "pt")
    assert train("t.tmx", "en", "pt-BR") == [("bus", "ônibus")]
    assert train("t.tmx", "en", "pt-PT") == [("bus", "autocarro"), ("a", "b")]


@pytest.mark.parametrize("stated, src", [("de-DE", "de"), ("EN", "en"), ("*all*", "en")])
def test_srclang_gives_the_default_direction(stated, src):
    name = write("t.tmx", tmx(RECORDS).replace("<body>", f'<header srclang="{stated}"/><body>'))
    assert read(name)[:2] == (PAIRS if src == "en" else SWAPPED, src)
    assert train(name, "en") == train(name, None, "de") == PAIRS
    assert train(name, None, "en") == SWAPPED


@pytest.mark.parametrize(
    "inline, expected",
    [
        ('<ph type="lb"/>', "lid closed"),
        (" <ph>&lt;BR /&gt;</ph> ", "lid closed"),
        ("<ph>\\n</ph>", "lid closed"),
        ("<ut>{\\line}</ut>", "lid closed"),
        ('<ph type="x-tab"/>', "lid closed"),
        ('<bpt>&lt;i style="line-height: 2"&gt;</bpt><ept>&lt;/i&gt;</ept>', "lidclosed"),
        ("<ph>&amp;shy;</ph>", "lidclosed"),
    ],
)
def test_a_placeholder_for_a_break_parts_words(inline, expected):
    memory = tmx([{"en": "lid@closed", "de": "zu"}]).replace("@", inline)
    assert train(write("t.tmx", memory)) == [(expected, "zu")]


def test_xliff():
    sides = [f"<source>{escape(a)}</source><target>{escape(b)}</target>" for a, b in SWAPPED]
    sides += ['<source>a<x ctype="lb"/><g id="1">b</g></source><target>c</target>', "<source/>"]
    other = "<alt-trans><target>No.</target></alt-trans><note>No.</note>"
    units = "".join(f"<trans-unit>{x}{other}</trans-unit>" for x in sides)
    one = f'<xliff><file source-language="de" target-language="en-GB">{units}</file></xliff>'
    units = "".join(f"<unit><segment>{x}</segment></unit>" for x in sides)
    two = f'<xliff xmlns="urn:oasis" srcLang="de" trgLang="en"><file>{units}</file></xliff>'
    for content in one, two:
        text = read_parallel(write("t.xlf", content))
        assert (text.splits["train"], text.src) == ([*SWAPPED, ("a b", "c")], "de")
        assert text.dropped == {"missing language": 1}
        assert train("t.xlf", "en", "de")[:4] == PAIRS


def test_the_xml_of_recent_wmt_test_sets():
    def side(tag, code, lines):
        body = "".join(f'<seg id="{k}">{escape(x)}</seg>' for k, x in enumerate(lines))
        return f'<{tag} lang="{code}"><p>{body}</p></{tag}>'

    def document(pairs):
        en, de = zip(*pairs)
        others = side("ref", "en", ["second"] * 2) + side("hyp", "en", ["system"] * 2)
        return f'<doc id="d">{side("src", "de", de)}{side("ref", "en", en)}{others}</doc>'

    content = (
        f"<dataset><collection>{document(PAIRS[:2])}{document(PAIRS[2:])}</collection></dataset>"
    )
    assert read(write("wmt.xml", content)) == (SWAPPED, "de", "en")
    assert read_parallel(folder({"test.de-en.xml": content}), "en").splits == {"test": PAIRS}
    refused("sides that differ in 'd'", write("wmt.xml", content.replace('id="1"', 'id="2"', 1)))


def test_a_gettext_catalogue_is_refused_with_a_converter():
    catalogue = '# A comment\nmsgid ""\nmsgstr ""\n"Language: de\\n"\n\nmsgid "Yes"\nmsgstr "Ja"\n'
    refused("gettext PO file.*po2tmx", write("de.po", catalogue))


def test_a_message_names_flags_in_a_command():
    token = in_command.set(True)
    try:
        refused("as --src and --tgt", write("t.csv", "en,fr,es\na,b,c"))
        refused(
            "pass --trust-alignment", folder({"c.en": segments("a", 1), "c.de": segments("b", 2)})
        )
        refused("--encoding cp1252", write("t.csv", "Tür".encode("cp1252")))
    finally:
        in_command.reset(token)
