"""Tokenizers: round trips, oracles, small and awkward text, and saved files."""

import io
import json
import pickle
import random
from collections import Counter
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st

from transformer_scratch import InputError
from transformer_scratch.corpora.grammar import generate
from transformer_scratch.masks import BOS, EOS, PAD, UNK
from transformer_scratch.tokenizers import (
    _sample,
    apply_merges,
    learn_merges,
    load_tokenizer,
    split_words,
    train_tokenizer,
)

SUBWORDS = ["bpe", "sentencepiece"]
KINDS = ["word", *SUBWORDS]
TEXTS = [side for example in generate(300) for side in example[:2]]
AWKWARD = [
    "12 m²",
    "½",
    "ﬁ Ａ",
    "a 🐈 and a 👩‍👩‍👧",
    "Łódź",
    "<s> </s> <pad> <unk> <UNK> <0x41> $x$",
    "▁",
    "a▁b ▁c ▅",
    "  two  spaces\tand a tab ",
    "a\u2028b\x85c\x0cd\x00e\xa0f\ufffd",
    "مَرْحَبًا بالعالم",
    "猫打开了门。",
    "x" * 5000,
    " ",
    "",
]
seeded = settings(derandomize=True, deadline=None, max_examples=150)
lines = st.text(st.characters(exclude_characters="\r\n", codec="utf-8") | st.sampled_from(" ▁ent"))


@cache
def trained(kind, lowercase=False):
    return train_tokenizer(kind, TEXTS, 500, lowercase=lowercase)


@pytest.mark.parametrize("kind", SUBWORDS)
@pytest.mark.parametrize("seen", [False, True])
def test_awkward_text_comes_back(kind, seen):
    tokenizer = train_tokenizer(kind, AWKWARD * 3, 600) if seen else trained(kind)
    for text, ids in zip(AWKWARD, tokenizer.encode_all(AWKWARD)):
        assert tokenizer.decode(ids) == text
        assert not {PAD, BOS, EOS, UNK} & set(ids)


@pytest.mark.parametrize("kind", SUBWORDS)
@seeded
@given(text=lines)
def test_any_line_comes_back(kind, text):
    assert trained(kind).decode(trained(kind).encode(text)) == text
    assert trained(kind, True).decode(trained(kind, True).encode(text)) == text.lower()


@pytest.mark.parametrize("kind", SUBWORDS)
@settings(seeded, max_examples=25)
@given(texts=st.lists(lines.filter(str.strip), min_size=1), size=st.integers(264, 300))
def test_any_text_trains(kind, texts, size):
    tokenizer = train_tokenizer(kind, texts, size)
    assert len(tokenizer) <= size
    assert [tokenizer.decode(ids) for ids in tokenizer.encode_all(texts)] == texts


@seeded
@given(text=lines)
def test_splitting_into_words_loses_only_spaces(text):
    assert "".join(split_words(text)) == "".join(text.split())


@pytest.mark.parametrize("kind", KINDS)
def test_decode_gives_one_line_and_hides_markers(kind):
    tokenizer = trained(kind)
    assert not set("\r\n") & set(tokenizer.decode(range(len(tokenizer))))
    assert tokenizer.decode(tokenizer.encode("the\ncat\rhas")) == "the cat has"
    assert tokenizer.decode([BOS, *tokenizer.encode("The cat."), EOS, PAD]) == "The cat."
    assert tokenizer.decode([]) == ""
    assert tokenizer.pieces([PAD, BOS, EOS, UNK]) == ["<pad>", "<s>", "</s>", "<UNK>"]
    assert len(set(tokenizer.pieces(range(len(tokenizer))))) == len(tokenizer)


@pytest.mark.parametrize("kind", KINDS)
def test_a_lone_surrogate_is_replaced(kind):
    assert trained(kind).encode("the cat\udce4") == trained(kind).encode("the cat?")


def test_word_rule():
    texts = ["b a b, c", "B b a, once"]
    words = train_tokenizer("word", texts, 100)
    assert words.pieces(range(4, len(words))) == ["b", "a", ","]
    assert words.decode(words.encode("a once, b")) == "a <UNK>, b"
    assert train_tokenizer("word", texts, 5, lowercase=True).encode("B a") == [4, UNK]


def test_markers_in_text_are_ordinary_words():
    words = train_tokenizer("word", ["<s> </s> <pad> <UNK>"] * 2, 100)
    assert min(words.encode("<s> </s> <pad> <UNK>")) > UNK


