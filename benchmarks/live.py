"""The live page in headless Chromium: whether it agrees with Python, its speed and its size."""

import gzip
import random
import shutil
import tempfile
import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common import Tables

from transformer_scratch import InputError
from transformer_scratch.corpora import load_corpus
from transformer_scratch.tokenizers import train_tokenizer
from transformer_scratch.transformer import Transformer, TransformerConfig
from transformer_scratch.translator import Translator
from transformer_scratch.translator.live_page import live_page

ODD = [
    *"😺 👩‍👩‍👧 🇩🇪 猫が好き。 हिन्दी مرحبا ΟΔΟΣ İzmir m² ½".split(),
    *"▁ <script> </s> &amp; “so” l'eau 3.5".split(),
    *["e\u0301", "\u00a0", "\t", "  ", "\x1f", "\x00", "\xad", "\u200b", "\ufeff", "\u2028"],
]
TEN_WORDS = [
    "My brother wants to buy a new car next year.",
    "I think that she has left her keys at home.",
    "We will meet our friends at the station tomorrow morning.",
    "The children were playing in the garden when it rained.",
    "Could you please tell me where the nearest hospital is?",
]
EACH = "([name, texts, options]) => Promise.all(texts.map((t) => translator[name](t, options)))"
TYPE = """(text) => new Promise((resolve) => {
    const [box, started] = [document.querySelector("#sentence"), performance.now()];
    const drawn = () => requestAnimationFrame(() => resolve((performance.now() - started) / 1000));
    new MutationObserver((_, observer) => { observer.disconnect(); drawn(); })
        .observe(document.querySelector("#stage"), { childList: true });
    box.value = text;
    box.dispatchEvent(new Event("input"));
})"""


@contextmanager
def opened(html: bytes) -> Iterator[Any]:
    """A page in a browser of its own, opened from disk, once it shows a stage."""
    from playwright.sync_api import sync_playwright

    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if not (program := next(found, None)):
        raise InputError("Chromium must be on the PATH.")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        (file := Path(folder, "index.html")).write_bytes(html)
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.goto(file.as_uri())
        page.wait_for_selector("#stage h2")
        yield page


def with_odd_characters(sentences: list[str]) -> list[str]:
    """Every fourth sentence gets two odd strings, anywhere in it."""
    rng, changed = random.Random(0), list(sentences)
    for index in 2 * list(range(0, len(changed), 4)):
        at = rng.randint(0, len(text := changed[index]))
        changed[index] = text[:at] + rng.choice(ODD) + text[at:]
    return changed


def agreement(name: str, ours: list[Any], theirs: list[Any]) -> dict[str, Any]:
    same = sum(a == b for a, b in zip(ours, theirs, strict=True))
    return {"name": name, "values": [100 * same / len(ours)], "same": same, "of": len(ours)}


def same_pieces(page: Any, translator: Translator, texts: list[str]) -> dict[str, Any]:
    tokenizer = translator.source_tokenizer
    tidy = (unicodedata.normalize("NFC", " ".join(text.split())) for text in texts)
    wanted = [tokenizer.pieces(tokenizer.encode(text)) for text in tidy]
    return agreement(f"Pieces: {tokenizer.kind}", page.evaluate(EACH, ["pieces", texts]), wanted)


def timed(page: Any, translator: Translator, repeats: int) -> list[dict[str, Any]]:
    """Seconds for each ten-word sentence, with the two sides taking turns."""
    python, browser = [], []
    translator.attention(TEN_WORDS[-1], beam=1)  # the page has translated its example, too
    for text in TEN_WORDS * repeats:
        started = time.perf_counter()
        translator.attention(text, beam=1)
        python.append(time.perf_counter() - started)
        browser.append(page.evaluate(TYPE, text))
    return [
        {"name": "PyTorch: `Translator.attention`", "values": python},
        {"name": "The page, from the keystroke to the drawn stage", "values": browser},
    ]


def parity(data: str | Path, sentences: int = 1000) -> Tables:
    """How often the page gives Python's pieces and Python's translation."""
    corpus, bundled = load_corpus(data), Translator.load()
    texts = with_odd_characters([source for source, _ in corpus.test[:sentences]])
    with opened(live_page(bundled)) as page:
        rows = [same_pieces(page, bundled, texts)]
        for name, beam, some in ("Greedy search", 1, texts), ("A beam of 5", 5, texts[::9]):
            ours = page.evaluate(EACH, ["translate", some, {"beam": beam}])
            rows.append(agreement(name, ours, bundled.translate(some, beam, raw=True)))
    for kind in "word", "bpe":  # on an untrained model, which only carries the tokenizer
        tokenizer = train_tokenizer(kind, [source for source, _ in corpus.train], 4000)
        model = Transformer(TransformerConfig(len(tokenizer), len(tokenizer), 8, 1, 8, 1, 1))
        with opened(live_page(other := Translator(model, tokenizer, tokenizer))) as page:
            rows.insert(0, same_pieces(page, other, texts))
    return {
        "parity": {
            "unit": "% the same",
            "about": f"The page against Python's raw output, on {len(texts):,} test sentences of "
            f"{corpus.name}. Every fourth has emoji, other scripts, markup or control characters "
            "put into it. The translations and the SentencePiece pieces are the bundled model's.",
            "rows": rows,
        },
    }


def measure(repeats: int = 5) -> Tables:
    """The speed and the size of the bundled model's page."""
    with opened(html := live_page(bundled := Translator.load())) as page:
        version, speed = page.context.browser.version, timed(page, bundled, repeats)
    return {
        "speed": {
            "unit": "seconds",
            "about": "A ten-word sentence with greedy search and every head's attention, on the "
            f"bundled model, in headless Chromium {version.partition('.')[0]}.",
            "rows": speed,
        },
        "size": {
            "unit": "MB",
            "about": "The bundled model's page.",
            "rows": [
                {"name": "As a file", "values": [len(html) / 1e6]},
                {"name": "Sent with gzip", "values": [len(gzip.compress(html, 6)) / 1e6]},
            ],
        },
    }
