"""The live page in a browser: its numbers against Python's, and each of its controls.

A tiny untrained model serves wherever any model would. The bundled one is loaded once.
"""

import copy
import math
import re
import time
import unicodedata
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, urlencode

import pytest
import torch
from playwright.sync_api import Error, expect

from transformer_scratch import InputError, Translator
from transformer_scratch.attention import MultiHeadAttention
from transformer_scratch.cli import main
from transformer_scratch.compression import factorise
from transformer_scratch.inside import activations, address_direction, logit_lens, transplant
from transformer_scratch.layers import FeedForward, sinusoids
from transformer_scratch.masks import BOS, EOS, PAD
from transformer_scratch.metrics import rouge_l, sentence_bleu
from transformer_scratch.tokenizers import train_tokenizer
from transformer_scratch.transformer import Transformer
from transformer_scratch.translator import live_page as _live_page
from transformer_scratch.translator.architectures import new_model
from transformer_scratch.translator.exports import export_model

FIXTURES = Path(__file__).parent / "fixtures"
CAT = "The cat has opened the door."
MARKUP = "</script><script>document.title = 1</script> <img src=x> <!-- scripts --> &amp;"
PLAIN = [CAT, "Can you help me?", "My sister's well-known friend won't pay 3.50 for two apples."]
ODD = [
    "",
    " \t\n",
    "  Two\u00a0spaces\u2003and\x1fa\x85line\r\nbreak\ufeff ",
    "Cafe\u0301 naïve İstanbul ΟΔΟΣ STRAẞE m² ½ ٣.٥ ǅ",
    "▁ a▁b ▅ \x00 \x7f soft\xadhyphen zero\u200dwidth",
    "👩‍👩‍👧 🇩🇪 猫が好き。 हिन्दी مَرْحَبًا",
    "l'acqua, “it’s” (I'LL) 'x' «y» „z“ $5 a--b _c_ __proto__ constructor",
    "aaaaaaa " + "ab" * 45 + "!" * 45,
    MARKUP,
]
STAGES = """pieces embeddings encoder encoder-network written written-embeddings decoder cross
decoder-network next beam score break lens swap steer""".split()
SHORT = f"9,10,11,{EOS}"  # to force: left alone, an untrained model writes on to the length limit
OTHER = "The cat has opened the apples."
EACH = """([name, texts, options]) =>
    Promise.all(texts.map((text) => translator[name](text, options)))"""
SETTLE = """async () => {
    const waiting = () => document.body.ariaBusy !== "false"
        || [...document.querySelectorAll(".cell small, .beams > .caption")]
            .some((each) => each.textContent.endsWith("…"));
    do await new Promise((resolve) => setTimeout(resolve, 15)); while (waiting());
}"""
UNPAINTED = """document.adoptedStyleSheets = [new CSSStyleSheet()];
    document.adoptedStyleSheets[0].insertRule("body { opacity: 0 }")"""  # laid out, but cheaply
GO = f"""async (hash) => {{
    location.hash = hash;
    await new Promise((resolve) => addEventListener("hashchange", resolve, {{ once: true }}));
    await ({SETTLE})();
}}"""


def small(kind="bpe", architecture="transformer", lowercase=False, **settings):
    """An untrained translator whose every weight matters, with tokenizers learned from our text."""
    texts = [" ".join(text.split()) for text in PLAIN + ODD] * 2
    source, target = (train_tokenizer(kind, texts, n, lowercase=lowercase) for n in (420, 401))
    target = source if settings.get("tied") else target
    sizes = dict(width=24, heads=4, feed_forward=30, encoder_layers=2, decoder_layers=1)
    torch.manual_seed(0)
    model = new_model(architecture, len(source), len(target), sizes | settings).eval()
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return Translator(model, source, target, lowercase=lowercase, tgt="it")


@pytest.fixture(scope="module")
def tiny():
    return small("word", pre_norm=True, decoder_layers=2)


