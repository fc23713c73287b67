"""The metrics against sacreBLEU, NLTK, rouge-score, PyTorch and worked examples."""

import math
import os
import random
import subprocess
import sys
import tracemalloc
from dataclasses import astuple
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nltk.translate import bleu_score as nltk_bleu
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU, CHRF

from transformer_scratch import InputError
from transformer_scratch.metrics import (
    chrf,
    corpus_bleu,
    perplexity,
    pick_tokenize,
    rouge_l,
    rouge_n,
    score,
    sentence_bleu,
    signature,
    split_tokens,
    token_accuracy,
    why_zero,
)

seeded = settings(derandomize=True, deadline=None, max_examples=100)
SACREBLEU_SMOOTHING = {0: "none", 1: "floor", 2: "add-k", 3: "exp"}
WORDS = ["die", "Die", "Katze", "Tür", "3,5", "auf.", "猫"]
PIECES = [
    *"aÄİ19.,-'?! \n\t\xa0\u2028²&;<猫😀\ud800",
    "&amp;",
    "&quot;",
    "lt;",
    "&gt;",
    "<skipped>",
]


def close(expected):
    """Within 1e-9 even on the scale of 0 to 100."""
    return pytest.approx(expected, rel=0, abs=1e-11)


def sentences(words=WORDS, shortest=0):
    return st.lists(st.sampled_from(words), min_size=shortest, max_size=12).map(" ".join)


def corpora(text):
    pair = st.tuples(text, st.lists(text, min_size=1, max_size=3))
    return st.lists(pair, min_size=1, max_size=5).map(lambda pairs: tuple(zip(*pairs)))


messy = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)
texts = sentences() | sentences(WORDS[:2]) | messy
options = st.fixed_dictionaries(
    {"tokenize": st.sampled_from(["13a", "zh", "char", "none"]), "lowercase": st.booleans()}
)


def by_file(references):
    """sacreBLEU's layout, in which None stands for a missing reference."""
    files = range(max(map(len, references)))
    return [[refs[i] if i < len(refs) else None for refs in references] for i in files]


def rouge_oracle(kinds, **options):
    tokenizer = SimpleNamespace(tokenize=lambda text: split_tokens(text, **options))
    return RougeScorer(kinds, tokenizer=tokenizer)


@pytest.mark.parametrize("tokenize", ["13a", "zh", "char", "none"])
@pytest.mark.parametrize("lowercase", [False, True])
def test_tokens_equal_sacrebleu(tokenize, lowercase):
    rng, oracle = random.Random(0), BLEU(tokenize=tokenize, lowercase=lowercase)
    lines = ["".join(rng.choices(PIECES, k=rng.randint(0, 12))) for _ in range(3000)]
    lines += ["".join(rng.choices("a1.,- ", k=8)) for _ in range(3000)]
    lines += [f"a{c}b 1{c}2 {c}a a{c} {c}" for c in map(chr, range(256))]
    for line in lines:
        assert split_tokens(line, tokenize, lowercase) == oracle._preprocess_segment(line).split()


def test_zh_sets_apart_the_same_characters_as_sacrebleu():
    line = "a".join(map(chr, [*range(0x10000), 0x1F600, 0x20000, 0x2A6D6, 0x2F800]))
    assert split_tokens(line, "zh") == BLEU(tokenize="zh")._preprocess_segment(line).split()


@seeded
@given(corpora(texts), options, st.booleans())
def test_corpus_bleu_equals_sacrebleu(corpus, options, effective):
    hypotheses, references = corpus
    for number, name in SACREBLEU_SMOOTHING.items():
        oracle = BLEU(smooth_method=name, effective_order=effective, **options)
        ours = corpus_bleu(*corpus, smoothing=number, effective_order=effective, **options)
        assert ours == close(oracle.corpus_score(hypotheses, by_file(references)).score / 100)