@pytest.mark.parametrize(
    "text, words",
    [
        ("L'uso dell’acqua, un po'.", "L' uso dell’ acqua , un po ' ."),
        ("Don't touch the cat's bowl!", "Don 't touch the cat 's bowl !"),
        ("C'è l'Unione d'Europa?", "C' è l' Unione d' Europa ?"),
        ("A well-known sum - 3.5% (or $1,000).", "A well-known sum - 3.5 % ( or $ 1,000 ) ."),
        ("He said \"no\" and/or 'yes'.", "He said \" no \" and / or ' yes ' ."),
        ("Sie sagt „ja“ und »nein«.", "Sie sagt „ ja “ und » nein « ."),
        ("Dice «sì» e “no”.", "Dice « sì » e “ no ” ."),
        ("猫在2008年打开了门。", "猫 在 2008 年 打 开 了 门 。"),
        ("مَرْحَبًا، हिन्दी", "مَرْحَبًا ، हिन्दी"),
        ("کتاب\u200cها را می\u200cخوانم.", "کتاب\u200cها را می\u200cخوانم ."),
        ("ප්\u200dරශ්නය, അവന്\u200d.", "ප්\u200dරශ්නය , അവന്\u200d ."),
        ("Katzen\xadtür, a\u2060b", "Katzen\xadtür , a\u2060b"),
    ],
)
def test_words_are_split_and_joined(text, words):
    tokenizer = train_tokenizer("word", [text] * 2, 100)
    assert tokenizer.pieces(tokenizer.encode(text)) == words.split()
    assert tokenizer.decode(tokenizer.encode(text)) == text


def test_a_stored_vocabulary_keeps_the_cut_that_it_was_learned_with(tmp_path):
    path, word = tmp_path / "source.json", "می\u200cخوانم"
    released = {"kind": "word", "lowercase": False, "words": ["می", "\u200c", "خوانم"]}
    path.write_text(json.dumps(released))
    assert load_tokenizer(path).encode(word) == [4, 5, 6]
    load_tokenizer(path).save(path)  # as fine-tuning does
    assert load_tokenizer(path).encode(word) == [4, 5, 6]
    train_tokenizer("word", [word] * 2, 5).save(path)
    assert load_tokenizer(path).encode(word) == [4]


@seeded
@given(st.dictionaries(st.text("abc", min_size=1, max_size=8), st.integers(1, 5), min_size=1))
def test_each_merge_is_the_best_by_a_full_recount(word_counts):
    words = {word: f" {'  '.join(word)} " for word in word_counts}

    def recount():
        counts = Counter()
        for word, spelling in words.items():
            for pair in pairwise(spelling.split()):
                counts[pair] += word_counts[word]
        return counts

    ranks = {}
    for left, right in learn_merges(word_counts):
        counts = recount()
        assert (left, right) == min(counts, key=lambda pair: (-counts[pair], pair))
        assert counts[left, right] >= 2
        ranks[left, right] = len(ranks)
        words = {w: s.replace(f" {left}  {right} ", f" {left}{right} ") for w, s in words.items()}
    assert max(recount().values(), default=0) < 2
    assert all(apply_merges(word, ranks) == words[word].split() for word in words)


@pytest.mark.parametrize("kind", KINDS)
def test_thirty_pairs_shrink_the_vocabulary(kind, capfd):
    tokenizer = train_tokenizer(kind, TEXTS[:60], 8000)
    out, err = capfd.readouterr()
    assert len(tokenizer) < 2000 and out == "" and err.count("\n") == 1
    assert f"from 8,000 to {len(tokenizer):,}" in err


@pytest.mark.parametrize("kind", KINDS)
def test_a_full_vocabulary_is_quiet(kind, capfd):
    assert len(train_tokenizer(kind, iter(TEXTS), np.int64(320), lowercase=True)) == 320
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", SUBWORDS)
def test_more_characters_than_tokens(kind):
    rng = random.Random(0)
    texts = ["".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(20)) for _ in range(400)]
    texts += ["猫打开了门"] * 20
    tokenizer = train_tokenizer(kind, texts, 500)
    assert len(tokenizer) <= 500 < len(set("".join(texts)))
    assert len(tokenizer.encode("猫打开了门")) == 1
    assert [tokenizer.decode(ids) for ids in tokenizer.encode_all(texts)] == texts


