"""Imported models against Transformers: tiny random checkpoints, and published ones if slow."""

import hashlib
import json
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from test_cli import PAIRS, as_json, ok, run
from torch.testing import assert_close

from transformer_scratch import InputError, decoding, train_translator
from transformer_scratch.corpora import data_folder
from transformer_scratch.data import pad
from transformer_scratch.masks import BOS, EOS
from transformer_scratch.practice.oracles import random_checkpoint
from transformer_scratch.translator import Translator, exports
from transformer_scratch.translator import families as _hub
from transformer_scratch.translator import search as _search
from transformer_scratch.translator._reusable_cache import _ReusingStepper
from transformer_scratch.translator.exports import export_model
from transformer_scratch.translator.families import FAMILIES, Checkpoint
from transformer_scratch.translator.imports import import_model

pytestmark = pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")
STORED = Path(__file__).parent / "fixtures" / "imported"
SOURCES = ["The cat has opened the door.", "Where is the station? Where is Zoë, 1 2 3 4 5 6 7?"]
TARGETS = ["Die Katze hat die Tür geöffnet.", "Wo ist der Bahnhof? Wo ist die Katze, 1 2 3 4 5?"]
FLAN = dict(feed_forward_proj="gated-gelu", tie_word_embeddings=False, num_heads=3)
VARIANTS = {
    "t5": {},
    "t5 like flan": FLAN | {"num_decoder_layers": 1},
    "t5 with few buckets": dict(
        relative_attention_num_buckets=8, relative_attention_max_distance=9, layer_norm_epsilon=0.1
    ),
    "marian": {},
    "marian unscaled": dict(scale_embedding=False, activation_function="relu"),
    "marian unshared": dict(share_encoder_decoder_embeddings=False, activation_function="gelu"),
}


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkpoints")
    return {family: random_checkpoint(family, root / family) for family in FAMILIES}


@pytest.fixture
def here(originals, tmp_path, monkeypatch):
    """A working folder with a checkpoint of each family, which a test may spoil."""
    monkeypatch.chdir(tmp_path)
    for family, folder in originals.items():
        shutil.copytree(folder, family)
    return tmp_path


def assert_same_logits(name, translator, tolerance=1e-4):
    """From text to logits on both sides, so that the tokenizers are compared too."""
    checkpoint = Checkpoint(name)
    config = checkpoint.json("config.json")
    plan = FAMILIES[config["model_type"]](checkpoint, config)
    oracle = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoint.folder)
    cut = transformers.AutoTokenizer.from_pretrained(checkpoint.folder)
    texts = [translator.source_tokenizer.prefix + text for text in SOURCES]
    batch = cut(texts, text_target=TARGETS, padding=True, return_tensors="pt")
    source = pad([[*ids, EOS] for ids in translator.source_tokenizer.encode_all(SOURCES)])
    target = pad([[BOS, *ids, EOS] for ids in translator.target_tokenizer.encode_all(TARGETS)])
    assert torch.equal(torch.tensor(plan.source.rows)[source], batch.input_ids)
    assert torch.equal(torch.tensor(plan.target.rows)[target[:, 1:]], batch.labels)
    with torch.no_grad():
        expected = oracle(**batch).logits[..., plan.target.rows]
        assert_close(translator.model(source, target[:, :-1]), expected, atol=tolerance, rtol=0)
    assert [translator.target_tokenizer.decode(ids) for ids in target.tolist()] == TARGETS


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_equal_those_of_transformers(variant, tmp_path):
    folder = random_checkpoint(variant.split()[0], tmp_path / "theirs", **VARIANTS[variant])
    import_model(folder, tmp_path / "ours")
    assert_same_logits(folder, Translator.load(tmp_path / "ours"))


def test_a_t5_with_an_output_layer_of_its_own(here):
    weights = load_file("t5/model.safetensors")
    save_file(
        weights | {"lm_head.weight": weights["shared.weight"].flip(0)}, "t5/model.safetensors"
    )
    edit(here / "t5/config.json", tie_word_embeddings=False, scale_decoder_outputs=False)
    assert_same_logits("t5", translator := import_model("t5", "out"))
    assert translator.model.source_embedding.weight is translator.model.target_embedding.weight


