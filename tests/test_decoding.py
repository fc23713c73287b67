"""Every search on every architecture, against the model's ordinary forward pass."""

import itertools
import math

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.testing import assert_close

from transformer_scratch import InputError, decoding
from transformer_scratch.attention import MultiHeadAttention, use_fused_attention
from transformer_scratch.compression import LowRankLinear
from transformer_scratch.data import pad
from transformer_scratch.decoding import beam_search, greedy, output_limits, sample, start_decoding
from transformer_scratch.lstm import LSTMConfig, LSTMSeq2Seq, lstm_cell
from transformer_scratch.masks import BOS, EOS, PAD
from transformer_scratch.transformer import Memory, Seq2Seq, Transformer, TransformerConfig
from transformer_scratch.translator import _listed_attention, _packed_matrices
from transformer_scratch.translator.search import _Beam, _best_stepper, _ReusingStepper, _search

KINDS = ["post-norm", "pre-norm", "written-out", "low-rank", "lstm", "lstm-attention"]
SOURCES = [[5, 4, 3, 5, 4, EOS], [4, EOS], [3, 3, 5, EOS], [5, EOS], [4, 5, 4, 3, EOS]]
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(autouse=True)
def small_models_take_every_path(monkeypatch):
    """Otherwise these would never reach oneDNN, and seldom the sparse products."""
    monkeypatch.setattr(_packed_matrices, "_LEAST_TO_PACK", 300)
    monkeypatch.setattr(_listed_attention, "_LEAST_IN_PLACE", 4)
    with torch.sparse.check_sparse_tensor_invariants():
        yield


def build(kind, vocab=12, seed=0):
    """Random weights, large enough for the output to depend on the source and the prefix."""
    torch.manual_seed(seed)
    if kind.startswith("lstm"):
        model = LSTMSeq2Seq(LSTMConfig(vocab, vocab, 8, 12, dropout=0.3, attention=kind != "lstm"))
    else:
        modern = kind == "pre-norm"
        config = TransformerConfig(vocab, vocab, 16, 2, 24, 2, 2, pre_norm=modern, tied=modern)
        model = Transformer(config)
        use_fused_attention(model, kind != "written-out")
    if kind == "low-rank":
        model.decoder[0].self_attention.key = LowRankLinear(16, 16, 4)
        model.decoder[1].cross_attention.value = LowRankLinear(16, 16, 4)
        model.encoder[0].feed_forward.expand = LowRankLinear(16, 24, 4)
    for parameter in model.requires_grad_(False).parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    return model.eval()


class Scripted(Seq2Seq):
    """`script(prefix)` gives {token: probability}. Whatever is left over goes to PAD."""

    def __init__(self, script):
        super().__init__()
        self.script, self.output = script, nn.Identity()

    def encode(self, source):
        return Memory(source, source)

    def decode(self, target, memory):
        rows = [self.script(tuple(prefix[1:])) for prefix in target.tolist()]
        rows = [{PAD: max(0, 1 - sum(row.values()))} | row for row in rows]
        return torch.tensor([[[row.get(v, 0.0) for v in range(10)]] for row in rows]).log()


def tuned(model, source):
    return _ReusingStepper(_packed_matrices._packed(model), source)


def plain(model, source):
    return start_decoding(model, source, steps=1)


def check_random_walk(model, beam, steps, start=tuned, copies=1, **tolerance):
    """Random tokens, parents and departures. Each step must match a pass over the whole past."""
    source, past = pad(SOURCES * copies), torch.full((len(SOURCES) * copies, 1, 1), BOS)
    stepper = start(model, source)
    for time in range(steps):
        expected = model(source.repeat_interleave(past.size(1), 0), past.flatten(0, 1))[:, -1]
        logits = stepper.step(past[..., -1]).flatten(0, 1)
        assert_close(logits, expected, **({"atol": 1e-4, "rtol": 1e-4} | tolerance))
        width = 1 if time == 9 else beam  # a beam may also narrow
        stepper.follow(parents := torch.randint(past.size(1), (len(past), width)))
        past = past.take_along_dim(parents[..., None], 1)
        past = torch.cat([past, torch.randint(3, 12, (len(past), width, 1))], -1)
        if time % 4 == 2:
            stepper.keep(rows := torch.randperm(len(past))[1:].tolist())
            source, past = source[rows], past[rows]


