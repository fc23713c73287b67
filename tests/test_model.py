"""Attention, masks, layers and the Transformer: against PyTorch, and at their edges."""

import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from transformer_scratch import InputError
from transformer_scratch.attention import MultiHeadAttention, attention, masked_softmax
from transformer_scratch.layers import Embedding, layer_norm, sinusoids
from transformer_scratch.masks import PAD, causal_mask
from transformer_scratch.practice.oracles import compare, scramble, torch_twin
from transformer_scratch.transformer import Transformer, TransformerConfig, count_parameters

SMALL = TransformerConfig(
    20, 20, width=12, heads=3, feed_forward=20, encoder_layers=2, decoder_layers=3, dropout=0
)
SOURCE = torch.tensor([[5, 6, 7, 8, 9, 2], [10, 11, 2, PAD, PAD, PAD], [2] + [PAD] * 5])
TARGET = torch.tensor([[1, 12, 13, PAD, PAD], [1, 14, 15, 16, 17], [1] + [PAD] * 4])

both_norms = pytest.mark.parametrize("pre_norm", [False, True], ids=["post-norm", "pre-norm"])
precisions = pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str
)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def build(**changes):
    return scramble(Transformer(replace(SMALL, **changes)))


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("attention.attention", lambda query, *others: attention(2 * query, *others)),
        ("attention.masked_softmax", lambda scores, mask: masked_softmax(-scores, mask)),
        ("layers.layer_norm", lambda x, gain, bias, eps: x),
    ],
)
def test_the_model_runs_the_chapters_functions(monkeypatch, name, other):
    model = build().eval()
    before = model(SOURCE, TARGET)
    monkeypatch.setattr(f"transformer_scratch.{name}", other)
    assert not torch.allclose(model(SOURCE, TARGET), before, atol=0.01)


@pytest.mark.parametrize("heads", [1, 3, 12])
@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 6), (5, 2)])
def test_attention_equals_pytorch_under_any_mask(heads, queries, keys):
    ours = scramble(MultiHeadAttention(12, heads))
    twin = torch_twin(ours)
    x, context = (torch.randn(2, n, 12).double().requires_grad_() for n in (queries, keys))
    mask = torch.rand(2, heads, queries, keys) < 0.6
    mask[..., 0] = True  # PyTorch's module gives NaN for a row with no key
    expected, weights = twin(
        x, context, context, attn_mask=~mask.flatten(0, 1), average_attn_weights=False
    )
    compare(ours, ours(x, context, mask), twin, expected, [x, context])
    assert_close(ours.weights, weights)


@both_norms
@pytest.mark.parametrize("tied", [False, True], ids=["untied", "tied"])
def test_transformer_equals_pytorch(pre_norm, tied):
    ours = build(pre_norm=pre_norm, tied=tied)
    twin = torch_twin(ours)
    states = twin(
        ours.source_embedding(SOURCE),
        ours.target_embedding(TARGET),
        tgt_mask=torch.ones(5, 5, dtype=torch.bool).triu(1),
        src_key_padding_mask=SOURCE == PAD,
        memory_key_padding_mask=SOURCE == PAD,
    )
    tables = [ours.source_embedding.weight, ours.target_embedding.weight, ours.output.weight]
    compare(ours, ours(SOURCE, TARGET), twin, states @ ours.output.weight.T, tables)


@precisions
def test_a_hidden_key_gets_no_weight_even_beside_extreme_scores(dtype):
    scores = torch.tensor([[-60_000, -60_000, 60_000], [60_000, 0, 60_000]], dtype=dtype)
    weights = masked_softmax(scores, torch.tensor([True, True, False]))
    assert weights.dtype == dtype
    assert weights.tolist() == [[0.5, 0.5, 0], [1, 0, 0]]


def test_a_dot_product_past_float16_is_scaled_before_it_overflows():
    x = torch.full((2, 64), 40.0, dtype=torch.float16)  # 64 * 40 * 40 > 65,504
    assert_close(attention(x, x, x, causal_mask(2))[0], x)


@precisions
def test_a_masked_model_in_low_precision_is_finite_and_close(dtype):
    model = build()
    expected = model(SOURCE, TARGET)
    logits = model.to(dtype)(SOURCE, TARGET)
    logits.float().square().mean().backward()
    assert_close(logits.double(), expected, rtol=0, atol=30 * torch.finfo(dtype).eps)
    assert all(p.grad.isfinite().all() for p in model.parameters())


