"""Bootstrap intervals and the paired test against sacreBLEU's."""

import os
import random
from pathlib import Path

import numpy as np
import pytest
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest

from transformer_scratch import InputError
from transformer_scratch.metrics import bleu_counts, corpus_bleu
from transformer_scratch.significance import Interval, _resample, bleu_interval, paired_bootstrap

WORDS = "Die die Katze hat Tür geöffnet.".split()


def two_systems(size, seed):
    """Synthetic output of two equally good systems, and two references for each sentence."""
    rng = random.Random(seed)
    truth = [rng.choices(WORDS, k=rng.randint(1, 12)) for _ in range(size)]

    def spoil(words):
        return " ".join(word if rng.random() < 0.8 else rng.choice(["", "x"]) for word in words)

    a, b, *files = ([spoil(words) for words in truth] for _ in range(4))
    return a, b, list(zip(*files))


def assert_equals_sacrebleu(a, b, references, samples=1000, seed=12345, **options):
    ours = paired_bootstrap(a, b, references, samples=samples, seed=seed, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SACREBLEU_SEED", str(seed))
        systems, files = [("a", a), ("b", b)], list(zip(*references))
        test = PairedTest(systems, {"BLEU": BLEU(**options)}, files, "bs", n_samples=samples)
        theirs = test()[1]["BLEU"]
    assert ours.p_value == theirs[1].p_value
    for interval, result in zip((ours.a, ours.b), theirs, strict=True):
        assert 100 * interval.score == pytest.approx(result.score, rel=0, abs=1e-9)
        # sacreBLEU resamples in float32.
        assert 50 * (interval.high - interval.low) == pytest.approx(result.ci, rel=0, abs=1e-4)


@pytest.mark.parametrize("size, samples, seed", [(31, 1000, 12345), (200, 333, 1), (77, 39, 2)])
@pytest.mark.parametrize(
    "options", [{}, {"tokenize": "char"}, {"tokenize": "none", "lowercase": True}]
)
def test_equals_sacrebleu(size, samples, seed, options):
    assert_equals_sacrebleu(*two_systems(size, seed), samples, seed, **options)


def test_equals_sacrebleu_on_wmt22():
    folder = Path(os.environ.get("TRANSFORMER_SCRATCH_DATA", ".")) / "wmt22"
    paths = [folder / name for name in ("hyp.Online-B.de", "hyp.OpenNMT.de", "ref.A.de")]
    if not all(path.is_file() for path in paths):
        pytest.skip("wmt22 is not in the data folder")
    a, b, reference = (path.read_text("utf-8").split("\n")[:-1] for path in paths)
    # The whole of b is so much worse that any test would give the smallest p-value.
    assert_equals_sacrebleu(a, b[:60] + a[60:], [[line] for line in reference])


def test_every_resample_equals_sacrebleus_in_float64():
    a, _, references = two_systems(51, 0)
    oracle = BLEU()
    stats = np.array(oracle._extract_corpus_statistics(a, list(zip(*references))))
    draws = np.random.default_rng(12345).choice(len(a), size=(1000, len(a)))
    expected = [oracle._compute_score_from_stats(stats[d].sum(0).tolist()).score for d in draws]
    ours = _resample(bleu_counts(a, references, "13a", False), 1000, 12345)
    assert 100 * ours == pytest.approx(expected, rel=0, abs=1e-9)


def test_the_three_functions_agree():
    a, b, references = two_systems(100, 0)
    options = {"tokenize": "char", "lowercase": True}
    interval = bleu_interval(a, references, samples=200, seed=7, **options)
    assert interval == paired_bootstrap(a, b, references, samples=200, seed=7, **options).a
    assert interval != bleu_interval(a, references, samples=200, seed=8, **options)
    assert interval.low < interval.score == corpus_bleu(a, references, **options) < interval.high


def test_the_order_of_the_systems_does_not_matter():
    a, b, references = two_systems(50, 0)
    forward, backward = paired_bootstrap(a, b, references), paired_bootstrap(b, a, references)
    assert (forward.a, forward.b, forward.p_value) == (backward.b, backward.a, backward.p_value)


def test_a_system_does_not_differ_from_its_copy():
    a, _, references = two_systems(50, 0)
    assert paired_bootstrap(a, list(a), references).p_value == 1


def test_chinese_is_scored_by_character():
    a, b, references = ["猫打开了门。"], ["猫打开了窗户。"], [["猫打开了门。"]]
    comparison = paired_bootstrap(a, b, references, samples=5)
    assert comparison == paired_bootstrap(a, b, references, samples=5, tokenize="char")
    assert bleu_interval(a, references, samples=5) == Interval(1, 1, 1)


def test_numpy_integers_serve_as_settings():
    a, _, references = two_systems(20, 0)
    ours = bleu_interval(a, references, samples=np.int32(50), seed=np.int64(7))
    assert ours == bleu_interval(a, references, samples=50, seed=7)


def test_empty_output_has_an_interval_of_zero():
    assert bleu_interval(["", ""], [["a"], ["b"]]) == Interval(0, 0, 0)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: bleu_interval(["a"], [["a"]], samples=0), "0 resamples"),
        (lambda: bleu_interval(["a"], [["a"]], seed=-1), "seed"),
        (lambda: bleu_interval(["a", "b"], [["a", "b"]]), "by file"),
        (lambda: bleu_interval([], []), "nothing to score"),
        (lambda: paired_bootstrap(["a"], ["a", "b"], [["a"]]), "2 hypotheses and references for 1"),
        (lambda: paired_bootstrap(["a"], ["a"], ["a"]), "Pass a list"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
