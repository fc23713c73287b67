"""A reader's edit, hook, part or subclass takes effect everywhere, and is never lost silently."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from test_translator import LINES, build
from torch import nn
from torch.testing import assert_close

from transformer_scratch import (
    InputError,
    Translator,
    attention,
    cli,
    decoding,
    layers,
    transformer,
)
from transformer_scratch.attention import MultiHeadAttention
from transformer_scratch.cache import Positions
from transformer_scratch.data import pad
from transformer_scratch.layers import (
    DecoderLayer,
    EncoderLayer,
    FeedForward,
    LayerNorm,
    Parts,
    Residual,
    sinusoids,
)
from transformer_scratch.masks import BOS, EOS, causal_mask, padding_mask
from transformer_scratch.modern import ModernConfig, ModernTransformer
from transformer_scratch.transformer import Memory, Seq2Seq, Transformer, TransformerConfig
from transformer_scratch.translator import architectures

SHORT = ["a cat has", "the door"]


@pytest.fixture
def losses(capsys):
    """How often the cache was said to be lost, since the last call."""
    return lambda: capsys.readouterr().err.count("without the cache")


@pytest.fixture
def used():
    """A translator that has translated already, so that any remembered verdict would be stale."""
    outputs(translator := Translator.load())
    return translator


def outputs(translator, beam=2):
    return translator.translate(SHORT, beam, raw=True)


def by_whole_passes(translator):
    """Greedy search through the call that training makes, written out."""
    texts = []
    for ids in translator.source_tokenizer.encode_all(SHORT):
        source, target = pad([[*ids, EOS]]), [BOS]
        while len(target) <= 2 * source.size(1) + 10 and target[-1] != EOS:
            logits = translator.model.eval()(source, pad([target]))[0, -1].detach()
            logits[: EOS + (len(target) == 1)] = -torch.inf
            target.append(int(logits.argmax()))
        texts.append(translator.target_tokenizer.decode([t for t in target[1:] if t != EOS]))
    return texts


def made_by(make, config=None):
    stock = build()
    model = architectures.own_model(make, config or stock.model.config)
    for parameter in model.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return replace(stock, model=model)


@pytest.mark.parametrize(
    "kind", [MultiHeadAttention, FeedForward, LayerNorm, Residual, EncoderLayer, DecoderLayer]
)
def test_an_edit_to_a_layer_changes_the_translation_and_the_picture(
    kind, used, monkeypatch, losses
):
    before, picture, forward = outputs(used), used.attention(LINES[1]), kind.forward
    monkeypatch.setattr(kind, "forward", lambda *a, **k: forward(*a, **k).roll(1, -1))
    assert outputs(used) != before and used.attention(LINES[1]) != picture
    assert outputs(used, 1) == by_whole_passes(used)
    assert losses() == 0


EDITS = {
    "attention": (attention, lambda f: lambda q, k, v, *more: f(q, k, -v, *more)),
    "masked_softmax": (attention, lambda f: lambda *arguments: -f(*arguments)),
    "layer_norm": (layers, lambda f: lambda *arguments: f(*arguments).flip(-1)),
}


@pytest.mark.parametrize("name", EDITS)
def test_the_chapters_functions_are_what_translates(name, used, monkeypatch, losses):
    before, (module, edit) = outputs(used, 1), EDITS[name]
    monkeypatch.setattr(module, name, edit(getattr(module, name)))
    assert before != outputs(used, 1) == by_whole_passes(used)
    assert losses() == 0
    monkeypatch.setattr(module, name, None)
    with pytest.raises(TypeError):
        outputs(used)


def test_the_default_recipes_attention_is_the_first_chapters():
    model = ModernTransformer(ModernConfig(9, 9, 8, 2, 8, 1, 1, rotary=True))
    assert type(model.decoder[0].self_attention) is MultiHeadAttention


@pytest.mark.parametrize("name, beam", [("greedy", 1), ("beam_search", 3)])
def test_without_the_cache_the_taught_search_runs(name, beam, used, monkeypatch):
    assert used.translate(SHORT, beam, raw=True, cache=False) == outputs(used, beam)
    monkeypatch.setattr(decoding, name, lambda *_, **__: [[5]])
    assert used.translate(LINES[0], beam, raw=True, cache=False) == used.target_tokenizer.decode(
        [5]
    )


def test_an_edit_to_the_causal_mask_takes_effect_and_is_said_once(used, monkeypatch, losses):
    before = outputs(used, 1)
    monkeypatch.setattr(transformer, "causal_mask", lambda *a: causal_mask(*a).triu())
    assert before != outputs(used, 1) == by_whole_passes(used)
    assert outputs(used) == used.translate(SHORT, 2, raw=True, cache=False)
    assert losses() == 1


def test_an_edit_that_no_cache_can_follow_takes_effect(used, monkeypatch, losses):
    forward = FeedForward.forward
    monkeypatch.setattr(FeedForward, "forward", lambda self, x: forward(self, x.cumsum(1)))
    assert outputs(used, 1) == by_whole_passes(used)
    assert losses() == 1


@pytest.mark.parametrize(
    "name", ["encoder.0.feed_forward", "decoder.1.feed_forward", "decoder.1.residuals.2.norm"]
)
def test_an_edit_to_one_layer_alone_takes_effect(name, used, monkeypatch):
    before, layer = outputs(used, 1), used.model.get_submodule(name)
    forward = type(layer).forward
    monkeypatch.setattr(
        type(layer), "forward", lambda self, x: (-9 if self is layer else 1) * forward(self, x)
    )
    assert before != outputs(used, 1) == by_whole_passes(used)


def test_a_word_that_the_memorys_mask_hides_is_not_read(used, monkeypatch, losses):
    def encode(self, source, whole=Transformer.encode):
        states, mask = whole(self, source)
        return Memory(states, mask & (torch.arange(source.size(1)) == 1))

    before = outputs(used, 1)
    monkeypatch.setattr(Transformer, "encode", encode)
    assert before != outputs(used, 1) == by_whole_passes(used)
    assert losses() == 0


@pytest.mark.parametrize("name", ["", "decoder.1", "decoder.0.cross_attention.key", "output"])
def test_a_hook_takes_effect_on_its_own_module(name, used, losses):
    before, module, seen = outputs(used, 1), used.model.get_submodule(name), []
    with module.register_forward_hook(lambda it, x, y: seen.append((it, y.ndim)) or -3 * y):
        assert before != outputs(used, 1) == by_whole_passes(used)
        assert used.translate(SHORT, 1, raw=True, cache=False) == outputs(used, 1)
        used.attention(LINES[1])
    assert set(seen) == {(module, 3)}
    assert outputs(used, 1) == before and losses() == 1


def test_a_pre_hook_sees_the_taught_arguments(used):
    def copies(module, arguments):
        x, context, mask = arguments
        assert mask.shape == (x.size(1), context.size(1))
        return x.clone(), context.clone(), mask.clone()

    before = outputs(used)
    used.model.decoder[0].self_attention.register_forward_pre_hook(copies)
    assert outputs(used) == before


def test_a_hook_that_writes_to_position_0_writes_to_the_first_token(used):
    def overwrite(module, arguments, states):
        states[:, 0] = 1

    used.model.decoder[1].register_forward_hook(overwrite)
    assert outputs(used, 1) == by_whole_passes(used)


class ALiBi(MultiHeadAttention):
    def __init__(self, width, heads, dropout):
        super().__init__(width, heads, dropout)
        self.positions = Positions()

    def forward(self, x, context, mask):
        queries, keys = self.positions(x)
        slopes = 0.5 ** torch.arange(self.heads)[:, None, None]
        bias = -slopes * (queries[:, None] - keys).abs()
        return super().forward(x, context, bias.where(mask, -torch.inf))


class Gelu(FeedForward):
    def forward(self, x):
        return self.contract(F.gelu(self.expand(x)))


class Doubled(MultiHeadAttention):
    def forward(self, x, context, mask=None):
        return 2 * super().forward(x, context, mask)


class Flipped(Transformer):
    def encode(self, source):
        states, mask = super().encode(source)
        return Memory(-states, mask)


class Deeper(Transformer):
    def __init__(self, config):
        super().__init__(replace(config, decoder_layers=config.decoder_layers + 1))


class OwnForward(Transformer):
    def forward(self, source, target):
        return -super().forward(source, target)


class Bag(Seq2Seq):
    """Only `encode`, `decode` and `output`, with a random buffer that must be stored too."""

    def __init__(self, config):
        super().__init__()
        self.read, self.write = (
            nn.Embedding(n, 8) for n in (config.source_vocab, config.target_vocab)
        )
        self.output = nn.Linear(8, config.target_vocab)
        self.register_buffer("mix", torch.randn(8, 8))

    def encode(self, source):
        return Memory(self.read(source), padding_mask(source))

    def decode(self, target, memory):
        total = (memory.states * memory.mask[:, 0].mT).sum(1, keepdim=True)
        return (self.write(target).cumsum(1) + total).sin() @ self.mix


def with_parts(**parts):
    return partial(Transformer, parts=Parts(**parts))


def late_sinusoids(length, width):
    return sinusoids(length, width) * (torch.arange(length) < 8)[:, None]


OWN = {  # what makes it, its name, and whether it keeps the cache
    "norm": (with_parts(norm=nn.RMSNorm), "Transformer with RMSNorm", True),
    "feed-forward": (with_parts(feed_forward=Gelu), "with Gelu", True),
    "no positions": (with_parts(positions=torch.zeros), "Transformer", True),
    "other late positions": (with_parts(positions=late_sinusoids), "Transformer", True),
    "learned positions": (
        with_parts(positions=lambda *size: nn.Parameter(torch.randn(size))),
        "Transformer",
        True,
    ),
    "ALiBi": (with_parts(self_attention=ALiBi, positions=torch.zeros), "with ALiBi", True),
    "cross-attention": (with_parts(cross_attention=Doubled), "with Doubled", True),
    "subclass": (Flipped, "Flipped", True),
    "other sizes": (Deeper, "Deeper", True),
    "own forward": (OwnForward, "OwnForward", False),
    "from nothing": (Bag, "Bag", False),
}


@pytest.mark.parametrize("make, name, cached", OWN.values(), ids=OWN)
def test_ones_own_model_translates_and_comes_back_or_is_refused(
    make, name, cached, tmp_path, losses
):
    translator = made_by(make)
    assert outputs(translator, 1) == by_whole_passes(translator)
    assert outputs(translator) == translator.translate(SHORT, 2, raw=True, cache=False)
    assert losses() == (not cached)
    translator.save(tmp_path)
    loaded = Translator.load(tmp_path, model=make)
    assert loaded.log_prob(LINES[0], "die Tür") == translator.log_prob(LINES[0], "die Tür")
    for wrong in None, Transformer:
        with pytest.raises(InputError, match=name) as refusal:
            Translator.load(tmp_path, model=wrong)
        assert "damaged" not in str(refusal.value)


def test_a_table_of_positions_put_in_by_hand_is_not_saved_as_the_stock_one(tmp_path):
    stock = build()
    replace(stock, model=Transformer(stock.model.config, Parts(positions=late_sinusoids))).save(
        tmp_path
    )
    with pytest.raises(InputError, match="model of your own"):
        Translator.load(tmp_path)


def test_a_change_made_by_hand_is_not_lost_either(tmp_path, capsys):
    translator = build()
    translator.model.decoder[0].cross_attention.heads = 4
    translator.save(tmp_path)
    assert cli.main(["translate", "--model", str(tmp_path), "a cat"]) == 2
    assert f"Translator.load({str(tmp_path)!r}, model=" in capsys.readouterr().err


def test_stock_weights_load_into_a_subclass(tmp_path):
    build().save(tmp_path)
    assert outputs(Translator.load(tmp_path, model=Flipped)) != outputs(Translator.load(tmp_path))


@dataclass(frozen=True)
class Longer(TransformerConfig):
    negate: bool = False
    base: int = 0
    kind: str = ""
    share: float = 0.0
    sizes: tuple = ()


class Configured(Transformer):
    def decode(self, target, memory):
        return super().decode(target, memory) * (-1 if self.config.negate else 1)


@pytest.mark.parametrize("in_table", [True, False])
def test_a_new_config_field_needs_no_change_to_the_loader(in_table, tmp_path, monkeypatch):
    if in_table:
        line = architectures.Architecture(Longer, Configured)
        monkeypatch.setitem(architectures.ARCHITECTURES, "longer", line)
    new = dict(negate=True, base=10_000, kind="rms", share=2.5, sizes=(1, 2))
    config = Longer(**vars(build().model.config), **new)
    translator = replace(build(), model=Configured(config))
    translator.save(tmp_path)
    loaded = Translator.load(tmp_path, model=None if in_table else Configured)
    assert vars(loaded.model.config) == vars(translator.model.config)
    assert outputs(loaded, 1) == outputs(translator, 1)


def test_an_unknown_key_is_ignored_unless_it_describes_the_model(tmp_path):
    build().save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text()) | {"author": "somebody"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert outputs(Translator.load(tmp_path)) == outputs(build())
    config["model"]["experts"] = 8
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="Cannot load.*has no experts. Upgrade"):
        Translator.load(tmp_path)


@pytest.mark.parametrize(
    "make, message",
    [
        (Bag(TransformerConfig(9, 9)), "not a Bag object"),
        (lambda config: nn.Linear(2, 2), "must make a Seq2Seq"),
        (lambda config: Seq2Seq(), "needs an output layer"),
    ],
)
def test_what_cannot_make_a_model_is_named(make, message):
    with pytest.raises(InputError, match=message):
        made_by(make)


def test_attention_and_translation_are_safe_across_threads():
    translator, together = build(), threading.Barrier(3, timeout=60)  # in training mode
    expected = [translator.attention(line, 1) for line in LINES[1:4]]

    def look(line):
        together.wait()
        return [translator.attention(line, 1) for _ in range(3)]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(look, LINES[1:4])) == [[each] * 3 for each in expected]
    assert all(module.training for module in translator.model.modules())


def test_learned_positions_are_trained():
    model = made_by(OWN["learned positions"][0]).model
    model(pad([[4, EOS]]), pad([[BOS, 4]])).square().sum().backward()
    gradient = model.get_parameter("target_embedding.positions").grad
    assert gradient[:2].abs().sum() > 0
    assert_close(gradient[2:], torch.zeros_like(gradient[2:]))