@precisions
def test_a_row_with_every_key_masked_gathers_nothing(dtype):
    layer = MultiHeadAttention(12, 3).to(dtype)
    x = torch.randn(2, 4, 12, dtype=dtype, requires_grad=True)
    mask = torch.tensor([[True, True, False, False], [False] * 4])[:, None, None]
    output = layer(x, x, mask)
    output.sum().backward()
    assert_close(output[1], layer.output.bias.expand(4, -1))
    assert output.isfinite().all() and x.grad[0].any() and not x.grad[1].any()
    assert all(p.grad.isfinite().all() for p in (x, *layer.parameters()))


@both_norms
def test_a_source_of_only_padding_spoils_nothing(pre_norm):
    model, source = build(pre_norm=pre_norm), SOURCE.clone()
    source[2] = PAD
    logits = model(source, TARGET)
    logits.square().sum().backward()
    assert_close(logits[:2], model(SOURCE, TARGET)[:2])
    assert logits.isfinite().all() and all(p.grad.isfinite().all() for p in model.parameters())


@both_norms
@pytest.mark.parametrize("training", [True, False], ids=["training", "evaluation"])
def test_a_later_target_token_changes_no_earlier_logit(pre_norm, training):
    model = build(pre_norm=pre_norm, dropout=0.2, inner_dropout=0.2).train(training)

    def logits(target):
        torch.manual_seed(1)  # the same dropout each time
        return model(SOURCE, target)

    before = logits(TARGET)
    for t in range(1, 5):
        changed = TARGET.clone()
        changed[:, t] = 19
        after = logits(changed)
        assert torch.equal(after[:, :t], before[:, :t])
        assert not torch.allclose(after[:, t], before[:, t])


@both_norms
def test_padding_and_neighbours_change_no_logit(pre_norm):
    model = build(pre_norm=pre_norm, dropout=0.2).eval()
    together = model(SOURCE, TARGET)
    longer = model(F.pad(SOURCE, (0, 7), value=PAD), F.pad(TARGET, (0, 3), value=PAD))
    assert_close(longer[:, :5], together)
    for source, target, logits in zip(SOURCE, TARGET, together):
        alone = model(source[source != PAD][None], target[target != PAD][None])
        assert_close(alone[0], logits[target != PAD])


@pytest.mark.parametrize("setting", ["dropout", "inner_dropout"])
def test_dropout_acts_in_training_only(setting):
    model, plain = build(**{setting: 0.5}), build()
    plain.load_state_dict(model.state_dict())
    assert not torch.allclose(model(SOURCE, TARGET), plain(SOURCE, TARGET))
    assert_close(model.eval()(SOURCE, TARGET), plain(SOURCE, TARGET))


def test_attention_drops_weights_in_training():
    layer, x = MultiHeadAttention(12, 3, dropout=0.5), torch.randn(1, 6, 12)
    assert not torch.allclose(layer(x, x), layer.eval()(x, x))


@pytest.mark.parametrize("width", [1, 6, 7])
def test_sinusoids_follow_the_formula_at_even_and_odd_widths(width):
    def entry(position, column):
        wave = math.cos if column % 2 else math.sin
        return wave(position / 10_000 ** (2 * (column // 2) / width))

    expected = [[entry(position, column) for column in range(width)] for position in range(50)]
    assert_close(sinusoids(50, width), torch.tensor(expected))


def test_a_sequence_past_the_last_position_is_refused_and_not_cut():
    embed, ids = Embedding(20, 4), torch.ones(1, 4096, dtype=torch.long)
    assert_close(embed(ids)[0, -1], 2 * embed.weight[1] + sinusoids(4096, 4)[-1])
    with pytest.raises(InputError, match="4097 tokens.*4096"):
        embed(F.pad(ids, (0, 1)))


@pytest.mark.parametrize("scale", [0, 1e-4, 1, 1e4])
def test_layer_norm_equals_pytorch_at_any_scale(scale):
    x, gain, bias = (torch.randn(size).double() for size in [(3, 7), 7, 7])
    assert_close(layer_norm(scale * x, gain, bias), F.layer_norm(scale * x, (7,), gain, bias))


@pytest.mark.parametrize(
    ("config", "total"),
    [
        (TransformerConfig(70_000, 70_000, 100, 5, 400, 6, 6), 22_699_200),
        (TransformerConfig(4000, 4000, 256, 4, 1024, 4, 4), 10_444_800),
    ],
    ids=["europarl", "iwslt17"],
)
def test_published_parameter_counts(config, total):
    assert sum(count_parameters(Transformer(config)).values()) == total


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"heads": 5}, "heads=5 does not divide width=12"),
        ({"heads": 0}, "heads must be at least 1"),
        ({"decoder_layers": 0}, "decoder_layers must be at least 1"),
        ({"tied": True, "target_vocab": 21}, "one vocabulary"),
    ],
)
def test_an_impossible_configuration_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        replace(SMALL, **changes)