@pytest.fixture(scope="module")
def direction(tiny):
    return address_direction(tiny.model, tiny.source_tokenizer, tiny.target_tokenizer)


@pytest.fixture(scope="module")
def tabs(browser, tiny, direction, tmp_path_factory):
    """The tiny model's page, a spare tab, and their faults. Any request but for a page is one."""
    context, faults = browser.new_context(reduced_motion="reduce"), []
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("request", lambda r: re.match("blob:|file:.*html", r.url) or faults.append(r.url))
    context.add_init_script(UNPAINTED)
    expect.set_options(timeout=30_000)  # on a busy machine, the model may keep a test waiting
    with pytest.MonkeyPatch.context() as patch:  # it knows no German, and would get no slider
        steering = {"direction": direction.tolist(), "most": 0.6}
        patch.setattr(_live_page, "_steering", lambda _: steering)
        file = tmp_path_factory.mktemp("live") / "tiny.html"
        file.write_bytes(_live_page.live_page(tiny))
    (page := context.new_page()).goto(file.as_uri())
    yield page, context.new_page(), faults
    expect.set_options(timeout=None)
    context.close()


@pytest.fixture
def view(tabs):
    """Show the tiny model in the state that an address gives. The page loads only once."""
    page, _, faults = tabs
    faults.clear()
    yield lambda **state: go(page, **{"text": CAT} | state)
    assert not faults


@pytest.fixture
def visit(tabs, tmp_path):
    """Open an address, or a translator's own page, in the second tab."""
    _, page, faults = tabs
    faults.clear()

    def visit(what):
        if isinstance(what, Translator):
            export_model(what, "html", tmp_path / "page")
            what = (tmp_path / "page" / "index.html").as_uri()
        page.goto(what)
        return page

    yield visit
    assert not faults


def go(page, **state):
    page.evaluate(GO, urlencode(state | {"new": time.monotonic_ns()}))  # or nothing may change
    return page


def press(page, selector):
    """Click, and wait until the page has drawn all that follows."""
    page.locator(selector).evaluate(f"(node) => {{ node.click(); return ({SETTLE})(); }}")


def shown(page):
    return page.locator("#translation").text_content()


def greedy(translator, text=CAT):
    return translator.translate(text, 1, raw=True, cache=False)


def greedy_ids(translator, text=CAT, start=()):
    """The greedy output after `start`, by one whole pass for each token."""
    ids, limit = list(start), 2 * len(translator.source_tokenizer.encode(text)) + 12
    while EOS not in ids and len(ids) < limit:
        ids.append(int(logits_after(translator, ids, text).argmax()))
    return ids


def passing(translator, ids, text=CAT):
    """The source, and the decoder's input for the step after `ids`."""
    source = [*translator.source_tokenizer.encode(text), EOS]
    return torch.tensor([source]), torch.tensor([[BOS, *ids]])


def logits_after(translator, ids, text=CAT):
    logits = translator.model(*passing(translator, ids, text))[0, -1].detach()
    return logits.index_fill(0, torch.tensor([PAD, BOS] if ids else [PAD, BOS, EOS]), -math.inf)


def recorded(translator, text=CAT):
    ids = greedy_ids(translator, text)
    return ids, activations(translator.model, *passing(translator, ids[:-1], text))


def assert_same_as_python(page, translator, texts):
    tokenizer = translator.source_tokenizer
    tidy = (unicodedata.normalize("NFC", " ".join(text.split())) for text in PLAIN + ODD)
    wanted = [tokenizer.pieces(tokenizer.encode(text)) for text in tidy]
    assert page.evaluate(EACH, ["pieces", PLAIN + ODD]) == wanted
    for beam, some in (1, texts), (4, PLAIN[1:2]):
        wanted = translator.translate(some, beam, raw=True)
        assert page.evaluate(EACH, ["translate", some, {"beam": beam}]) == wanted


