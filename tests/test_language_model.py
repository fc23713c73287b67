"""The language model against Transformers: tiny checkpoints, and under `slow` published ones."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from transformer_scratch import InputError
from transformer_scratch.language_model import (
    LanguageModel,
    LanguageModelConfig,
    generate,
    load_language_model,
)

GPT2 = dict(model_type="gpt2", n_embd=16, n_head=2, n_layer=2, n_positions=32)
LLAMA = dict(model_type="llama", hidden_size=24, intermediate_size=20, num_hidden_layers=2)
LLAMA |= dict(num_attention_heads=6, num_key_value_heads=2, rope_theta=50.0, rms_norm_eps=0.01)
VARIANTS = {
    "gpt2": GPT2,
    "gpt2 untied": GPT2 | dict(n_inner=20, layer_norm_epsilon=0.1, tie_word_embeddings=False),
    "llama": LLAMA | dict(tie_word_embeddings=True),
    "llama untied": LLAMA | dict(num_key_value_heads=6, attention_bias=True),
}


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkpoints")
    for name, settings in VARIANTS.items():
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(
            **settings, vocab_size=50, bos_token_id=1, eos_token_id=2
        )
        model = transformers.AutoModelForCausalLM.from_config(config)
        for parameter in model.parameters():
            parameter.data += 0.3 * torch.randn_like(parameter)
        model.save_pretrained(root / name, max_shard_size="8KB" if "untied" in name else "1GB")
    return root


@torch.no_grad()
def assert_same_as_transformers(folder, prompt, length, tolerance):
    ours = load_language_model(folder)
    oracle = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    options = dict(max_new_tokens=length, do_sample=False, eos_token_id=None)
    whole = oracle.generate(torch.tensor([prompt]), **options)
    assert generate(ours, prompt, length, temperature=0) == whole[0, len(prompt) :].tolist()
    assert_close(ours(whole), oracle(whole).logits, atol=tolerance, rtol=0)
    return ours, oracle


@pytest.mark.parametrize("name", VARIANTS)
def test_logits_and_cached_greedy_text_equal_transformers(checkpoints, name):
    ours, oracle = assert_same_as_transformers(checkpoints / name, [5, 0, 9, 3, 40], 12, 1e-4)
    batch = torch.arange(48).view(3, 16)
    assert_close(ours(batch), oracle(batch).logits, atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.downloads
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_published_weights_equal_transformers(name):
    from huggingface_hub import snapshot_download

    files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    folder = snapshot_download(name, allow_patterns=files)
    encode = transformers.AutoTokenizer.from_pretrained(folder).encode
    text = "The cat has opened the door. Die Katze hat die Tür geöffnet. "
    ours, oracle = assert_same_as_transformers(folder, encode(f"{text}Nobody knew why"), 40, 1e-3)

    # On unnatural text GPT-2's logits can pass 300, and float32 alone moves them by more than 1e-3:
    # Transformers' two attentions differ by that much. Its probabilities are not so sensitive.
    ids = torch.tensor([encode(text * 4), encode(text * 4)[::-1]])
    with torch.no_grad():
        assert_close(
            ours(ids).log_softmax(-1), oracle(ids).logits.log_softmax(-1), atol=1e-3, rtol=0
        )
        assert_close(ours.double()(ids), oracle.double()(ids).logits, atol=1e-3, rtol=0)


def test_older_checkpoints_load_the_same_and_leave_the_random_state(checkpoints, tmp_path):
    folder, ids = shutil.copytree(checkpoints / "llama", tmp_path / "old"), torch.arange(9)[None]
    about = json.loads((folder / "config.json").read_bytes())
    about |= {"rope_theta": about.pop("rope_parameters")["rope_theta"], "rope_scaling": None}
    (folder / "config.json").write_text(json.dumps(about))
    weights = load_file(checkpoints / "llama" / "model.safetensors")
    weights["model.layers.0.self_attn.rotary_emb.inv_freq"] = torch.ones(2)
    save_file(weights, folder / "model.safetensors")
    state = torch.get_rng_state()
    assert_close(load_language_model(folder)(ids), load_language_model(checkpoints / "llama")(ids))
    assert torch.equal(state, torch.get_rng_state())


def test_a_tied_table_is_found_under_either_name_and_in_a_bin(checkpoints, tmp_path):
    shutil.copy(checkpoints / "gpt2" / "config.json", tmp_path)
    weights = load_file(checkpoints / "gpt2" / "model.safetensors")
    weights["lm_head.weight"] = weights.pop("transformer.wte.weight")
    weights["transformer.h.0.attn.bias"] = torch.ones(32, 32, dtype=torch.uint8).tril()
    torch.save(weights, tmp_path / "pytorch_model.bin")
    ours, expected = (load_language_model(f).state_dict() for f in (tmp_path, checkpoints / "gpt2"))
    assert_close(ours, expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (dict(model_type="t5"), "'t5', not gpt2 or llama"),
        (dict(hidden_act="gelu"), "hidden_act='gelu'"),
        (dict(rope_parameters={"rope_type": "llama3"}), "rope_type='llama3'"),
        (dict(num_hidden_layers=3), "no layers.2."),
        (dict(num_hidden_layers=1), "more layers or parts"),
        (dict(rms_norm_eps=-1), "rms_norm_eps=-1"),
        (dict(rope_parameters={"rope_theta": None}), "rope_theta=None"),
        (dict(tie_word_embeddings=False), "no output.weight"),
        (dict(intermediate_size=21), "gate.weight of shape"),
        (dict(model_type="gpt2"), "n_embd=None"),
    ],
)
def test_what_is_not_built_is_refused(checkpoints, tmp_path, change, cause):
    path = shutil.copytree(checkpoints / "llama", tmp_path / "model") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(InputError, match=f"Cannot load.*{cause}"):
        load_language_model(path.parent)


def test_missing_and_cut_files_are_refused(checkpoints, tmp_path):
    with pytest.raises(InputError, match="config.json"):
        load_language_model(tmp_path)
    shutil.copy(checkpoints / "gpt2" / "config.json", tmp_path)
    with pytest.raises(InputError, match="no model.safetensors"):
        load_language_model(tmp_path)
    whole = (checkpoints / "gpt2" / "model.safetensors").read_bytes()
    (tmp_path / "model.safetensors").write_bytes(whole[:-9])
    with pytest.raises(InputError, match="Cannot load"):
        load_language_model(tmp_path)


def test_writing_ends_at_the_stop_token_the_limit_or_the_context(capsys):
    torch.manual_seed(0)
    model = LanguageModel(LanguageModelConfig(30, 8, 2, 8, 1, context=10))

    def write(prompt=(1, 4, 5), **options):
        seeded = torch.Generator().manual_seed(1)
        return generate(model, prompt, temperature=50, generator=seeded, **options)

    whole = write()
    assert len(whole) == 8  # the last is predicted from a full context
    assert "context is full at 10 tokens: wrote 8 of 50" in capsys.readouterr().err
    assert write(limit=8) == whole and not capsys.readouterr().err
    assert write(np.array([1, 4, 5], np.uint16), limit=np.int64(8), top_k=np.int64(30)) == whole
    assert write(limit=3) == whole[:3] and write(limit=0) == []
    assert write(stop=whole[4]) == whole[: whole.index(whole[4])]
    assert write(top_k=1) == write(top_p=1e-6) == generate(model, [1, 4, 5], temperature=0)
    for prompt, cause in [
        ([], "one or more"),
        ([1] * 11, "context of 10"),
        ([30], "below 30"),
        ("The cat", "Cut text with a tokenizer"),
        ([1.5], "ids below"),
    ]:
        with pytest.raises(InputError, match=cause):
            write(prompt)
