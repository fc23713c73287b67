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

from transformer_scratch import InputError, Translator, cli
from transformer_scratch.attention import MultiHeadAttention, split_heads
from transformer_scratch.data import pad
from transformer_scratch.decoding import _Naive, beam_search
from transformer_scratch.layers import DecoderLayer, EncoderLayer, FeedForward, Parts, Residual
from transformer_scratch.masks import BOS, EOS, padding_mask
from transformer_scratch.transformer import Memory, Seq2Seq, Transformer, TransformerConfig
from transformer_scratch.translator import _packed_matrices, architectures
from transformer_scratch.translator._reusable_cache import _ReusingStepper
from transformer_scratch.translator.search import _best_stepper, _WholePasses


@pytest.fixture(autouse=True)
def small_matrices_are_packed_too(monkeypatch):
    monkeypatch.setattr(_packed_matrices, "_LEAST_TO_PACK", 300)


@pytest.fixture(scope="module")
def bundled():
    return Translator.load()


def outputs(translator, beam=2):
    return translator.translate(LINES[3:], beam, raw=True)


def by_whole_passes(translator):
    """Greedy search through the call that training makes, written out."""
    texts = []
    for ids in translator.source_tokenizer.encode_all(LINES[3:]):
        source, target = pad([[*ids, EOS]]), [BOS]
        while len(target) <= 2 * source.size(1) + 10 and target[-1] != EOS:
            logits = translator.model.eval()(source, pad([target]))[0, -1].detach()
            logits[: EOS + (len(target) == 1)] = -torch.inf
            target.append(int(logits.argmax()))
        texts.append(translator.target_tokenizer.decode([t for t in target[1:] if t != EOS]))
    return texts


def made_by(make, config=None):
    stock = build()
    model = architectures._make_own(make, config or stock.model.config)
    for parameter in model.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return replace(stock, model=model)


@pytest.mark.parametrize(
    "kind", [MultiHeadAttention, FeedForward, Residual, EncoderLayer, DecoderLayer]
)
def test_an_edit_to_a_layer_changes_the_translation_and_the_picture(kind, bundled, monkeypatch):
    translator, forward = bundled, kind.forward
    before, picture = outputs(translator), translator.attention(LINES[1])
    monkeypatch.setattr(kind, "forward", lambda *a, **k: forward(*a, **k).roll(1, -1))
    assert outputs(translator) != before and translator.attention(LINES[1]) != picture
    assert outputs(translator, 1) == by_whole_passes(translator)
    assert _best_stepper(translator.model) is _ReusingStepper  # and it costs no speed


@pytest.mark.parametrize("name", ["query", "key", "value", "output"])
def test_an_edit_to_a_projection_changes_the_translation(name, bundled, monkeypatch):
    translator = bundled
    before = outputs(translator)

    def edited(self):  # as if the source said `-3 * self.query(x)`
        return lambda x: -3 * self._modules[name](x)

    monkeypatch.setattr(MultiHeadAttention, name, property(edited), raising=False)
    assert outputs(translator) != before
    assert outputs(translator, 1) == by_whole_passes(translator)


def test_an_edit_that_no_cache_can_follow_is_noticed_even_after_a_translation(monkeypatch):
    translator, forward = build(), FeedForward.forward
    outputs(translator)
    monkeypatch.setattr(FeedForward, "forward", lambda self, x: forward(self, x.cumsum(1)))
    assert _best_stepper(translator.model) is _Naive
    assert outputs(translator, 1) == by_whole_passes(translator)


@pytest.mark.parametrize("name", ["", "decoder.1", "decoder.0.cross_attention.key", "output"])
def test_a_hook_takes_effect_and_sees_only_real_work(name):
    translator, seen = Translator.load(), []
    before, module = outputs(translator, 1), translator.model.get_submodule(name)
    module.register_forward_hook(lambda it, x, y: seen.append(it) or -3 * y)
    (ids,) = translator.translate_ids([[400]], 1)
    assert 0 < len(seen) <= len(ids) + 1
    assert before != outputs(translator, 1) == by_whole_passes(translator)
    translator.attention(LINES[1])
    assert set(seen) == {module}


class Rotary(MultiHeadAttention):
    def forward(self, x, context, mask=None, cache=None):
        places = torch.arange(x.size(1))[:, None] if cache is None else cache.time

        def turned(y):
            angles, (a, b) = places * 0.5 ** torch.arange(y.size(-1) // 2), y.chunk(2, -1)
            return torch.cat(
                [a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()], -1
            )

        keys, values = self.keys_values(context)
        keys, values = (
            (turned(keys), values) if cache is None else cache.append(self, turned(keys), values)
        )
        return self.mix(turned(split_heads(self.query(x), self.heads)), keys, values, mask)


class Gelu(FeedForward):
    def forward(self, x):
        return self.contract(F.gelu(self.expand(x)))


class Unaware(MultiHeadAttention):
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


OWN = {
    "norm": (with_parts(norm=nn.RMSNorm), "Transformer with RMSNorm", _ReusingStepper),
    "feed-forward": (with_parts(feed_forward=Gelu), "with Gelu", _ReusingStepper),
    "no positions": (with_parts(positions=torch.zeros), "Transformer", _ReusingStepper),
    "learned positions": (
        with_parts(positions=lambda *size: nn.Parameter(torch.randn(size))),
        "Transformer",
        _ReusingStepper,
    ),
    "rotary": (
        with_parts(self_attention=Rotary, positions=torch.zeros),
        "with Rotary",
        _ReusingStepper,
    ),
    "no cache": (with_parts(cross_attention=Unaware), "with Unaware", _Naive),
    "subclass": (Flipped, "Flipped", _ReusingStepper),
    "other sizes": (Deeper, "Deeper", _ReusingStepper),
    "own forward": (OwnForward, "OwnForward", _WholePasses),
    "from nothing": (Bag, "Bag", _Naive),
}


@pytest.mark.parametrize("make, name, stepper", OWN.values(), ids=OWN)
def test_ones_own_model_translates_and_comes_back_or_is_refused(make, name, stepper, tmp_path):
    translator = made_by(make)
    assert _best_stepper(translator.model) is stepper
    assert outputs(translator, 1) == by_whole_passes(translator)
    if stepper is _ReusingStepper:
        sources = translator.source_tokenizer.encode_all(LINES[1:4])
        naive = beam_search(translator.model, pad([[*s, EOS] for s in sources]), 2, cache=False)
        assert translator.translate_ids(sources, 2) == naive
    translator.save(tmp_path)
    loaded = Translator.load(tmp_path, model=make)
    assert loaded.log_prob(LINES[0], "die Tür") == translator.log_prob(LINES[0], "die Tür")
    for wrong in None, Transformer:
        with pytest.raises(InputError, match=name) as refusal:
            Translator.load(tmp_path, model=wrong)
        assert "damaged" not in str(refusal.value)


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
        line = architectures._Architecture(Longer, Configured)
        monkeypatch.setitem(architectures.ARCHITECTURES, "longer", line)
    new = dict(negate=True, base=10_000, kind="rms", share=2.5, sizes=(1, 2))
    translator = made_by(Configured, Longer(**vars(build().model.config), **new))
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
