"""The taught searches, the cache and the batched twin, on every architecture."""

import itertools
import math
import threading
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.testing import assert_close

from transformer_scratch import InputError, decoding
from transformer_scratch.cache import CachedDecoder
from transformer_scratch.compression import LowRankLinear
from transformer_scratch.data import pad
from transformer_scratch.decoding import Sampler, beam_search, greedy, output_limits, sample
from transformer_scratch.lstm import LSTMConfig, LSTMSeq2Seq, lstm_cell
from transformer_scratch.masks import BOS, EOS, PAD
from transformer_scratch.modern import ModernConfig, ModernTransformer
from transformer_scratch.pretrained import T5, T5Config
from transformer_scratch.transformer import Memory, Seq2Seq, Transformer, TransformerConfig
from transformer_scratch.translator.search import Search, search

KINDS = ["post-norm", "pre-norm", "rotary", "modern", "t5", "low-rank", "lstm", "lstm-attention"]
SOURCES = [[5, 4, 3, 5, 4, EOS], [4, EOS], [3, 3, 5, EOS], [5, EOS], [4, 5, 4, 3, EOS]]
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(autouse=True)
def no_search_loses_the_cache(capsys):
    """The search without a cache is right too, and would hide a fault in the one with it."""
    yield
    assert "without the cache" not in capsys.readouterr().err


def build(kind, vocab=12, seed=0):
    """Random weights, large enough for the output to depend on the source and the prefix."""
    torch.manual_seed(seed)
    if kind.startswith("lstm"):
        model = LSTMSeq2Seq(LSTMConfig(vocab, vocab, 8, 12, dropout=0.3, attention=kind != "lstm"))
    elif kind == "t5":
        model = T5(T5Config(vocab, vocab, 16, 3, 24, 2, 2, head_width=4))
    elif kind in ("rotary", "modern"):
        more = dict(rms_norm=True, swiglu=True, kv_heads=1) if kind == "modern" else {}
        model = ModernTransformer(ModernConfig(vocab, vocab, 16, 2, 24, 2, 2, rotary=True, **more))
    else:
        pre_norm = kind == "pre-norm"
        config = TransformerConfig(vocab, vocab, 16, 2, 24, 2, 2, pre_norm=pre_norm, tied=pre_norm)
        model = Transformer(config)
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


@every_kind
@pytest.mark.parametrize("beam", [1, 3])
def test_cached_states_equal_the_forward_pass(kind, beam):
    """Random tokens, parents and departures. Each step must match a pass over the whole past."""
    model, source = build(kind).double(), pad(SOURCES)
    past, decoder = torch.full((len(source), 1, 1), BOS), CachedDecoder(model, model.encode(source))
    for time in range(14):
        expected = model(source.repeat_interleave(past.size(1), 0), past.flatten(0, 1))[:, -1]
        assert_close(model.output(decoder.step(past[..., -1])), expected, atol=1e-5, rtol=0)
        rows = torch.randperm(len(past))[time % 4 == 2 :].sort().values
        width = 1 if time == 9 else beam  # a beam may also narrow
        decoder.keep(rows, parents := torch.randint(past.size(1), (len(rows), width)))
        source, past = source[rows], past[rows[:, None], parents]
        past = torch.cat([past, torch.randint(3, 12, (len(past), width, 1))], -1)


def random_sources(count, longest, vocab):
    return [torch.randint(3, vocab, (n,)).tolist() for n in torch.randint(longest + 1, (count,))]


@every_kind
@pytest.mark.parametrize("seed, how", [(0, Search(1)), (1, Search(3)), (2, Search(4, 0.6, 5))])
def test_the_batched_search_equals_the_taught_one(kind, seed, how):
    vocab = 140 if seed == 1 else 12  # the larger is searched in blocks
    model = build(kind, vocab, seed).double()  # so that rounding decides no tie
    sources = random_sources(5, 4, vocab)
    assert search(model, sources, how) == search(model, sources, replace(how, cache=False))


def test_neither_batches_nor_neighbours_change_the_output(monkeypatch):
    model = build("rotary").double()
    sources = random_sources(300, 5, 12)  # several pieces in a step
    together = search(model, sources, Search(2))
    assert len({tuple(ids) for ids in together}) > 3
    assert together[:6] == [search(model, [ids], Search(2))[0] for ids in sources[:6]]
    monkeypatch.setattr("transformer_scratch.translator.search._CPU_TOKENS", 1000)
    assert search(model, sources[::-1], Search(2)) == together[::-1]


