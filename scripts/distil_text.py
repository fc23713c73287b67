"""A student's training text: English that GPT-2 writes, and a teacher's German for it."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import sentencex
import torch
from distil_speed import draw, likeliest, write_all
from tokenizers import Tokenizer
from torch import Tensor

from transformer_scratch.data import pad
from transformer_scratch.decoding import forbid
from transformer_scratch.language_model import LanguageModel
from transformer_scratch.masks import BOS, EOS
from transformer_scratch.transformer import Memory
from transformer_scratch.translator import Translator

END_OF_TEXT = 50_256  # GPT-2's token between two documents
OFFENSIVE = re.compile(
    r"(?i)fuck|shit|bitch|asshole|porn|whore|slut|nigg|fagg|masturbat|blowjob|orgasm|"
    r"\b(cunt|cock|dick|puss(y|ie)|tit|boob|anal|cum|horny|fag|dyke|trann(y|ie)|retard(ed)?|kike|"
    r"spic|chink|rap(e|ed|ing|ist)|incest|sexy|nude)s?\b"
)
NO_PROSE = r"[|\[\]{}<>\\^~_=*@#•\ufffd]|www\.|https?:|\.\."
SENTENCE_END = r"""[.!?]["”]?\s*$"""


def write_openings(model: LanguageModel, tokenizer: Tokenizer, count: int, seed: int) -> list[str]:
    """The openings of `count` documents: 40 tokens, and on to the end of that sentence."""
    pieces = tokenizer.decode_batch([[n] for n in range(END_OF_TEXT + 1)], False)
    allowed = torch.tensor([-math.inf if re.search(NO_PROSE, p) else 0.0 for p in pieces])
    stops = torch.tensor([bool(re.search(SENTENCE_END + "|\n", p)) for p in pieces])

    def step(model: Any, rows: Tensor, tokens: Tensor) -> Tensor:
        return draw(model(tokens)[:, 0], allowed, temperature=0.9, least=0.002)

    torch.manual_seed(seed)
    first = torch.full((count,), END_OF_TEXT)
    written = write_all(model, first, 88, step, lambda t, tokens: stops[tokens] & (t >= 40))
    return tokenizer.decode_batch(written)


def with_new_words(lines: Iterable[str], enough: int) -> list[str]:
    """The lines that have a word which those kept so far have fewer than `enough` times."""
    kept, seen = [], Counter[str]()
    for line in lines:
        words = re.findall("[a-z]+", line.lower())
        if len(words) <= 35 and any(seen[word] < enough for word in words):
            kept.append(line)
            seen.update(words)
    return kept


def sentences_of(opening: str) -> list[str]:
    """Its whole sentences. A short one keeps the next beside it, as in a typed line."""
    found: list[str] = []
    for paragraph in opening.split("\n"):
        found.append("")
        for sentence in sentencex.segment("en", paragraph):
            if len(found[-1].split()) < 8:
                found[-1] += " " + sentence
            else:
                found.append(sentence)
    return [" ".join(text.split()) for text in found if re.search(SENTENCE_END, text)]


def repeats(text: str) -> int:
    """How often its commonest run of three words occurs."""
    words = re.findall(r"\w+", text.lower())
    return max(Counter(zip(words, words[1:], words[2:])).values(), default=1)


def fault_of_english(text: str) -> str | None:
    """Why this is no text to learn from, if it is not."""
    words = text.split()
    if not 3 <= len(words) <= 60 or len(text) > 400:
        return "too short or too long"
    if OFFENSIVE.search(text):
        return "offensive"
    plain = sum(word[0].islower() for word in words)
    if re.search(NO_PROSE, text) or plain < len(words) / 3:
        return "list, code or heading"
    if re.search(r"[a-z]{3}\. [a-z]|\w - \w", text) or len(re.findall('["“”]', text)) % 2:
        return "broken sentence"
    return "loop" if repeats(text) > 2 else None


def numbers(text: str) -> list[str]:
    """Its numbers, without the separators in which languages differ."""
    return sorted(re.findall(r"\d+", re.sub(r"(?<=\d)([.,:]| (?=\d{3}\b))(?=\d)", "", text)))


def fault_of_german(english: str, german: str | None) -> str | None:
    """What the teacher did wrong, as far as one can tell without knowing German."""
    if german is None or repeats(german) > repeats(english):
        return "loop"
    if "\ufffd" in german:
        return "lost letter"
    if numbers(german) != numbers(english):
        return "changed number"
    if not 0.85 <= (len(german) + 10) / (len(english) + 10) <= 1.6:
        return "odd length"
    ours, theirs = ({word for word in text.split() if word.islower()} for text in (english, german))
    return "left in English" if len(ours & theirs) > max(1, len(ours) / 3) else None


@torch.no_grad()
def translate_all(teacher: Translator, sources: list[list[int]]) -> list[str | None]:
    """Greedy search for hundreds of sentences of like length. None, where it does not end."""
    source = pad([[*ids, EOS] for ids in sources])
    memory = Memory(*map(torch.cat, zip(*map(teacher.model.encode, source.split(32)))))

    def step(model: Any, rows: Tensor, tokens: Tensor) -> Tensor:
        states = model.decode(tokens, Memory(memory.states, memory.mask[rows]))[:, 0]
        return torch.cat([likeliest(forbid(model.output(x), False)) for x in states.split(128)])

    first, limit = torch.full((len(source),), BOS), 2 * source.size(1)
    written = write_all(teacher.model, first, limit, step, lambda t, tokens: tokens == EOS)
    return [teacher.target_tokenizer.decode(ids[:-1]) if EOS in ids else None for ids in written]