@every_kind
def test_one_sentence_alone_gets_the_logits_of_the_forward_pass(kind):
    model, source, target = build(kind), pad(SOURCES[:1]), torch.tensor([[BOS, 5, 9, 4]])
    with torch.inference_mode():
        stepper = _best_stepper(model, True)(_packed_matrices._packed(model, True), source)
        logits = torch.cat([stepper.step(token) for token in target.split(1, 1)], 1)
        assert_close(logits, model(source, target), atol=1e-4, rtol=1e-4)


@every_kind
@pytest.mark.parametrize("beam", [1, 3, 8])
def test_cached_logits_equal_the_forward_pass(kind, beam):
    model = build(kind)
    assert type(plain(model, pad(SOURCES))) is decoding._Cached
    check_random_walk(model, beam, 14, plain)
    best = (
        decoding._Cached if kind in ("written-out", "lstm", "lstm-attention") else _ReusingStepper
    )
    assert _best_stepper(model) is best
    if best is _ReusingStepper:
        check_random_walk(model, beam, 14)


def test_a_large_batch_is_filled_up_to_a_round_size():
    check_random_walk(build("post-norm"), beam=2, steps=14, copies=7)


@pytest.mark.parametrize("least", [1, math.inf], ids=["in-place", "by-copying"])
@pytest.mark.parametrize("beam", [1, 3])
def test_each_way_of_reading_the_cache(least, beam, monkeypatch):
    monkeypatch.setattr(_listed_attention, "_LEAST_IN_PLACE", least)
    check_random_walk(build("pre-norm"), beam, steps=14)


def test_dead_branches_give_their_slots_back():
    stepper = tuned(build("post-norm"), pad(SOURCES[:1]))
    stepper.step(torch.full((1, 1), BOS))
    for _ in range(39):
        stepper.follow(torch.zeros(1, 8, dtype=torch.long))  # one parent for all
        stepper.step(torch.randint(3, 12, (1, 8)))
    assert stepper.cache.past.max() < 40 + 8


def tuned_beam_search(model, source):
    searches = _Beam(5).searches(source)
    return decoding._run_searches(tuned(model, source), source, searches)


@pytest.mark.parametrize("search", [greedy, beam_search, tuned_beam_search])
def test_a_search_makes_its_tensors_on_the_models_device(search):
    """A tensor made on the default device would fail here, as it would beside a GPU's."""
    model, source = build("post-norm").double(), pad(SOURCES)
    expected = search(model, source)
    with torch.device("meta"):
        assert search(model, source) == expected


def test_the_fast_cache_under_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        check_random_walk(build("post-norm"), 3, 10, atol=0.3, rtol=0)


def test_padding_on_the_left_or_inside_is_not_read():
    model = build("post-norm")
    source = torch.tensor([[PAD, PAD, 5, EOS], [4, PAD, 3, EOS], [3, EOS, PAD, PAD]] * 2)
    expected = beam_search(model, source, cache=False)
    assert beam_search(model, source) == tuned_beam_search(model, source) == expected