@seeded
@given(texts, st.lists(texts, min_size=1, max_size=3))
def test_sentence_bleu_equals_sacrebleu(hypothesis, references):
    for number, name in SACREBLEU_SMOOTHING.items():
        oracle = BLEU(smooth_method=name, effective_order=True)
        expected = oracle.sentence_score(hypothesis, references).score / 100
        ours = sentence_bleu(hypothesis, references, smoothing=number, tokenize="13a")
        assert ours == close(expected)


def assert_score_equals_oracles(hypotheses, references, **options):
    files, rouge = by_file(references), rouge_oracle(["rouge2", "rougeL"], **options)
    rouges = [rouge.score_multi(refs, hyp) for hyp, refs in zip(hypotheses, references)]
    oracles = {
        "bleu": BLEU(**options),
        "bleu_smooth1": BLEU(smooth_method="floor", **options),
        "bleu_smooth2": BLEU(smooth_method="add-k", **options),
        "chrf": CHRF(lowercase=options.get("lowercase", False)),
    }
    expected = {key: o.corpus_score(hypotheses, files).score / 100 for key, o in oracles.items()}
    expected["rouge_2"] = np.mean([each["rouge2"].fmeasure for each in rouges])
    expected["rouge_l"] = np.mean([each["rougeL"].fmeasure for each in rouges])
    ours = score(hypotheses, references, **options)
    assert ours == close(expected)
    assert {type(value) for value in ours.values()} == {float}


@seeded
@given(corpora(texts), options)
def test_score_equals_the_oracles(corpus, options):
    assert_score_equals_oracles(*corpus, **options)


def test_score_equals_the_oracles_when_references_tie():
    rng = random.Random(0)

    def line():  # short lines of few letters, so that references often tie
        return " ".join(rng.choices("abc", k=rng.randint(0, 8)))

    references = [[line() for _ in range(rng.randint(1, 4))] for _ in range(1000)]
    assert_score_equals_oracles([line() for _ in references], references)


@seeded
@given(
    corpora(sentences(WORDS[:3], shortest=6)),
    st.lists(st.sampled_from([0, 0.1, 0.25, 0.5, 1]), min_size=1, max_size=6).filter(any),
)
def test_weights_and_smoothing_equal_nltk(corpus, weights):
    hypotheses = [text.split() for text in corpus[0]]
    references = [[text.split() for text in refs] for refs in corpus[1]]
    for method in (1, 2, 3):
        smoother = getattr(nltk_bleu.SmoothingFunction(), f"method{method}")
        expected = nltk_bleu.corpus_bleu(references, hypotheses, weights, smoother)
        assert corpus_bleu(*corpus, smoothing=method, weights=weights) == close(expected)


@seeded
@given(sentences(), sentences(), st.lists(sentences(), min_size=1, max_size=2))
def test_smoothing_6_equals_nltk(before, after, references):
    shared = "hat die Tür"  # NLTK refuses a hypothesis without a matching trigram
    hypothesis, references = f"{before} {shared} {after}", [f"{r} {shared}" for r in references]
    expected = nltk_bleu.sentence_bleu(
        [split_tokens(text) for text in references],
        split_tokens(hypothesis),
        smoothing_function=nltk_bleu.SmoothingFunction().method6,
    )
    assert sentence_bleu(hypothesis, references, smoothing=6, tokenize="13a") == close(expected)


MAT = "die Katze sitzt auf einer Matte", ["die Katze liegt auf der Matte"]  # matches 4, 1, 0, 0
Z = math.log(6) / 5


@pytest.mark.parametrize("method, expected", [(0, 0), (1, 10.2669), (2, 32.4668), (3, 19.3049)])
def test_smoothing_worked_example(method, expected):
    assert round(100 * sentence_bleu(*MAT, smoothing=method), 4) == expected


