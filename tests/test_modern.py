"""Each modern part trains, resumes, keeps the fast search, is stored, and exports."""

import json
from dataclasses import replace

import pytest
import torch
from test_train_translator import PAIRS, QUIET, assert_same_run, fit, stopped
from test_translator import LINES, build
from torch.testing import assert_close

from transformer_scratch import InputError, Translator, train_translator
from transformer_scratch.compression import factorise
from transformer_scratch.data import pad
from transformer_scratch.decoding import beam_search
from transformer_scratch.masks import BOS, EOS, PAD
from transformer_scratch.modern import ModernConfig, ModernTransformer, RotaryLinear
from transformer_scratch.runs.recipes import get_recipe
from transformer_scratch.transformer import Transformer
from transformer_scratch.translator.ctranslate2 import Engine
from transformer_scratch.translator.exports import export_model
from transformer_scratch.translator.search import Search, search

pytestmark = pytest.mark.usefixtures("few_resamples")
ALL = dict(rms_norm=True, swiglu=True, kv_heads=2, rotary=True, rotary_base=100.0)
VARIANTS = {
    "rms_norm": dict(rms_norm=True),
    "swiglu": dict(swiglu=True),
    "grouped": dict(kv_heads=2),
    "multi-query": dict(kv_heads=1),
    "rotary": dict(rotary=True),
    "all": ALL | dict(pre_norm=True),
}
each_variant = pytest.mark.parametrize("settings", VARIANTS.values(), ids=VARIANTS)


@pytest.fixture(scope="module")
def made():
    stock = build(kind="sentencepiece", joint=True)

    def make(**settings):
        torch.manual_seed(0)
        vocab = len(stock.source_tokenizer)
        model = ModernTransformer(ModernConfig(vocab, vocab, 16, 4, 24, 1, 2, **settings))
        for parameter in model.parameters():
            parameter.data += 0.3 * torch.randn_like(parameter)
        return replace(stock, model=model.eval())

    return make


@each_variant
def test_the_cache_is_kept_and_finds_what_the_taught_search_does(made, settings, capsys):
    model, sources = made(**settings).model, [[5], [6, 6], [7, 6, 9]]
    taught = beam_search(model, pad([[*ids, EOS] for ids in sources]), 3)
    assert search(model, sources, Search(3)) == taught
    assert not capsys.readouterr().err


@each_variant
def test_ctranslate2_writes_the_same_tokens(made, settings, tmp_path):
    translator = made(**settings)
    translator.save(tmp_path / "model")
    export_model(tmp_path / "model", "ctranslate2", tmp_path / "export")  # checks whole passes
    ids, pieces = [5, 9, 6, 8], translator.source_tokenizer.pieces
    target = [BOS]
    for _ in range(6):
        logits = translator.model(pad([[*ids, EOS]]), pad([target]))[0, -1].detach()
        logits[[PAD, BOS, EOS]] = -torch.inf
        target.append(int(logits.argmax()))
    engine = Engine(tmp_path / "export", intra_threads=1).model
    options = dict(beam_size=1, min_decoding_length=6, max_decoding_length=6)
    assert engine.translate_batch([pieces(ids)], **options)[0].hypotheses[0] == pieces(target[1:])


def test_a_run_resumes_bit_for_bit_and_is_fine_tuned_with_its_own_parts(tmp_path):
    options = ALL | dict(heads=4, width=16, steps=6, dropout=0.1, inner_dropout=0.1)
    fit(out=tmp_path / "straight", **options)
    stopped(3, fit, out=tmp_path / "run", **options)
    train_translator(PAIRS, out=tmp_path / "run", resume=True, **QUIET)
    assert_same_run(tmp_path / "run", tmp_path / "straight")
    config = json.loads((tmp_path / "run" / "config.json").read_bytes())
    assert config["architecture"] == "modern" and ALL.items() <= config["model"].items()
    assert fit(init=tmp_path / "run").model.decoder[0].self_attention.key.base == 100


def test_a_run_without_them_is_stored_without_them(tmp_path):
    fit(out=tmp_path, recipe="quick")
    config = json.loads((tmp_path / "config.json").read_bytes())
    assert config["architecture"] == "transformer" and not ALL.keys() & config["model"].keys()


def test_a_subclass_keeps_its_parts_through_saving(tmp_path):
    class Mine(ModernTransformer):
        pass

    fit(model=Mine, rotary=True).save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_bytes())
    assert (config["based_on"], config["parts"]) == ("modern", [])
    model = Translator.load(tmp_path, model=Mine).model
    assert type(model.encoder[0].self_attention.key) is RotaryLinear


def test_a_model_that_would_ignore_the_settings_is_refused():
    with pytest.raises(InputError, match="ignores.*ModernTransformer"):
        fit(model=Transformer, rotary=True)


def test_maps_show_every_head_and_layers_without_biasesfactorise(made, tmp_path):
    translator = made(**ALL)
    maps = translator.attention(LINES[3])
    assert [len(maps[kind][0]) for kind in ("encoder", "decoder", "cross")] == [4, 4, 4]
    replace(translator, model=(thin := factorise(translator.model, 0.5))).save(tmp_path)
    ids = torch.tensor([[5, 6, 7]])
    assert_close(Translator.load(tmp_path).model(ids, ids), thin(ids, ids))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (dict(kv_heads=3), "kv_heads=3 does not divide heads=4"),
        (dict(kv_heads=8), "kv_heads=8 does not divide heads=4"),
        (dict(rotary=True, width=12), "must be even"),
        (dict(rotary=True, rotary_base=0.0), "rotary_base must be at least 1"),
    ],
)
def test_recipes_and_folders_refuse_impossible_parts(made, settings, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        get_recipe(**settings)
    made(**ALL).save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_bytes())
    config["model"] |= {"heads": 16} if "width" in settings else settings
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=f"damaged.*{cause}"):
        Translator.load(tmp_path)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (dict(architecture="modern"), "Name the modern parts"),
        (dict(architecture="lstm", rotary=True), "are for architecture=transformer"),
    ],
)
def test_the_architecture_and_the_parts_must_agree(settings, cause):
    with pytest.raises(InputError, match=cause):
        get_recipe(**settings)
