"""The parts of scripts/distil.py: its filters, its fast search, and its shards."""

import copy
from argparse import Namespace
from collections import Counter

import distil
import distil_speed
import distil_text
import pytest
import torch
from filelock import FileLock

from transformer_scratch import InputError
from transformer_scratch.data import pad
from transformer_scratch.decoding import forbid, greedy
from transformer_scratch.masks import BOS, EOS
from transformer_scratch.pretrained import T5, T5Config
from transformer_scratch.transformer import Memory
from transformer_scratch.translator.storage import read_json


@pytest.fixture(autouse=True)
def uncompiled():
    torch.manual_seed(0)
    with torch.compiler.set_stance("force_eager"):
        yield


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ('She said, "The bridge is closed until 5 May."', None),
        ("The county of Essex has a cocktail bar.", None),
        ("Read more", "too short or too long"),
        ("What a shitty day this is.", "offensive"),
        ("Home | News | Sport and more.", "list, code or heading"),
        ("Ten Things To Do In Town.", "list, code or heading"),
        ('He said, "The bridge is closed.', "broken sentence"),
        ("They lack the know - how.", "broken sentence"),
        ("It is good, it is good, it is good.", "loop"),
    ],
)
def test_faults_of_english(line, fault):
    assert distil_text.fault_of_english(line) == fault


@pytest.mark.parametrize(
    ("german", "fault"),
    [
        ("Die Stadt hat 12.500 Bäume für 3,5 Millionen gekauft.", None),
        ("Die Stadt hat 12 500 Bäume für 3,5 Millionen gekauft.", None),
        (None, "loop"),
        ("Die Stadt hat die Stadt hat 12.500 Bäume für 3,5 Millionen.", "loop"),
        ("Die Stadt hat 12.500 \ufffdpfel für 3,5 Millionen gekauft.", "lost letter"),
        ("Die Stadt hat 12.000 Bäume für 3,5 Millionen gekauft.", "changed number"),
        ("12.500 für 3,5.", "odd length"),
        ("Die Stadt has bought 12.500 trees for 3,5 Millionen.", "left in English"),
    ],
)
def test_faults_of_german(german, fault):
    english = "The town has bought 12,500 trees for 3.5 million."
    assert distil_text.fault_of_german(english, german) == fault


def test_an_opening_gives_its_whole_sentences():
    long = "The river rose by two metres in the course of the night."
    found = distil_text.sentences_of(f"A heading\n\n{long} Nobody slept. We left at dawn.\nThen we")
    assert found == [long, "Nobody slept. We left at dawn."]


def test_a_line_is_kept_for_a_word_that_is_still_rare():
    lines = ["A cat.", "a cat", "A cat!", "A dog."]
    assert distil_text.with_new_words(lines, 2) == ["A cat.", "a cat", "A dog."]


def tiny_t5():
    sizes = dict(width=32, heads=2, head_width=16, feed_forward=64)
    model = T5(T5Config(40, 40, encoder_layers=2, decoder_layers=2, **sizes)).eval()
    model.decoder[0].self_attention.position_bias.weight.data.normal_()
    return model


def test_the_fast_search_writes_what_the_books_does_while_rows_end_and_are_dropped():
    model, lengths = tiny_t5(), torch.tensor([9, 2, 12, 5, 3, 7])
    source = pad([[*torch.randint(4, 40, (n,)).tolist(), EOS] for n in (3, 6, 4, 5, 2, 6)])
    model.output.weight.data[EOS] = 0  # so that `ends` alone decides
    memory, live = model.encode(source), []

    def step(model, rows, tokens):
        live.append(rows)
        states = model.decode(tokens, Memory(memory.states, memory.mask[rows]))[:, 0]
        return distil_speed.likeliest(forbid(model.output(states), first=True))

    written = distil_speed.write_all(
        model, torch.full((6,), BOS), 12, step, lambda t, _: lengths[live[-1]] == t
    )
    assert written == [ids[:n] for ids, n in zip(greedy(model, source), lengths.tolist())]
    assert len(live[-1]) == 1


@pytest.mark.skipif(not distil_speed.HAS_INT8, reason="This processor has no VNNI instructions.")
def test_eight_bits_keep_the_probabilities():
    exact, ids = tiny_t5(), torch.randint(4, 40, (2, 8, 10))
    distil_speed.hasten(rough := copy.deepcopy(exact), *ids)
    with torch.no_grad():
        wanted, found = (model(*ids).float().log_softmax(-1) for model in (exact, rough))
    assert 0 < (wanted - found).abs().mean() < 0.1 * wanted.std()


def test_draws_follow_the_probabilities_without_the_forbidden_and_the_unlikely():
    logits, allowed = torch.full((58,), -30.0), torch.zeros(58)
    logits[[0, 1, 30, 40, 57]] = torch.tensor([0.5, 0.25, 0.9, 0.02, 0.25]).log()
    allowed[30] = -torch.inf
    counts = Counter(distil_speed.draw(logits.repeat(8000, 1), allowed, 1.0, 0.1).tolist())
    assert counts == pytest.approx({0: 4000, 1: 2000, 57: 2000}, abs=250)


def test_a_shard_is_made_once_and_not_while_another_process_has_it(tmp_path):
    with FileLock(tmp_path / "a.lock"):
        distil.once(tmp_path / "a.json", lambda: {"try": 1})
    assert not (tmp_path / "a.json").exists()
    for n in 2, 3:
        distil.once(tmp_path / "a.json", lambda n=n: {"try": n})
    assert read_json(tmp_path / "a.json")["try"] == 2


def test_a_stage_names_the_earlier_work_that_it_lacks(tmp_path):
    with pytest.raises(InputError, match=r"000-prose\.json is not made yet"):
        distil.pairs_of(tmp_path, "prose")
    with pytest.raises(InputError, match="yet to finish trial, "):
        distil.finish(Namespace(work=tmp_path))
