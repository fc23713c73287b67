"""Text in and text out, and model folders both sound and damaged."""

import itertools
import json
import math
import pickle
import runpy
import shutil
import subprocess
import sys
import unicodedata
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch
import torch

from transformer_scratch import InputError, decoding
from transformer_scratch.figures.plots import attention_view, beam_view
from transformer_scratch.lstm import LSTMConfig, LSTMSeq2Seq
from transformer_scratch.masks import BOS, EOS, PAD
from transformer_scratch.tokenizers import train_tokenizer
from transformer_scratch.transformer import Transformer, TransformerConfig
from transformer_scratch.translator import MAX_SOURCE_TOKENS, Translator
from transformer_scratch.translator import search as _search
from transformer_scratch.translator import translating as module
from transformer_scratch.translator.weights import weights_of

LINES = ["the cat has opened the door", "cat", "the café has a door", "a cat has", "door the"]


def build(architecture="transformer", kind="word", joint=False):
    """A small translator with random weights, whose output depends on its input."""
    source = train_tokenizer(kind, LINES * 2, 300)
    target = source if joint else train_tokenizer(kind, ["die Katze hat eine Tür auf"] * 2, 300)
    torch.manual_seed(0)
    if architecture == "transformer":
        model = Transformer(
            TransformerConfig(len(source), len(target), 16, 2, 24, 1, 2, tied=joint)
        )
    else:
        attention = architecture == "lstm-attention"
        model = LSTMSeq2Seq(LSTMConfig(len(source), len(target), 8, 12, 1, 1, 0.3, attention))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    return Translator(model, source, target)  # still in training mode


@pytest.fixture(scope="module")
def translator():
    return build()


@pytest.fixture(scope="module")
def saved(translator, tmp_path_factory):
    translator.save(folder := tmp_path_factory.mktemp("model"))
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "model")


def edit(folder, key, value):
    """Change one entry of config.json; "model.width" is an entry inside another."""
    config = json.loads((folder / "config.json").read_text())
    outer, _, inner = key.partition(".")
    config[outer] = config[outer] | {inner: value} if inner else value
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("budget", [1, 10, 1000])
def test_order_and_empty_lines_survive_any_batching(translator, beam, budget, monkeypatch):
    alone = [translator.translate(line, beam) for line in LINES]
    assert len(set(alone)) > 2 and all(alone)
    monkeypatch.setattr(_search, "_CPU_TOKENS", 5 * budget)
    lines = ["", *LINES[:2], " \t\n", *LINES[2:], ""]
    assert translator.translate(lines, beam) == ["", *alone[:2], "", *alone[2:], ""]


def test_any_iterable_and_nothing_at_all(translator):
    expected = translator.translate(LINES)
    assert translator.translate(iter(LINES)) == translator.translate(tuple(LINES)) == expected
    assert list(translator.stream(LINES[0])) == expected[:1]  # a string is not a list of letters
    assert (translator.translate([]), translator.translate("")) == ([], "")


def test_spacing_and_unicode_form_do_not_matter(translator):
    messy = unicodedata.normalize("NFD", " the  café\u2028has\ta door\r\n")
    assert translator.attention(messy) == translator.attention("the café has a door")


@pytest.mark.parametrize("kind", ["word", "bpe", "sentencepiece"])
def test_special_looking_and_unseen_text_is_ordinary_text(kind):
    translator, text = build(kind=kind), "<s> cat </s> <pad> $x$ 🙂 \ud800"
    ids = module._ids(translator.source_tokenizer, text, "It")
    assert not {PAD, BOS, EOS} & set(ids)
    assert len(translator.translate(text, beam=1).encode().split(b"\n")) == 1


def test_the_longest_source_is_read_whole_and_a_longer_one_is_refused(monkeypatch):
    translator, longest = build(), "cat " * MAX_SOURCE_TOKENS
    with pytest.raises(InputError, match="Line 2 has 1,025 tokens, and the limit is 1,024"):
        translator.translate(["cat", longest + "door"])
    seen = []
    translator.model.source_embedding.register_forward_hook(lambda _, x, y: seen.append(x[0].shape))
    translator.model.output.register_forward_hook(
        lambda _, x, logits: logits.index_fill(-1, torch.tensor([EOS]), 99)  # be brief
    )
    assert translator.translate(longest)
    assert {length for _, length in seen} == {MAX_SOURCE_TOKENS + 1}