def numbers(cells):
    texts = cells.all_text_contents()
    return [float(re.sub("[<%]", "", text).replace("−", "-")) for text in texts]


def test_the_bundled_model_agrees_with_python_and_shows_each_experiment(visit, tmp_path):
    assert main(["export", "--model", "bundled", "--format", "html", "--out", f"{tmp_path}/b"]) == 0
    assert {file.name for file in (tmp_path / "b").iterdir()} == {"README.md", "index.html"}
    assert (file := tmp_path / "b" / "index.html").stat().st_size < 18e6
    bundled, page = Translator.load(), visit(file.as_uri())
    page.evaluate(SETTLE)
    opening = page.locator("#sentence").input_value()
    assert (whole := shown(page)) == greedy(bundled, opening)
    assert page.evaluate("scrollY") == 0 and page.locator("progress").is_hidden()
    assert "Tatoeba" in page.locator("#knows").text_content()
    assert page.evaluate("translator.pieces('a\\ud800')") == ["▁a", "?"]

    for part in "positions", "scaling":
        assert shown(go(page, stage="break", off=part)) != whole
    chance = 100 * math.exp(bundled.log_prob(opening, whole))
    assert numbers(page.locator(".compare b").first) == pytest.approx([chance], abs=0.2)
    last = f"decoder.{len(bundled.model.decoder) - 1}.cross_attention"
    assert " du den " in whole and " die " in shown(go(page, stage="pieces", swapped=last))
    push = address_direction(bundled.model, bundled.source_tokenizer, bundled.target_tokenizer)
    with bundled.patched({"encoder_norm": (0.3 * push).add}):
        polite = greedy(bundled, opening)
    assert shown(go(page, stage="steer", steer=0.3)) == polite and " Sie " in polite


def test_a_model_in_training_mode_gives_the_same_page_and_stays_in_it():
    translator = small(dropout=0.5)
    page = _live_page.live_page(translator)
    translator.model.train()
    assert _live_page.live_page(translator) == page
    assert all(module.training for module in translator.model.modules())