@pytest.mark.skipif(not torch.backends.openmp.is_available(), reason="needs OpenMP")
def test_two_workers_give_what_one_gives_and_hand_the_threads_back(monkeypatch):
    model, before, seen = build("rotary").double(), torch.get_num_threads(), set()
    sources, step = random_sources(40, 5, 12), CachedDecoder.step
    expected = search(model, sources, Search(3))
    monkeypatch.setattr("transformer_scratch.translator.search._LEAST_FOR_TWO", 0)
    monkeypatch.setattr(
        CachedDecoder, "step", lambda *a: seen.add(threading.current_thread()) or step(*a)
    )
    try:
        torch.set_num_threads(2)
        assert search(model, sources, Search(3)) == expected
        assert seen and threading.current_thread() not in seen
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_a_sample_is_the_same_with_the_cache_and_without():
    model = build("post-norm").double()

    def drawn(cache):
        sampler = Sampler(top_k=5, generator=torch.Generator().manual_seed(0))
        return search(model, [[5, 4, 3]], Search(1, sampler=sampler, cache=cache))

    assert drawn(True) == drawn(False) != search(model, [[5, 4, 3]], Search(1))


@pytest.mark.parametrize("cache", [True, False])
def test_a_search_makes_its_tensors_on_the_models_device(cache, monkeypatch):
    """A tensor made on the default device would fail here, as it would beside a GPU's."""
    model, how = build("rotary", 400).double(), Search(3, cache=cache)
    expected = search(model, [[5, 4], [3]], how)

    def on_cpu(rows):
        with torch.device("cpu"):
            return pad(rows)

    monkeypatch.setattr("transformer_scratch.translator.search.pad", on_cpu)
    with torch.device("meta"):
        assert search(model, [[5, 4], [3]], how) == expected


def test_short_numbers_keep_the_cache():
    model, sources = build("pre-norm"), [ids[:-1] for ids in SOURCES]
    with torch.autocast("cpu", torch.bfloat16):
        assert all(search(model, sources, Search(3)))
    assert all(search(model.bfloat16(), sources, Search(3)))


def test_changed_weights_are_never_stale():
    model, sources = build("post-norm"), [ids[:-1] for ids in SOURCES]
    before = search(model, sources, Search(1))
    for old, new in zip(model.parameters(), build("post-norm", seed=1).parameters()):
        old.data.copy_(new)
    assert search(model, sources, Search(1)) == greedy(model, pad(SOURCES)) != before


@every_kind
def test_padding_does_not_change_the_output(kind):
    model = build(kind)
    alone = [beam_search(model, pad([ids]), 2)[0] for ids in SOURCES[:2]]
    assert beam_search(model, nn.functional.pad(pad(SOURCES[:2]), (0, 3), value=PAD), 2) == alone


@every_kind
def test_a_beam_of_one_and_a_sample_from_one_are_greedy(kind):
    model, source = build(kind), pad(SOURCES[:2])
    assert beam_search(model, source, 1) == greedy(model, source) == sample(model, source, top_k=1)


@pytest.mark.parametrize("kind", ["post-norm", "lstm"])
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
        drawn = sample(model, pad([[EOS]] * 1000), generator=generator, **options)
        return [drawn.count([token]) / 1000 for token in (4, 5, 6)]

    assert shares() == pytest.approx([0.5, 0.3, 0.2], abs=0.05)
    assert shares(temperature=0.5) == pytest.approx([25 / 38, 9 / 38, 4 / 38], abs=0.05)
    assert shares(top_k=2) == pytest.approx([5 / 8, 3 / 8, 0], abs=0.05)
    assert shares(top_p=0.7) == pytest.approx([5 / 8, 3 / 8, 0], abs=0.05)
    assert shares(temperature=1e-6) == [1, 0, 0]
    assert shares() == shares() != shares(seed=1)


@pytest.mark.parametrize(
    "kind, name, value",
    [
        (Search, "beam", 0),
        (Search, "beam", 257),
        (Search, "length_offset", -1),
        (Sampler, "top_k", 0),
    ]
    + [(Search, "length_penalty", value) for value in (-1, math.nan, 1e9)]
    + [(Sampler, "temperature", value) for value in (0, math.nan, math.inf)],
)
def test_impossible_options_are_named(kind, name, value):
    with pytest.raises(InputError, match=name):
        kind(**{name: value})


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