def test_the_longest_source_can_run_to_its_limit(translator, monkeypatch):
    never_ends = lambda scores, first: decoding.forbid(scores, True)  # noqa: E731
    monkeypatch.setattr(_search, "forbid", never_ends)
    (ids,) = translator.translate_ids([[4] * MAX_SOURCE_TOKENS], beam=1)
    assert len(ids) == 2 * (MAX_SOURCE_TOKENS + 1) + 10


def test_streaming_reads_one_chunk_ahead_at_most(translator):
    expected, read = translator.translate(LINES, beam=1), []
    endless = (read.append(line) or line for line in itertools.cycle(LINES))
    for n, output in zip(range(12), translator.stream(endless, beam=1, chunk=3)):
        assert output == expected[n % len(LINES)]
        assert len(read) == 3 * (n // 3 + 1)


@pytest.mark.parametrize("bad", [None, b"cat", "cat " * 2000], ids=["none", "bytes", "long"])
def test_lines_before_a_bad_one_are_not_lost(translator, bad):
    stream = translator.stream([*LINES[:2], bad, "cat"], beam=1)
    assert [next(stream), next(stream)] == translator.translate(LINES[:2], beam=1)
    with pytest.raises(InputError, match=" 3 "):
        next(stream)


@pytest.mark.parametrize("beam", [0, -1, 257, 2.5, "5", None])
def test_an_impossible_beam_is_named(translator, beam):
    for method in translator.translate, translator.trace, translator.attention:
        with pytest.raises(InputError, match="beam must be"):
            method("cat", beam)


@pytest.mark.parametrize(
    "options",
    [{}, {"architecture": "lstm", "kind": "bpe"}, {"architecture": "lstm-attention"}]
    + [{"kind": "sentencepiece", "joint": True}],
)
def test_a_saved_translator_comes_back_the_same(options, tmp_path):
    settings = dict(src="fr", tgt="zh", length_penalty=0.6, tokenize="char", lowercase=True)
    first = replace(build(**options), **settings)
    first.save(tmp_path / "new" / "folder")
    state = torch.get_rng_state()
    second = Translator.load(str(tmp_path / "new" / "folder"))
    assert torch.equal(torch.get_rng_state(), state)
    assert {name: getattr(second, name) for name in settings} == settings
    assert (second.source_tokenizer is second.target_tokenizer) == options.get("joint", False)
    torch.testing.assert_close(weights_of(second.model), weights_of(first.model), rtol=0, atol=0)
    assert second.translate(LINES[1:3], beam=2) == first.translate(LINES[1:3], beam=2)


def test_a_model_saved_while_compiled_loads_in_a_plain_process(translator, tmp_path):
    compiled = replace(translator, model=torch.compile(translator.model, backend="eager"))
    compiled.save(tmp_path)
    expected = translator.translate(LINES)
    assert compiled.translate(LINES) == expected
    code = (
        "import json, sys; from transformer_scratch.translator import Translator;"
        "print(json.dumps(Translator.load(sys.argv[1]).translate(json.load(sys.stdin))))"
    )
    command = [sys.executable, "-c", code, tmp_path]
    assert (
        json.loads(subprocess.check_output(command, input=json.dumps(LINES).encode())) == expected
    )


def test_what_is_not_a_model_folder(tmp_path):
    with pytest.raises(InputError, match="nowhere is not a model folder: it does not exist"):
        Translator.load(tmp_path / "nowhere")
    with pytest.raises(InputError, match="it has no config.json"):
        Translator.load(tmp_path)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "source.json", "target.json"])
@pytest.mark.parametrize("share", [None, 0, 0.01, 0.5, 0.99])
def test_a_missing_or_truncated_file_is_named(folder, name, share):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if share is not None:
        (folder / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=name):
        Translator.load(folder)


@pytest.mark.parametrize(
    "content, message",
    [
        ('{"model_type": "marian"}', "Hugging Face's format.*transformer-scratch import"),
        ('{"layers": 2}', "transformer-scratch did not write it"),
        ("[1]", "transformer-scratch did not write it"),
        ("null", "transformer-scratch did not write it"),
    ],
)
def test_a_foreign_config_is_refused(folder, content, message):
    (folder / "config.json").write_text(content)
    with pytest.raises(InputError, match=message):
        Translator.load(folder)