MODERN = dict(architecture="modern", rms_norm=True, swiglu=True, kv_heads=2, rotary=True)
MODELS = {
    "bpe, tied, one head": lambda: small("bpe", tied=True, heads=1),
    "words, low-rank, rotary": lambda: replace(
        translator := small("word", "modern", rotary=True),
        model=factorise(translator.model, 0.8),
        src="xx",
    ),
    "sentencepiece in lower case, modern": lambda: replace(
        small("sentencepiece", lowercase=True, pre_norm=True, rotary_base=100.0, **MODERN),
        length_penalty=0.6,
        length_offset=5,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_of_ones_own_translates_as_in_python(visit, name):
    translator = MODELS[name]()
    page = visit(translator)
    assert_same_as_python(page, translator, [*PLAIN[:2], "l'acqua “it’s” $5"])
    expect(page.locator("#knows")).not_to_contain_text("Tatoeba")
    assert shown(go(page, text="a")) == greedy(translator, "a")
    assert "Sie" not in page.locator("body").inner_text()
    if "modern" not in name:  # whose parts are the ones that the stages must word differently
        return
    go(page, text="a", forced=SHORT, beam=1)
    open_each = f"""async (boxes) => {{
        const opened = [];
        for (const box of boxes) {{
            box.click();
            await ({SETTLE})();
            opened.push(document.querySelector("h2").textContent.endsWith(box.ariaLabel));
        }}
        return opened;
    }}"""
    assert page.locator(".box").evaluate_all(open_each) == [True] * (len(STAGES) - 1)


def test_what_the_page_cannot_run_is_refused_by_name(tmp_path, monkeypatch):
    class Mine(Transformer):
        pass

    def refusal(translator):
        with pytest.raises(InputError) as error:
            export_model(translator, "html", tmp_path / "page")
        assert not (tmp_path / "page").exists()
        return str(error.value)

    stock = small()
    for folder in "v1/lstm", "imported/t5", "imported/marian":
        assert f"this is {Path(folder).name}." in refusal(FIXTURES / folder)
    assert "Mine is a model of your own" in refusal(replace(stock, model=Mine(stock.model.config)))
    parameters = sum(weight.numel() for weight in stock.model.parameters())
    monkeypatch.setattr(_live_page, "_MOST_BYTES", 2 * parameters)
    assert "as int8 first" in refusal(stock)


def test_a_download_that_broke_off_says_so(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(_live_page, "_CHUNK", 3000)
    html = _live_page.live_page(small())
    (tmp_path / "cut.html").write_bytes(html[: html.rindex(b"<script>receiveWeights")])
    page = visit((tmp_path / "cut.html").as_uri())
    expect(page.locator("#notes")).to_contain_text("did not arrive whole")
    assert 0.9 < page.locator("progress").evaluate("(bar) => bar.position") < 1


def test_the_page_notices_a_layer_that_was_edited_in_python(visit, monkeypatch):
    monkeypatch.setattr(
        FeedForward, "forward", lambda self, x: self.contract(self.expand(x).tanh())
    )
    expect(visit(small()).locator("#notes")).to_contain_text("Was a layer edited?")


def first_numbers(page):
    """The three numbers that are printed beside each vector."""
    texts = " ".join(page.locator(".term code").all_text_contents())
    return [float(number) for number in texts.replace("−", "-").replace("…", "").split()]


def test_pieces_and_embeddings_are_the_models(view, tiny):
    page, (output, seen) = view(stage="pieces"), recorded(tiny)
    ids = [*tiny.source_tokenizer.encode(CAT), EOS]
    expect(page.locator(".tiles.source span")).to_have_text(tiny.source_tokenizer.pieces(ids))
    expect(page.locator(".tiles.source small")).to_have_text(list(map(str, ids)))
    read = view(stage="written", step=2).locator(".tiles small")
    expect(read).to_have_text(list(map(str, [BOS, *output[:3]])))
    for stage, side in ("embeddings", "source"), ("written-embeddings", "target"):
        press(view(stage=stage), ".matrix button >> nth=5")
        total, position = seen[f"{side}_embedding"][0, 5, :3], sinusoids(6, 24)[5, :3]
        wanted = torch.cat([total - position, position, total]).tolist()
        assert first_numbers(page) == pytest.approx(wanted, abs=0.006)
    press(page, "#rows-1")
    row = page.locator(".matrix canvas").first
    alphas = row.evaluate("(c) => [...c.getContext('2d').getImageData(0, 0, 4, 1).data]")[3::4]
    assert alphas[0] == alphas[2] == 0 < alphas[1] == alphas[3]  # sin 0 and cos 0


@pytest.mark.parametrize("stack, last", [("encoder", 1), ("decoder", 2)])
def test_a_feed_forward_network_shows_pythons_numbers(view, tiny, stack, last):
    page, (_, seen) = view(stage=f"{stack}-network", word=2, step=2), recorded(tiny)
    press(page, "#layer-0")
    names = f"residuals.{last}.norm", "feed_forward.expand", "feed_forward.dropout", "feed_forward"
    vectors = [seen[f"{stack}.0.{name}"][0, 2] for name in names]
    wanted = torch.cat([vector[:3] for vector in vectors]).tolist()
    assert first_numbers(page) == pytest.approx(wanted, abs=0.006)
    assert f"keeps the {(vectors[2] > 0).sum()} " in page.locator(".sum").text_content()


@pytest.mark.parametrize("kind", ["encoder", "decoder", "cross"])
def test_a_heads_arithmetic_gives_pythons_weights(view, tiny, kind):
    ids = greedy_ids(tiny)[:6]
    page = view(stage=kind, forced=",".join(map(str, [*ids, EOS])))
    wanted = tiny.attention(CAT, beam=1)[kind][0][1][4]
    for control in ".layer-choice button >> nth=0", ".head >> nth=2", ".queries .word >> nth=4":
        press(page, control)
    rows = page.locator(".working tbody tr:not(.masked)")
    products, scores, weights = (numbers(rows.locator(f"td:nth-child({n})")) for n in (3, 4, 5))
    assert page.locator(".masked").count() == page.locator(".keys .word").count() - len(weights)
    assert len(weights) == (5 if kind == "decoder" else len(wanted))
    wanted = wanted[: len(weights)]
    assert scores == pytest.approx([product / 6**0.5 for product in products], abs=0.008)
    assert torch.tensor(scores).softmax(0).tolist() == pytest.approx(wanted, abs=0.005)
    assert weights == pytest.approx([100 * weight for weight in wanted], abs=0.11)
    expect(page.locator("dt")).to_have_text(["Query", "Key", "Value"])
    press(page, ".detail [role=switch]")  # a head that is off must look off
    expect(page.locator(".head[aria-pressed=true] .off")).to_be_visible()
    assert not page.locator(".links path").count()
    assert "1 head off" in page.locator(f".{kind}-box").text_content()
    press(page, ".head >> nth=0")
    expect(page.locator(".detail")).to_contain_text("Choose one head")


def test_the_translation_goes_on_from_a_chosen_token(view, tiny):
    page, ids, decode = view(stage="next"), greedy_ids(tiny), tiny.target_tokenizer.decode
    press(page, "#step-2")
    logits = logits_after(tiny, ids[:2])
    for temperature in (1, 2.5):
        page.locator("#temperature").fill(str(temperature))
        wanted = 100 * (logits / temperature).softmax(0).topk(8).values
        assert numbers(page.locator(".chances b")) == pytest.approx(wanted.tolist(), abs=0.11)
    press(page, ".chances button >> nth=1")
    assert shown(page) == decode(greedy_ids(tiny, start=[*ids[:2], int(logits.topk(2)[1][1])]))
    assert page.locator(".chips u").count() == 1
    press(page, "#undo-forced")
    assert shown(page) == decode(ids)


def test_a_draw_keeps_the_start_and_follows_the_temperature(view, tiny):
    ids, drawn = greedy_ids(tiny), []
    for temperature in 0.1, 3:
        page = view(stage="next", step=2, temperature=temperature)
        press(page, "#sample")
        page.wait_for_url(re.compile("forced="))
        drawn.append([int(id) for id in parse_qs(page.url)["forced"][0].split(",")])
        assert drawn[-1][:2] == ids[:2]
    cold = [logits_after(tiny, drawn[0][:t]) for t in range(2, len(drawn[0]))]
    assert all(each.max() - each[id] < 2.5 for each, id in zip(cold, drawn[0][2:]))  # or 1 in 10⁸
    assert drawn[1] != ids


def test_the_beam_is_pythons_at_any_width_and_penalty(view, tiny):
    page = view(stage="beam", text="Can you", beam=2)
    for width, penalty in (3, 0), (3, 3):
        page.locator("#beam").fill(str(width))
        page.locator("#penalty").fill(str(penalty))
        trace = replace(tiny, length_penalty=penalty).trace("Can you", width)
        nodes = [node for step in trace["steps"] for node in step]
        expect(page.locator(".node")).to_have_count(1 + len(nodes))
        expect(page.locator(".verdict q")).to_have_text(trace["translation"])
        wanted = [0, *(node["log_prob"] for node in nodes)]
        assert numbers(page.locator(".node small")) == pytest.approx(wanted, abs=0.006)
    press(view(stage="beam", text="Can you", forced=f"5,{EOS}"), "#follow")
    assert shown(page) == tiny.translate("Can you", 4, raw=True)


def test_a_reference_is_scored_as_in_python_and_stays_with_its_sentence(view):
    page = view(stage="score", text="Can you")
    assert page.locator(".scores").is_hidden()
    reference = " ".join((ours := shown(page)).split()[1::2]) + " Tür."
    page.locator("#reference").fill(reference)
    wanted = sentence_bleu(ours, [reference], smoothing=3), rouge_l(ours, [reference]).f
    scores = [score / 100 for score in numbers(page.locator(".score output"))]
    assert scores == pytest.approx(wanted, abs=6e-5) and min(scores) > 0
    for text, kept in ("Can you help", ""), ("Can you", reference):
        page.locator("#sentence").fill(text)
        expect(page.locator("#reference")).to_have_value(kept)
        assert page.locator(".scores").is_visible() == bool(kept)


@torch.no_grad()
def without(translator, part):
    model = copy.deepcopy(translator.model)
    if part == "positions":
        model.source_embedding.positions.zero_()
        model.target_embedding.positions.zero_()
    elif part == "scaling":
        for module in model.modules():
            if isinstance(module, MultiHeadAttention):
                module.query.weight *= 6**0.5
                module.query.bias *= 6**0.5
    elif part == "mask":
        for layer in model.decoder:
            layer.register_forward_pre_hook(lambda _, inputs: (inputs[0], None, *inputs[2:]))
    elif part.endswith("feed_forward"):
        model.get_submodule(part).register_forward_hook(lambda _, __, output: 0 * output)
    else:
        model.decoder[1].cross_attention.output.weight[:, :6] = 0
    return replace(translator, model=model)


PARTS = "positions scaling mask encoder.1.feed_forward decoder.1.cross_attention.0".split()


@pytest.mark.parametrize("part", PARTS)
def test_a_switch_breaks_the_model_as_in_python_and_keeps_the_chosen_tokens(view, tiny, part):
    both = tiny, without(tiny, part)
    ids = [greedy_ids(each, start=[9]) for each in both]
    page, switch = view(stage="break", forced=9, step=3), f"[id='off-{part}']"
    press(page, switch)
    wanted = list(map(tiny.target_tokenizer.decode, ids))
    assert page.locator(".compare q").all_text_contents() == wanted
    assert ("the same words" in page.locator(".compare").text_content()) == (ids[0] == ids[1])
    expect(page.locator(switch)).not_to_be_checked()
    assert "the 1 token that you chose" in page.locator(".both").text_content()
    press(page, ".next-box")  # the logits differ even where the words do not
    whole, broken = (logits_after(each, ids[1][:3]).topk(8).values.tolist() for each in both)
    assert numbers(page.locator(".chances small")) == pytest.approx(broken, abs=0.006) != whole
    press(page, "#undo-off")
    assert shown(page) == wanted[0]


def test_without_the_causal_mask_a_query_sees_later_keys(view):
    page = view(stage="decoder", step=1, forced=SHORT)
    assert page.locator(".masked").count()
    press(page, "#off-mask")
    assert not page.locator(".masked").count()
    assert sum(numbers(page.locator(".working tbody td:nth-child(5)"))[2:]) > 0


def test_the_lens_is_pythons(view, tiny):
    page, (_, seen) = view(stage="lens"), recorded(tiny)
    for layer in range(2):
        chances, ids = logit_lens(tiny.model, seen[f"decoder.{layer}"][0]).max(-1)
        cells = page.locator(f".lens td:nth-child({layer + 1})")
        pieces = tiny.target_tokenizer.pieces(ids.tolist())
        assert cells.locator("span").all_text_contents() == pieces
        assert numbers(cells.locator("small")) == pytest.approx((100 * chances).tolist(), abs=0.06)


def test_a_swap_is_pythons(view, tiny):
    (ours, _), (theirs, donor) = recorded(tiny), recorded(tiny, OTHER)
    step = next(t for t, (a, b) in enumerate(zip(ours, theirs)) if a != b)

    def margin(text=CAT):
        logits = logits_after(tiny, ours[:step], text)
        return float(logits[theirs[step]] - logits[ours[step]])

    page, start, end = view(stage="swap"), margin(), margin(OTHER)
    page.locator("#other").fill(OTHER)
    page.evaluate(SETTLE)
    for cell, name, place, heads in [
        ("decoder.1.cross_attention.2", "decoder.1.cross_attention.heads", step, [2]),
        ("decoder.1.cross_attention", "decoder.1.cross_attention", step, None),
        ("decoder.0.feed_forward", "decoder.0.feed_forward", step, None),
        ("encoder.1:5", "encoder.1", 5, None),
    ]:
        with tiny.patched({name: transplant(donor[name], place, heads)}):
            moved, wanted = (margin() - start) / (end - start), greedy(tiny)
            chances = tiny.model(*passing(tiny, ours[:step]))[0, -1].softmax(0).detach()
        press(page, button := f"[id='swap-{cell}']")
        assert numbers(page.locator(f"{button} small")) == pytest.approx([100 * moved], abs=0.6)
        two = (100 * chances[[ours[step], theirs[step]]]).tolist()
        assert numbers(page.locator(".duel b")) == pytest.approx(two, abs=0.11)
        assert page.locator(".compare q").all_text_contents() == [greedy(tiny), wanted]
        press(page, button)
    page = view(stage="swap", other="The cat has opened the two apples.")  # one token more
    labels = page.locator(".cells span").all_text_contents()
    assert labels[4:] == ["the", "door ← apples", ".", "</s>"]


def test_the_slider_steers_as_in_python_while_it_is_dragged(view, tiny, direction):
    page = view(stage="steer")
    box = page.locator("#steer").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, y := box["y"] + box["height"] / 2)
    page.mouse.down()
    for x, strength in (box["x"], -0.6), (box["x"] + box["width"], 0.6):
        page.mouse.move(x, y)
        with tiny.patched({"encoder_norm": (strength * direction).add}):
            wanted = greedy(tiny)
        assert wanted != greedy(tiny)
        expect(page.locator(".compare q")).to_have_text([greedy(tiny), wanted])
    page.mouse.up()
    press(page, "#undo-steer")
    expect(page.locator("#steer")).to_have_value("0")


USE_EVERY_CONTROL = f"""async () => {{
    const kinds = `#temperature, #steer, .beside input, select, .layer-choice button, .chips > *,
        .matrix > *, .switch, .head, .queries .word, .keys .word, .order, .node, .chances > *,
        .cell`;
    for (const kind of kinds.split(",")) {{
        const node = [...document.querySelectorAll(`#stage ${{kind}}`)].slice(-2)[0];
        if (!node) continue;
        if (node.matches("button")) node.click();
        else {{
            node.value -= node.step || 3;
            node.dispatchEvent(new Event("input"));
        }}
        await ({SETTLE})();
    }}
}}"""
SNAPSHOT = """() => [document.querySelector("main").innerText,
    ...[...document.querySelectorAll("main :is(button, input, select, textarea)")]
        .map((each) => [each.ariaPressed, each.ariaChecked, each.value])]"""


def test_the_address_holds_every_choice_of_every_stage(view, visit):
    state = dict(text="you &", other="me #", reference="help me a+b 100%", beam=2)
    other = visit(view(stage="score", **state).url)  # loaded afresh: it must scroll to the stage
    other.evaluate(SETTLE)
    top = "(node) => node.getBoundingClientRect().top"
    assert other.evaluate("scrollY") > 0 and 0 < other.locator("h2").evaluate(top) < 200
    twins = "written-embeddings", "encoder-network", "encoder", "cross"  # of stages that remain
    for stage in (stage for stage in STAGES if stage not in twins):
        page = view(stage=stage, forced="" if stage == "swap" else SHORT, **state)
        before = page.evaluate(SNAPSHOT)
        page.evaluate(USE_EVERY_CONTROL)
        assert ((after := page.evaluate(SNAPSHOT)) == before) == (stage in ("pieces", "lens"))
        press(page, "#share")
        other.evaluate(GO, page.locator(".shared input").input_value().partition("#")[2] + "&new")
        assert other.evaluate(SNAPSHOT) == after, stage


def test_nonsense_in_the_address_is_ignored(view, tiny):
    lists = dict(off="x", forced="-1,1e9,x", swapped="x,encoder.9:1")
    page = view(stage="constructor", beam=999, step=1.5, steer=9, layer=99, **lists)
    assert shown(page) == greedy(tiny) and "Pieces" in page.locator("h2").text_content()
    assert not page.locator("#notes p, #changes button").count()


def test_output_that_reaches_the_length_limit_is_marked(view):
    assert view(stage="break", forced=",".join(["9"] * 26)).locator(".cut").count() == 3
    assert view(stage="break", forced=SHORT).locator(".cut").count() == 0


def test_any_text_gives_a_sensible_result_and_stays_text(view):
    page = view(stage="pieces")
    box, title = page.locator("#sentence"), page.title()
    box.fill(" ")
    expect(page.locator("#stage")).to_contain_text("Type a sentence")
    expect(page.locator("#translation")).to_be_empty()
    box.fill("😺")
    expect(page.locator(".source .unknown")).to_have_count(1)
    box.fill(MARKUP[:60])
    expect(page.locator(".tiles.source")).to_contain_text("script")
    assert page.title() == title and not page.locator("img").count()
    box.fill("The cat sleeps. " * 320)
    expect(page.locator("#notes")).to_contain_text("Only the first 60 tokens")
    press(page, f"#examples >> text={CAT}")
    assert box.input_value() == CAT and not page.locator("#notes p").count()
    for call, message in ("'a b '.repeat(600)", "limit is 1024"), ("'a', {beam: 0}", "beam must"):
        with pytest.raises(Error, match=message):
            page.evaluate(f"translator.translate({call})")


def test_typing_goes_on_while_the_model_works(view):
    events = view().evaluate("""async () => {
        const events = [], box = document.querySelector("#sentence");
        const long = "The cat sleeps. ".repeat(12);
        const work = translator.translate(long, { beam: 8 }).then(() => events.push("done"));
        for (const letter of "abc") {
            await new Promise((resolve) => setTimeout(resolve));
            box.value += letter;
            box.dispatchEvent(new Event("input"));
            events.push(letter);
        }
        return work.then(() => events);
    }""")
    assert events == ["a", "b", "c", "done"]


def test_the_keyboard_reaches_the_stages_and_keeps_its_place(view):
    page = view(step=0, forced=SHORT)
    page.locator("#examples button").last.focus()
    for _ in range(1 + STAGES.index("next")):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("h2")).to_contain_text("The next token")
    page.locator("#step-0").focus()
    for step in (1, 2):
        page.keyboard.press("ArrowRight")
        expect(page.locator(f"#step-{step}[aria-pressed=true]")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator(".chances button").first).to_be_focused()


def test_every_stage_fits_a_phone(view):
    page = view(stage="pieces", text="you", other="me", off="scaling", forced=9, beam=8)
    page.set_viewport_size({"width": 390, "height": 844})
    measure = """() => [document.querySelector("h2 span").textContent,
        document.documentElement.scrollWidth,
        document.querySelector("h2").getBoundingClientRect().top
            - document.querySelector("#result").getBoundingClientRect().bottom]"""
    for number, stage in enumerate(STAGES[1:], 2):
        page.evaluate("scrollTo(0, 1e4)")
        press(page, "#on")
        heading, width, gap = page.evaluate(measure)
        assert (heading, width) == (str(number), 390) and 0 <= gap < 600, stage
    page.set_viewport_size({"width": 1280, "height": 720})