def test_a_marian_with_two_vocabularies_and_tags(here):
    folder = random_checkpoint("marian", here / "two", **VARIANTS["marian unshared"])
    tokens = list(json.loads((folder / "vocab.json").read_text()))
    sides = {
        "vocab.json": [{"ü": ">>deu<<", "ö": ">>nld<<"}.get(token, token) for token in tokens],
        "target_vocab.json": [*tokens[:2], *reversed(tokens[2:-1]), tokens[-1]],
    }
    for name, side in sides.items():
        (folder / name).write_text(json.dumps({token: i for i, token in enumerate(side)}))
    edit(folder / "tokenizer_config.json", separate_vocabs=True)
    assert_same_logits(folder, translator := import_model(folder, "out", tgt="nld"))
    assert (
        translator.source_tokenizer.pieces(translator.source_tokenizer.encode("a"))[0] == ">>nld<<"
    )


@pytest.mark.parametrize("form", ["bin", "shards", "tokenizer.json"])
def test_other_forms_of_the_same_checkpoint(here, form):
    expected = import_model("t5", "first").log_prob(SOURCES[1], TARGETS[1])
    model = transformers.T5ForConditionalGeneration.from_pretrained("t5")
    if form == "bin":
        torch.save(model.state_dict(), "t5/pytorch_model.bin")
    elif form == "shards":
        model.save_pretrained("t5", max_shard_size="20KB")
    Path("t5", "spiece.model" if form == "tokenizer.json" else "model.safetensors").unlink()
    assert import_model("t5", "second").log_prob(SOURCES[1], TARGETS[1]) == expected


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("beam", [1, 4])  # with 4, there are enough queries to attend in place
def test_every_cache_gives_the_plain_search(here, family, beam):
    translator = import_model(family, "out")
    model, sources = translator.model, translator.source_tokenizer.encode_all("abcdefg")
    assert _search._best_stepper(model) is _ReusingStepper
    assert decoding._is_exact(model, decoding._Cached, torch.device("cpu"))
    batch = pad([[*ids, EOS] for ids in sources])
    assert translator.translate_ids(sources, beam) == decoding.beam_search(
        model, batch, beam, cache=False
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_an_imported_folder_is_an_ordinary_one(here, family, few_resamples, monkeypatch):
    (here / family / "README.md").write_text("---\nlicense: mit\n---\nlicense: none of this")
    state = torch.get_rng_state()
    result = ok(f"import {family} --src en --tgt de --out model")
    assert result.out == "model\n" and "en to de. Licence: mit." in result.err
    assert torch.equal(state, torch.get_rng_state())
    shutil.rmtree(family)
    for package in "transformers", "huggingface_hub":
        monkeypatch.setitem(sys.modules, package, None)

    lines = ok("translate --model model --beam 1", b"the cat\n\nthe door\n").out.split("\n")
    assert len(lines) == 4 and lines[1] == ""
    maps = Translator.load("model").attention("the cat", beam=1)
    assert_close(torch.tensor(maps["decoder"]).sum(-1).mean(), torch.tensor(1.0))

    pairs = [(" ".join(s.split()[:2]), " ".join(t.split()[:2])) for s, t in PAIRS[:40]]
    settings = dict(steps=2, beam=1, evaluations=1, held_out=2, progress=False, device="cpu")
    tuned = train_translator(pairs, init="model", out="tuned", **settings)
    before = dict(Translator.load("model").model.named_parameters())
    assert not any(weight.equal(before[name]) for name, weight in tuned.model.named_parameters())
    assert as_json("evaluate --model tuned --beam 1")["perplexity"] > 1
    assert as_json("compare --models model tuned --beam 1")["sentences"] > 0

    for form in "int8", "low-rank":
        export_model("tuned", form, form)
        assert json.loads(Path(form, "config.json").read_text())["origin"]["licence"] == "mit"
    rounded = Translator.load("int8").log_prob(SOURCES[0], TARGETS[0])
    assert rounded == pytest.approx(tuned.log_prob(SOURCES[0], TARGETS[0]), rel=0.02)
    assert Translator.load("low-rank").source_tokenizer.prefix == tuned.source_tokenizer.prefix
    with pytest.raises(InputError, match="an imported model"):
        export_model("model", "ctranslate2", "engine")
    with pytest.raises(InputError, match=f"architecture is {family}"):
        export_model("model", "html", "page")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_stored_import_opens_whole(family):
    """Never regenerate these. The numbers are from Transformers, with padding in two rows."""
    expected = json.loads((STORED / "expected.json").read_text())[family]
    got = Translator.load(STORED / family).log_prob(SOURCES[0], TARGETS[0])
    assert got == pytest.approx(expected, abs=1e-3)


def test_a_pair_or_a_prefix_is_chosen(here):
    assert "French" in import_model("t5", "a", tgt="fr").source_tokenizer.prefix
    edit(here / "t5/config.json", task_specific_params=None)
    ok("import t5 --src de --tgt en --prefix= --out b")
    assert (b := Translator.load("b")).src == "de" and not b.source_tokenizer.prefix_ids


def config(family, **changes):
    return lambda: edit(Path(family, "config.json"), **changes)


def cut_short(file):
    return lambda: Path(file).write_bytes(Path(file).read_bytes()[:50])


def weights_with(name, change):
    weights = load_file(file := "t5/model.safetensors")
    changed = weights | {name: change(weights[name])}
    save_file({name: tensor for name, tensor in changed.items() if tensor is not None}, file)


NORM = "decoder.final_layer_norm.weight"
REFUSALS = [
    ("t5 --tgt it", None, "from en to de, fr, and not to it. Choose among those with --src"),
    ("marian --src de --tgt en", None, "from en to de, and not from de to en"),
    ("t5 --prefix say:", None, "Give --src and --tgt"),
    ("t5/config.json", None, "is a file"),
    ("./no/such/folder", None, "neither a folder nor a model"),
    (".", None, "has no config.json"),
    (STORED / "t5", None, "needs no import"),
    ("t5", config("t5", task_specific_params={}), "name no languages"),
    ("t5", config("t5", model_type="bart"), "architecture is bart, and we can import t5 and"),
    ("t5", config("t5", feed_forward_proj="tanh"), "activation 'tanh'"),
    ("t5", config("t5", d_ff=33), "no encoder.0.feed_forward.expand.weight of shape"),
    ("t5", config("t5", d_model="wide"), "do not fit together"),
    ("t5", config("t5", vocab_size=9), "ids beyond the 9"),
    ("marian", config("marian", decoder_attention_heads=4), "differ in attention_heads"),
    ("marian", Path("marian/target.spm").unlink, "has no target.spm"),
    ("t5", Path("t5/model.safetensors").unlink, "no model.safetensors or pytorch_model.bin"),
    ("t5", cut_short("t5/model.safetensors"), "cut short"),
    ("t5", cut_short("t5/config.json"), "config.json is cut short"),
    ("t5", cut_short("t5/spiece.model"), "spiece.model"),
    ("t5", lambda: weights_with(NORM, lambda _: None), "no decoder_norm.weight"),
    ("t5", lambda: weights_with(NORM, lambda weight: weight / 0), "NaN or infinite"),
]


def assert_refused(arguments, message):
    result = run(f"import {arguments} --out out")
    assert result.code == 2 and message in result.err.splitlines()[-1], result.err
    assert result.err.count("Error: ") == 1 and not Path("out").exists()


@pytest.mark.parametrize("arguments, spoil, message", REFUSALS, ids=[r[2] for r in REFUSALS])
def test_a_refusal_is_one_message_and_leaves_no_folder(here, arguments, spoil, message):
    if spoil:
        spoil()
    assert_refused(arguments, message)


def test_nothing_is_overwritten_or_left_half_written(here, monkeypatch):
    assert "not empty" in run("import t5 --out marian").err
    write = exports.write_atomically

    def fill_the_disk(path, content):
        if path.name == "config.json":
            raise OSError(28, "No space left on device")
        write(path, content)

    monkeypatch.setattr(exports, "write_atomically", fill_the_disk)
    assert_refused("t5", "No space left")


def test_a_pickle_is_never_run(here):
    class Trap:
        def __reduce__(self):
            return open, (str(here / "sprung"), "w")

    Path("t5/model.safetensors").unlink()
    torch.save({"shared.weight": Trap()}, "t5/pytorch_model.bin")
    assert_refused("t5", "Nothing in it was run")
    assert not (here / "sprung").exists()


def test_a_checkpoint_is_no_model_folder_until_it_is_imported(here):
    assert "transformer-scratch import FOLDER" in run("translate --model t5 Hello").err


def test_a_damaged_imported_tokenizer_is_named(here):
    shutil.copytree(STORED / "t5", "copy")
    cut_short("copy/source.imported.json")()
    with pytest.raises(InputError, match="damaged. source.imported.json is missing or cut short"):
        Translator.load("copy")


REVISION = "a" * 40


class Hub(BaseHTTPRequestHandler):
    """As much of the Hub as a download needs, with the checkpoint t5 as the model us/t5."""

    def do_GET(self):
        path, files = self.path.partition("?")[0], sorted(Path("t5").iterdir())
        name, status = path.rpartition("/")[2], 200
        if "/us/t5" not in path:
            status, body = 404, b"{}"
        elif "/tree/" in path:
            listed = [dict(type="file", path=f.name, size=f.stat().st_size, oid="0") for f in files]
            body = json.dumps(listed).encode()
        elif "/resolve/" in path:
            self.server.asked.add(name)
            status, body = (
                403 if name in self.server.refused else 200,
                Path("t5", name).read_bytes(),
            )
        else:
            body = json.dumps({"id": "us/t5", "sha": REVISION}).encode()
        self.send_response(status)
        headers = {"Content-Length": len(body), "ETag": hashlib.sha1(body).hexdigest()}
        headers |= {"X-Error-Code": "RepoNotFound"} if status == 404 else {}
        for header in (headers | {"X-Repo-Commit": REVISION}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(here, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.asked, server.refused = set(), set()
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    settings = {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(here / "cache"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(huggingface_hub.constants, name, value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("TRANSFORMER_SCRATCH_OFFLINE")
    yield server
    server.shutdown()
    server.server_close()


def test_a_download_takes_only_what_it_reads_and_only_once(hub):
    for name in "modeling.py", "pytorch_model.bin":
        Path("t5", name).write_text("raise SystemExit")
    assert_refused("us/t5 --tgt it", "not to it")
    assert hub.asked == {"config.json", "spiece.model", "tokenizer.json", "tokenizer_config.json"}
    assert "not stated" in ok("import us/t5 --out first").err
    assert hub.asked - set(_hub.ABOUT) == {"model.safetensors"}
    assert Translator.load("first").origin == dict(name="us/t5", revision=REVISION, licence=None)
    hub.shutdown()
    hub.server_close()
    ok("import us/t5 --tgt fr --out second")


def test_a_download_falls_back_on_a_bin(hub):
    torch.save(load_file("t5/model.safetensors"), "t5/pytorch_model.bin")
    Path("t5/model.safetensors").unlink()
    ok("import us/t5 --out out")


def test_a_download_that_fails_says_why(hub, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TRANSFORMER_SCRATCH_OFFLINE", "1")
        assert_refused("us/t5", "TRANSFORMER_SCRATCH_OFFLINE forbids it")
        patch.setitem(sys.modules, "huggingface_hub", None)
        assert_refused("us/t5", "pip install 'transformer-scratch[pretrained]'")
        ok("import t5 --out local")
    assert not hub.asked
    assert_refused("us/typo", "neither a folder nor a model")
    hub.refused.add("model.safetensors")
    assert_refused("us/t5", "cannot be downloaded: 403")
    hub.shutdown()
    hub.server_close()
    assert_refused("us/other", "cannot be downloaded")


@pytest.mark.slow
@pytest.mark.downloads
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_published_weights(name, tmp_path):
    translator = import_model(name, tmp_path / "out")
    assert translator.origin["licence"] == "apache-2.0"
    assert_same_logits(name, translator, tolerance=1e-3)

    folder, prefix = Checkpoint(name).folder, translator.source_tokenizer.prefix
    oracle = transformers.T5ForConditionalGeneration.from_pretrained(folder)
    cut = transformers.AutoTokenizer.from_pretrained(folder)
    batch = cut([prefix + text for text in SOURCES], padding=True, return_tensors="pt")
    expected = cut.batch_decode(
        oracle.generate(**batch, max_new_tokens=60), skip_special_tokens=True
    )
    assert translator.translate(SOURCES, beam=1, raw=True) == expected


@pytest.mark.slow
@pytest.mark.downloads
def test_both_of_a_published_tokenizers_files_cut_alike(tmp_path):
    if not (news := data_folder() / "wmt22" / "src.en").exists():
        pytest.skip("The data folder has no wmt22.")
    from sentencepiece import SentencePieceProcessor

    from transformer_scratch.translator.imported_tokenizer import as_sentencepiece

    checkpoint, lines = Checkpoint("google-t5/t5-small"), news.read_text("utf-8").splitlines()
    models = checkpoint.read("spiece.model"), as_sentencepiece(checkpoint.json("tokenizer.json"))
    published, rebuilt = (SentencePieceProcessor(model_proto=m).encode(lines) for m in models)
    assert published == rebuilt