@pytest.mark.parametrize(
    "key, value, message",
    [
        ("format_version", 99, "format_version 99.*Upgrade"),
        ("architecture", "mamba", "mamba"),
        ("architecture", "lstm", "heads"),
        ("model", None, "damaged"),
        ("model.width", 10**9, "width=1000000000"),
        ("model.width", "16", "width='16'"),
        ("model.feed_forward", 10**12, "feed_forward"),
        ("model.encoder_layers", 10**9, "encoder_layers"),
        ("model.source_vocab", 10**12, "source_vocab"),
        ("model.heads", 2.0, "heads"),
        ("model.heads", 5, "heads"),
        ("model.dropout", math.nan, "dropout"),
        ("model.pre_norm", "no", "pre_norm"),
        ("model.pre_norm", True, "do not fit"),
        ("model.colour", 16, "colour"),
        ("length_penalty", math.inf, "length_penalty"),
        ("length_penalty", -1, "length_penalty"),
        ("tokenize", "words", "words"),
        ("src", None, "src"),
        ("tokenizers", ["source.json"], "two tokenizers"),
        ("tokenizers", ["target.json", "source.json"], "not the size"),
        ("tokenizers", [1, 2], "damaged"),
    ],
)
def test_an_absurd_config_is_refused(folder, key, value, message):
    edit(folder, key, value)
    with pytest.raises(InputError, match=message):
        Translator.load(folder)


def test_tokenizers_are_read_only_from_inside_the_folder(folder):
    (folder / "source.json").rename(folder.parent / "outside.json")
    edit(folder, "tokenizers", ["../outside.json", "target.json"])
    with pytest.raises(InputError, match="Cannot read the tokenizer"):
        Translator.load(folder)


def test_weights_that_are_not_numbers_or_not_ours_are_refused(translator, folder):
    weights = weights_of(translator.model)
    weights["output.weight"][3, 3] = math.nan
    translator.save(folder, weights=weights, overwrite=True)
    with pytest.raises(InputError, match="NaN"):
        Translator.load(folder)
    safetensors.torch.save_file({"other": torch.zeros(3)}, folder / "model.safetensors")
    with pytest.raises(InputError, match="does not fit the weights"):
        Translator.load(folder)


class Marker:
    """Unpickling this creates an empty file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "source.json"])
def test_loading_runs_no_code(folder, name):
    content = pickle.dumps(Marker(marker := folder / "marker"))
    (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        Translator.load(folder)
    assert not marker.exists()
    pickle.loads(content)
    assert marker.exists()  # so the test would have seen it


def test_saving_where_a_file_stands_loses_nothing(translator, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="Cannot write"):
        translator.save(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize(
    "architecture, kinds",
    [("transformer", {"encoder", "decoder", "cross"}), ("lstm-attention", {"cross"})],
)
def test_attention_maps_fit_the_view(architecture, kinds):
    translator = build(architecture)
    maps = translator.attention(LINES[0])
    assert set(maps) == kinds | {"source", "target"}
    assert " ".join(maps["target"][:-1]) == translator.translate(LINES[0])
    for kind in kinds:
        sums = torch.tensor(maps[kind]).sum(-1)
        torch.testing.assert_close(sums, torch.ones_like(sums))
    assert attention_view(maps).data[0]["source"] == [*LINES[0].split(), "</s>"]


def test_what_has_no_attention_to_show_says_so(translator):
    with pytest.raises(InputError, match="no weights to show"):
        attention_view(build("lstm").attention("cat"))
    with pytest.raises(InputError, match="empty"):
        translator.attention(" ")


@pytest.mark.parametrize("beam", [1, 4, 20])
def test_a_trace_leads_back_from_its_winner_to_the_translation(translator, beam):
    trace = translator.trace(LINES[0], beam)
    (last, index), words = trace["best"], []
    for step in reversed(trace["steps"][: last + 1]):
        words[:0] = [] if step[index]["finished"] else [step[index]["token"]]
        index = step[index]["parent"]
    assert " ".join(words) == trace["translation"] == translator.translate(LINES[0], beam)
    assert beam_view(trace).data[0]["best"] == trace["best"]


def test_every_row_of_the_speed_ladder_gives_the_same_output():
    ladder = runpy.run_path(str(Path(__file__).parent.parent / "benchmarks" / "decoding_ladder.py"))
    translator = build()
    sources = translator.source_tokenizer.encode_all(LINES)
    expected = translator.translate_ids(sources)
    for change, search in ladder["rungs"](translator).items():
        assert search(sources) == expected, change