@pytest.mark.parametrize(
    "method, precisions",
    [
        (4, [4 / 6, 1 / 5, Z / 4, Z**2 / 3]),
        (5, [10 / 3 / 6, 13 / 9 / 5, 13 / 27 / 4, 13 / 81 / 3]),
        (6, [4 / 6, 1 / 5, 5 * 0.06 / 9, 5 / 180 / 8]),
        (
            7,
            [
                10 / 3 / 6,
                (13 / 9 + Z / 3) / 5,
                (13 / 27 + 4 * Z / 9 + Z**2 / 3) / 4,
                (13 / 81 + 4 * Z / 27 + 4 * Z**2 / 9) / 3,
            ],
        ),
    ],
)
def test_smoothing_follows_the_paper(method, precisions):
    assert sentence_bleu(*MAT, smoothing=method) == close(math.prod(precisions) ** 0.25)


@pytest.mark.parametrize("method", range(8))
@pytest.mark.parametrize("lines", [1, 30, 2000])
def test_no_smoothing_ranks_a_worse_corpus_higher(method, lines):
    reference, others = "a b c d e f", ["a x c x e x"] * (lines - 1)
    worse_and_worse = ["a b c d x f", "a b c x e f", "a b x d e x", "a x c x e x"]
    scores = [
        corpus_bleu([first, *others], [[reference]] * lines, smoothing=method)
        for first in worse_and_worse
    ]
    assert scores == sorted(scores, reverse=True)


@seeded
@given(sentences(WORDS[:2], shortest=1), sentences(WORDS[:2]))
def test_every_smoothing_stays_in_range_and_keeps_a_perfect_score(hypothesis, reference):
    for method in range(8):
        assert 0 <= sentence_bleu(hypothesis, [reference], smoothing=method) <= 1
        assert sentence_bleu(hypothesis, [hypothesis], smoothing=method) == close(1)


@seeded
@given(texts, st.lists(texts, min_size=1, max_size=3), options)
def test_rouge_equals_rouge_score(hypothesis, references, options):
    oracle = rouge_oracle(["rouge1", "rouge2", "rouge3", "rougeL"], **options)
    expected = oracle.score_multi(references, hypothesis)
    assert astuple(rouge_l(hypothesis, references, **options)) == close(tuple(expected["rougeL"]))
    for n in (1, 2, 3):
        ours = rouge_n(hypothesis, references, n, **options)
        assert astuple(ours) == close(tuple(expected[f"rouge{n}"]))


def test_rouge_n_summed_over_references():
    # 2 of the first reference's 2 bigrams match, and 1 of the second's 5.
    summed = rouge_n("a b c d", ["a b c", "x y c d e f"], summed=True)
    assert astuple(summed) == close((3 / 6, 3 / 7, 6 / 13))


def test_short_perfect_sentence():
    corpus = ["Guten Morgen"], [["Guten Morgen"]]
    assert corpus_bleu(*corpus) == score(*corpus)["bleu"] == 0
    assert "4-grams" in why_zero(*corpus)
    assert sentence_bleu("Guten Morgen", ["Guten Morgen"]) == 1


def test_empty_line_adds_no_ngram():
    line = "der Hund läuft durch den Park"
    assert round(100 * corpus_bleu([line, ""], [[line], ["guten Morgen"]]), 4) == 71.6531
    theirs = nltk_bleu.corpus_bleu([[line.split()], [["guten", "Morgen"]]], [line.split(), []])
    assert round(100 * theirs, 4) == 57.9750


def test_rouge_keeps_letters_outside_ascii():
    assert rouge_l("è", ["è"]).f == 1
    assert rouge_l("Bär", ["Bör"]).f == 0


def test_rouge_l_of_a_prefix():
    assert astuple(rouge_l("il gatto", ["il gatto dorme sul letto"])) == close((1, 0.4, 4 / 7))


@pytest.mark.parametrize(
    "hypothesis, reference, reason",
    [
        ("", "a", "empty"),
        ("a b c d", "e f g h", "no token"),
        ("a b c d", "a " * 4000, "far shorter"),
    ],
    ids=["empty", "no match", "underflow"],
)
def test_why_zero_names_the_cause(hypothesis, reference, reason):
    assert reason in why_zero([hypothesis], [[reference]])