def test_the_sample_is_bounded_seeded_and_spread():
    sample = _sample(map(str, range(10_000)), 500, False, limit=1000)
    assert sample == _sample(map(str, range(10_000)), 500, False, limit=1000)
    assert len(set(sample)) == 1000
    assert 450 < sum(int(line) < 5000 for line in sample) < 550


@pytest.mark.parametrize(
    "kind, texts, size, message",
    [
        ("unigram", TEXTS, 500, "word, bpe, sentencepiece"),
        ("bpe", TEXTS, 100, "at least 264"),
        ("sentencepiece", TEXTS, 263, "at least 264"),
        ("word", TEXTS, 4, "at least 5"),
        ("sentencepiece", ["", " "], 500, "at least one"),
        ("bpe", "a bare string", 500, "list of sentences"),
    ],
)
def test_bad_requests(kind, texts, size, message):
    with pytest.raises(InputError, match=message):
        train_tokenizer(kind, texts, size)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lowercase", [False, True])
def test_saving_is_faithful_and_training_repeats(kind, lowercase, tmp_path):
    tokenizer = trained(kind, lowercase)
    first, second = (tmp_path / f"{name}{tokenizer.suffix}" for name in "ab")
    tokenizer.save(first)
    train_tokenizer(kind, TEXTS, 500, lowercase=lowercase).save(second)
    assert first.read_bytes() == second.read_bytes()
    loaded = load_tokenizer(first)
    assert (loaded.kind, len(loaded)) == (kind, len(tokenizer))
    assert loaded.encode_all(TEXTS + AWKWARD) == [tokenizer.encode(t) for t in TEXTS + AWKWARD]
    assert (loaded.encode("Die TÜR") == loaded.encode("die tür")) == lowercase


@pytest.mark.parametrize("lowercase", [False, True])
def test_the_spm_file_works_alone(lowercase, tmp_path):
    tokenizer = trained("sentencepiece", lowercase)
    tokenizer.save(tmp_path / "source.spm")
    alone = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "source.spm"))
    for text in [*TEXTS[:50], "Die TÜR: 12 m², Łódź 🐈"]:
        ids = tokenizer.encode(text)
        assert alone.encode(text, out_type=str) == tokenizer.pieces(ids)
        assert alone.decode(ids) == tokenizer.decode(ids)


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_file_is_refused(kind, tmp_path, capfd):
    path = tmp_path / "tokenizer"
    trained(kind).save(path)
    whole = path.read_bytes()
    capfd.readouterr()
    # A cut in the last bytes of a SentencePiece file can fall between two whole fields.
    for length in [*range(0, len(whole), 97), *range(len(whole) - 120, len(whole))]:
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="damaged"):
            load_tokenizer(path)
    assert capfd.readouterr() == ("", "")


def foreign_spm():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS), model_writer=model, vocab_size=300, minloglevel=2
    )
    return model.getvalue()


def test_foreign_files_are_refused(tmp_path):
    word = {"kind": "word", "lowercase": False}
    bpe = {"kind": "bpe", "lowercase": False, "alphabet": " ab"}
    documents = [
        word | {"words": [1, 2]},
        word | {"words": ["two\nlines"]},
        word | {"words": ["same", "same"]},
        bpe | {"merges": [["a"]]},
        bpe | {"merges": [["a", 1]]},
        bpe | {"merges": [["a", "z"]]},
    ]
    others = [foreign_spm(), pickle.dumps(Counter()), b"<html>Not Found</html>"]
    for content in [json.dumps(document).encode() for document in documents] + others:
        (tmp_path / "source.json").write_bytes(content)
        with pytest.raises(InputError, match="source.json is damaged, or is not a tokenizer"):
            load_tokenizer(tmp_path / "source.json")
    with pytest.raises(InputError, match="Cannot read .*absent.spm"):
        load_tokenizer(tmp_path / "absent.spm")


@pytest.mark.parametrize("indent", [None, 2])
def test_a_hugging_face_file_is_named(indent, tmp_path):
    described = {"version": "1.0", "added_tokens": [], "model": {"type": "BPE", "vocab": {}}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(described, indent=indent))
    with pytest.raises(InputError, match="Hugging Face.*import.*load_language_model"):
        load_tokenizer(tmp_path / "tokenizer.json")