def test_the_fast_cache_without_onednn(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    assert (
        type(tuned(build("post-norm"), pad(SOURCES)).model.decoder[0].feed_forward.expand)
        is nn.Linear
    )
    check_random_walk(build("post-norm"), beam=3, steps=10)


@pytest.mark.parametrize("dtype, error", [(torch.float64, 1e-9), (torch.bfloat16, 0.3)])
def test_the_fast_cache_in_other_precisions(dtype, error):
    check_random_walk(build("post-norm").to(dtype), 3, steps=10, atol=error, rtol=0)


@pytest.mark.parametrize("kind", ["post-norm", "pre-norm"])
def test_a_batch_that_is_encoded_in_groups(kind):
    model = build(kind)
    source = pad([[*torch.randint(3, 12, (n,)).tolist(), EOS] for n in range(1, 70, 2)])
    start = torch.full((len(source), 1), BOS)
    logits = tuned(model, source).step(start)
    assert_close(logits, model(source, start), atol=1e-4, rtol=1e-4)


def test_changed_weights_are_never_stale():
    model, source = build("post-norm"), pad(SOURCES)
    before = _search(model, sources := [ids[:-1] for ids in SOURCES], _Beam(1))
    for old, new in zip(model.parameters(), build("post-norm", seed=1).parameters()):
        old.data.copy_(new)
    assert _search(model, sources, _Beam(1)) == greedy(model, source, cache=False) != before


class Doubled(MultiHeadAttention):
    def forward(self, x, context, mask=None):
        return 2 * super().forward(x, context, mask)


def test_a_readers_changes_to_the_model_are_honoured():
    models = [build("post-norm") for _ in range(5)]
    models[4].decoder[0].cross_attention = MultiHeadAttention(16, 4).eval()
    models[0].decoder[0].feed_forward = nn.Sequential(nn.Linear(16, 16), nn.GELU()).eval()
    models[1].decoder[0].feed_forward.register_forward_hook(lambda module, x, y: -y)
    models[2].decoder[1].self_attention = Doubled(16, 2).eval()
    models[3].encoder[0].self_attention = Doubled(16, 2).eval()
    for model in models:
        check_random_walk(model, 2, 4, plain)
        check_random_walk(model, 2, 4, _best_stepper(model))


@every_kind
def test_neither_cache_nor_padding_nor_neighbours_change_the_output(kind):
    model, source = build(kind), pad(SOURCES)
    for search in greedy, beam_search:
        alone = [search(model, pad([ids]), cache=False)[0] for ids in SOURCES]
        assert len({tuple(ids) for ids in alone}) > 1
        assert search(model, source) == alone
        assert search(model, nn.functional.pad(source.flip(0), (0, 3), value=PAD)) == alone[::-1]


@every_kind
def test_a_beam_of_one_and_a_sample_from_one_are_greedy(kind):
    model, source = build(kind), pad(SOURCES)
    assert beam_search(model, source, 1) == greedy(model, source) == sample(model, source, top_k=1)


@every_kind
@pytest.mark.parametrize("penalty", [0, 0.6, 1, 2])
def test_a_wide_beam_equals_exhaustive_search(kind, penalty, monkeypatch):
    monkeypatch.setattr(decoding, "output_limits", lambda source: torch.full((len(source),), 5))
    model = build(kind, vocab=6)
    sentences = [s for n in range(1, 5) for s in itertools.product([3, 4, 5], repeat=n)]
    target = pad([[BOS, *sentence, EOS] for sentence in sentences])
    labels, expected = target[:, 1:], []
    for ids in SOURCES[:3]:
        log_probs = model(pad([ids] * len(target)), target[:, :-1]).log_softmax(-1)
        totals = (log_probs.gather(-1, labels[..., None])[..., 0] * (labels != PAD)).sum(1)
        expected.append(list(sentences[(totals / (labels != PAD).sum(1) ** penalty).argmax()]))
    assert beam_search(model, pad(SOURCES[:3]), 4 * 3**4, penalty) == expected


@pytest.mark.parametrize("beam", [2, 3, 5])
def test_the_longer_hypothesis_wins_though_others_end_meanwhile(beam):
    """One ends after 2 tokens at -1.0. Another pays its -1.5 at once, and ends after 5."""

    def script(prefix):
        if not prefix:
            return {4: math.exp(-1), 5: math.exp(-1.5), 6: 0.01, 7: 0.01, 8: 0.01}
        return {5: 0.9999, EOS: 0.0001} if prefix[0] == 5 and len(prefix) < 4 else {EOS: 1.0}

    assert beam_search(Scripted(script), pad([[EOS]]), beam) == [[5, 5, 5, 5]]
    assert beam_search(Scripted(script), pad([[EOS]]), beam, length_penalty=0) == [[4]]
    assert beam_search(Scripted(script), pad([[EOS]]), beam, length_offset=5) == [
        [4]
    ]  # -6/7 > -9/10


@pytest.mark.parametrize("search", [greedy, beam_search, sample])
def test_without_an_end_token_the_limit_follows_each_source(search):
    source = pad(SOURCES)
    outputs = search(Scripted(lambda prefix: {4: 0.6, 5: 0.4}), source)
    assert [len(ids) for ids in outputs] == [2 * len(ids) + 10 for ids in SOURCES]
    assert output_limits(source).tolist() == [len(ids) for ids in outputs]
    if search is not sample:
        assert all(set(ids) == {4} for ids in outputs)  # the best of the unfinished


@pytest.mark.parametrize("search", [greedy, beam_search, sample])
def test_the_output_is_never_empty_and_holds_no_special_token(search):
    eager = Scripted(lambda prefix: {EOS: 0.3, BOS: 0.3, 7: 1e-9})
    assert search(eager, pad([[EOS]])) == [[7]]


def test_sampling_follows_the_probabilities_and_the_generator():
    model = Scripted(lambda prefix: {EOS: 1.0} if prefix else {4: 0.5, 5: 0.3, 6: 0.2})

    def shares(seed=0, **options):
        generator = torch.Generator().manual_seed(seed)
        drawn = sample(model, pad([[EOS]] * 3000), generator=generator, **options)
        return [drawn.count([token]) / 3000 for token in (4, 5, 6)]

    assert shares() == pytest.approx([0.5, 0.3, 0.2], abs=0.03)
    assert shares(temperature=0.5) == pytest.approx([25 / 38, 9 / 38, 4 / 38], abs=0.03)
    assert shares(top_k=2) == pytest.approx([5 / 8, 3 / 8, 0], abs=0.03)
    assert shares(top_p=0.7) == pytest.approx([5 / 8, 3 / 8, 0], abs=0.03)
    assert shares(temperature=1e-6) == [1, 0, 0]
    assert shares() == shares() != shares(seed=1)


@pytest.mark.parametrize(
    "search, name, value",
    [(beam_search, "beam", 0), (sample, "top_k", 0)]
    + [(beam_search, "length_penalty", value) for value in (-1, math.nan, 1e9)]
    + [(sample, "temperature", value) for value in (0, math.nan, math.inf)],
)
def test_impossible_options_are_named(search, name, value):
    with pytest.raises(InputError, match=name):
        search(build("lstm"), pad(SOURCES), **{name: value})


def test_the_lstm_cell_equals_nn_lstm_in_outputs_and_gradients():
    torch.manual_seed(0)
    oracle, x = nn.LSTM(3, 4, batch_first=True), torch.randn(2, 6, 3, requires_grad=True)
    weight = torch.cat([oracle.weight_ih_l0, oracle.weight_hh_l0], 1)
    first = hidden, cell = torch.randn(2, 4), torch.randn(2, 4)
    outputs = []
    for token in x.unbind(1):
        hidden, cell = lstm_cell(token, hidden, cell, weight, oracle.bias_ih_l0 + oracle.bias_hh_l0)
        outputs.append(hidden)
    ours, (theirs, (_, their_cell)) = torch.stack(outputs, 1), oracle(x, [s[None] for s in first])
    assert_close((ours, cell), (theirs, their_cell[0]))
    inputs = [x, *oracle.parameters()]
    assert_close(*(torch.autograd.grad(y.square().sum(), inputs) for y in (ours, theirs)))


def test_the_lstm_encoder_equals_a_packed_bidirectional_lstm():
    model, source = build("lstm"), pad(SOURCES)
    oracle = nn.LSTM(8, 6, num_layers=2, bidirectional=True, batch_first=True)
    oracle.load_state_dict(
        {
            f"{name[:-1]}{n}{suffix}": weight
            for n, layer in enumerate(model.encoder)
            for suffix, lstm in (("", layer.rightward), ("_reverse", layer.leftward))
            for name, weight in lstm.state_dict().items()
        }
    )
    packed = pack_padded_sequence(
        model.source_embedding(source), (source != PAD).sum(1), True, False
    )
    expected, _ = pad_packed_sequence(oracle(packed)[0], batch_first=True)
    assert_close(model.encode(source).states[source != PAD], expected[source != PAD])


@pytest.mark.parametrize("kind", ["lstm", "lstm-attention"])
@pytest.mark.parametrize("training", [False, True])
def test_an_lstm_does_not_see_later_target_tokens(kind, training):
    model, logits = build(kind).train(training), []
    for last in 6, 7:
        torch.manual_seed(0)  # the same dropout
        logits.append(model(pad(SOURCES[:1]), pad([[BOS, 4, 5, last]])))
    assert torch.equal(logits[0][:, :3], logits[1][:, :3])
    assert not torch.allclose(logits[0][:, 3], logits[1][:, 3])


@pytest.mark.parametrize("name, value", [("hidden", 7), ("width", 0), ("dropout", 1.5)])
def test_an_impossible_lstm_is_named(name, value):
    with pytest.raises(InputError, match=name):
        LSTMConfig(10, 10, **{name: value})