@seeded
@given(corpora(texts), options)
def test_why_zero_speaks_only_when_bleu_is_zero(corpus, options):
    assert (why_zero(*corpus, **options) is None) == (corpus_bleu(*corpus, **options) > 0)


@pytest.mark.parametrize("metric", [corpus_bleu, chrf, score, why_zero])
@pytest.mark.parametrize(
    "hypotheses, references, message",
    [
        (["a", "b", "c"], [["a", "b", "c"]], "3 hypotheses and references for 1.*by file"),
        (["a", "b"], ["a", "b"], "list for the references of hypothesis 0, not str"),
        ("ab", [["a"], ["b"]], "list for the hypotheses, not str"),
        (["a"], "a", "list for the references, not str"),
        (["a"], None, "not NoneType"),
        (iter(["a"]), [["a"]], "Pass a list"),
        ([["a", "b"]], [["a b"]], "not tokens"),
        (["a b"], [[["a", "b"]]], "not tokens"),
        (["a", "b"], [["a"], []], "hypothesis 1 is empty"),
        ([], [], "nothing to score"),
    ],
)
def test_wrong_layout_is_refused(metric, hypotheses, references, message):
    with pytest.raises(InputError, match=message):
        metric(hypotheses, references)


@pytest.mark.parametrize("metric", [sentence_bleu, rouge_n, rouge_l])
@pytest.mark.parametrize("pair", [("a", "a"), (["a"], ["a"]), ("a", [["a"]]), ("a", [])])
def test_wrong_layout_of_a_sentence_is_refused(metric, pair):
    with pytest.raises(InputError):
        metric(*pair)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: score(["a"], [["a"]], tokenize="intl"), "'intl'"),
        (lambda: signature(1, tokenize="intl"), "'intl'"),
        (lambda: sentence_bleu("a", ["a"], smoothing=8), "smoothing 8"),
        (lambda: sentence_bleu("a", ["a"], weights=()), "weights"),
        (lambda: sentence_bleu("a", ["a"], weights=(1, -1)), "weights"),
        (lambda: sentence_bleu("a", ["a"], weights=(math.nan,)), "weights"),
        (lambda: rouge_n("a", ["a"], 0), "1 or more"),
        (lambda: perplexity(0.0, 0), "at least one"),
        (lambda: token_accuracy([1, 2], [1]), "differ"),
        (lambda: token_accuracy([[1, 2], [1]], [[1, 2], [1]]), "Pad"),
        (lambda: token_accuracy([1], [0]), "not padding"),
    ],
)
def test_bad_setting_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    "lines, expected",
    [
        (["Die Katze hat die Tür geöffnet."], "13a"),
        (["فتحت القطة الباب."], "13a"),
        (["고양이가 문을 열었다."], "13a"),
        (["The sign on the door says 猫."], "13a"),
        (["123", ""], "13a"),
        ([], "13a"),
        (["猫打开了门。"], "char"),
        (["我用 PyTorch 训练模型。"], "char"),
        (["ねこがドアをあけた。"], "char"),
        (["แมวเปิดประตู"], "char"),
        (["Title"] * 2500 + ["猫打开了门。"] * 9000, "char"),
    ],
)
def test_pick_tokenize(lines, expected):
    assert pick_tokenize(lines) == expected


@pytest.mark.parametrize(
    "hypothesis, reference",
    [("猫打开了窗户。", "猫打开了门。"), ("ねこがまどをあけた。", "ねこがドアをあけた。")],
)
def test_scripts_without_spaces_are_scored_by_character(hypothesis, reference):
    corpus = [hypothesis], [[reference]]
    expected = BLEU(tokenize="char").corpus_score(*corpus).score / 100
    assert score(*corpus) == score(*corpus, tokenize="char") != score(*corpus, tokenize="13a")
    assert corpus_bleu(*corpus) == sentence_bleu(hypothesis, [reference]) == close(expected)
    assert why_zero(*corpus) is None
    assert rouge_l(hypothesis, [reference]).f == score(*corpus)["rouge_l"] > 0
    assert rouge_n(hypothesis, [reference]).f == score(*corpus)["rouge_2"] > 0
    assert "|tok:char|" in signature(1, references=[[reference]])


def test_the_references_and_not_the_hypotheses_pick_the_tokens():
    corpus = ["猫打开了门 the door"], [["The cat has opened the door"]]
    assert score(*corpus) == score(*corpus, tokenize="13a")


def test_numpy_numbers_serve_as_settings():
    assert rouge_n(*MAT, np.int64(1)) == rouge_n(*MAT, 1)
    settings = {"smoothing": np.int32(2), "weights": np.full(4, 0.25)}
    assert sentence_bleu(*MAT, **settings) == sentence_bleu(*MAT, smoothing=2)


@pytest.mark.parametrize(
    "options", [{}, {"tokenize": "char", "lowercase": True}, {"tokenize": "zh"}]
)
def test_signature_has_sacrebleus_fields(options):
    oracle = BLEU(references=[["a"], ["b"]], **options).get_signature().format()
    assert signature(2, **options).split("|version:")[0] == oracle.split("|version:")[0]


@pytest.mark.parametrize("seed", range(5))
def test_perplexity_and_accuracy_equal_torch(seed):
    import torch

    generator = torch.Generator().manual_seed(seed)
    logits = torch.randn(4, 9, 6, generator=generator, dtype=torch.float64)
    target = torch.randint(6, (4, 9), generator=generator)
    real = target != 0
    nll = -logits.log_softmax(-1).gather(-1, target[..., None])[real].sum().item()
    loss = torch.nn.functional.cross_entropy(logits.transpose(1, 2), target, ignore_index=0)
    assert perplexity(nll, int(real.sum())) == close(loss.exp().item())
    right = int((logits.argmax(-1) == target)[real].sum())
    assert token_accuracy(logits.argmax(-1), target) == close(right / int(real.sum()))


def test_perplexity_runs_from_one_to_infinity():
    assert (perplexity(0.0, 3), perplexity(1e6, 3)) == (1, math.inf)


def test_long_lines():
    words = [f"w{i}" for i in range(1000)]
    changed = ["x" if i % 10 == 0 else word for i, word in enumerate(words)]
    scores = score([" ".join(changed)], [[" ".join(words)]])
    assert scores["rouge_l"] == close(0.9)
    assert scores["rouge_2"] == close(800 / 999)
    assert scores["bleu"] == close((0.9 * 800 / 999 * 700 / 998 * 600 / 997) ** 0.25)


def test_lcs_memory_is_not_quadratic():
    def peak(size):
        line = " ".join(map(str, range(size)))
        tracemalloc.start()
        try:
            assert rouge_l(line, [line], tokenize="none").f == 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(240) < 5 * peak(80)


def test_scoring_imports_nothing_heavy():
    code = "import sys, transformer_scratch.significance; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "transformer_scratch.metrics" in loaded
    assert not {"torch", "matplotlib", "sacrebleu", "nltk", "rouge_score"} & set(loaded)


@pytest.mark.parametrize(
    "system, names, expected",
    [
        ("Online-B", "A", (38.3685, 64.6401)),
        ("Online-B", "AB", (52.3153, 69.7390)),
        ("OpenNMT", "A", (35.6851, 62.1349)),
        ("OpenNMT", "AB", (48.3994, 66.6827)),
    ],
)
def test_wmt22(system, names, expected):
    folder = Path(os.environ.get("TRANSFORMER_SCRATCH_DATA", ".")) / "wmt22"
    paths = [folder / f"hyp.{system}.de", *(folder / f"ref.{name}.de" for name in names)]
    if not all(path.is_file() for path in paths):
        pytest.skip("wmt22 is not in the data folder")
    hypotheses, *files = (path.read_text("utf-8").split("\n")[:-1] for path in paths)
    scores = score(hypotheses, list(zip(*files)))
    assert (round(100 * scores["bleu"], 4), round(100 * scores["chrf"], 4)) == expected
