"""Tiny random GPT-2 and Llama checkpoints, against NumPy versions of the published equations."""

import json
import shutil
import sys
import warnings
from fnmatch import fnmatch
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file, save_file

import lucid
from lucid.models import GPT2, KeyValueCache, from_pretrained
from lucid.nn._kernel.rotary import rotate

VOCABULARY, WIDTH, CONTEXT = 23, 16, 12
CLOSE = {"rtol": 1e-3, "atol": 1e-4}
IDS = [[3, 1, 4, 1, 5, 9, 2], [6, 5, 3, 5, 8, 9, 7]]


def attention(q, k, v):
    """Causal attention over (length, heads, features), with the heads merged."""
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], axis=1) for x in (k, v))
    weights = np.tril(np.exp(np.einsum("lhe,she->hls", q, k) / np.sqrt(q.shape[2])))
    mixed = np.einsum("hls,she->lhe", weights / weights.sum(-1, keepdims=True), v)
    return mixed.reshape(len(q), -1)


def gpt2(weight, ids):
    def linear(name, x, width):
        matrix = weight(f"transformer.{name}.weight", x.shape[1], width)
        return x @ matrix + weight(f"transformer.{name}.bias", width)

    def norm(name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        gain, bias = (weight(f"transformer.{name}.{part}", WIDTH) for part in ("weight", "bias"))
        return x * gain + bias

    table = weight("transformer.wte.weight", VOCABULARY, WIDTH)
    x = table[ids] + weight("transformer.wpe.weight", CONTEXT, WIDTH)[: len(ids)]
    for h in ("h.0", "h.1"):
        weight(f"transformer.{h}.attn.bias", 1, 1, CONTEXT, CONTEXT)  # an old file's mask
        qkv = linear(f"{h}.attn.c_attn", norm(f"{h}.ln_1", x), 3 * WIDTH).reshape(-1, 3, 4, 4)
        x = x + linear(f"{h}.attn.c_proj", attention(*qkv.swapaxes(0, 1)), WIDTH)
        y = linear(f"{h}.mlp.c_fc", norm(f"{h}.ln_2", x), 4 * WIDTH)
        y = y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3)))
        x = x + linear(f"{h}.mlp.c_proj", y, WIDTH)
    return norm("ln_f", x) @ table.T


def llama(weight, ids, frequencies=(1, 0.1)):
    def linear(name, x, width):
        return x @ weight(f"{name}.weight", width, x.shape[1]).T

    def norm(name, x):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * weight(f"{name}.weight", WIDTH)

    def rotate(x):
        angles = np.outer(np.arange(len(x)), frequencies)[:, None]
        turned = (x[..., :2] + 1j * x[..., 2:]) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], axis=-1)

    x = weight("model.embed_tokens.weight", VOCABULARY, WIDTH)[ids]
    for h in ("model.layers.0", "model.layers.1"):
        y = norm(f"{h}.input_layernorm", x)
        q, k, v = (
            linear(f"{h}.self_attn.{name}_proj", y, 4 * heads).reshape(-1, heads, 4)
            for name, heads in zip("qkv", (4, 2, 2), strict=True)
        )
        x = x + linear(f"{h}.self_attn.o_proj", attention(rotate(q), rotate(k), v), WIDTH)
        y = norm(f"{h}.post_attention_layernorm", x)
        gate, up = linear(f"{h}.mlp.gate_proj", y, 24), linear(f"{h}.mlp.up_proj", y, 24)
        x = x + linear(f"{h}.mlp.down_proj", gate / (1 + np.exp(-gate)) * up, WIDTH)
    return linear("lm_head", norm("model.norm", x), VOCABULARY)


def scaled_llama(weight, ids):
    """Llama 3 keeps the fast rotation. The slow one makes 1.59 turns in the original context."""
    blend = (100 * 0.1 / (2 * np.pi) - 1) / (4 - 1)
    return llama(weight, ids, frequencies=(1, (1 - blend) * 0.1 / 8 + blend * 0.1))


GPT2_CONFIG = {"model_type": "gpt2", "n_positions": CONTEXT, "n_embd": WIDTH}
GPT2_CONFIG |= {"n_layer": 2, "n_head": 4}
LLAMA_CONFIG = {"model_type": "llama", "max_position_embeddings": CONTEXT, "hidden_size": WIDTH}
LLAMA_CONFIG |= {"intermediate_size": 24, "num_hidden_layers": 2}
LLAMA_CONFIG |= {"num_attention_heads": 4, "num_key_value_heads": 2}
ROPE = {"rope_type": "llama3", "rope_theta": 100, "original_max_position_embeddings": 100}
ROPE |= {"factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
FAMILIES = {
    "gpt2": (gpt2, GPT2_CONFIG),
    "llama": (llama, LLAMA_CONFIG | {"rope_theta": 100}),
    "llama3": (scaled_llama, LLAMA_CONFIG | {"rope_parameters": ROPE}),
}


def write_checkpoint(folder, family, **changes):
    """Save the weights that the reference reads, and return it as a function of token ids."""
    (reference, config), weights, rng = FAMILIES[family], {}, np.random.default_rng(0)

    def weight(name, *shape):
        return weights.setdefault(name, rng.standard_normal(shape, dtype=np.float32) / 2)

    reference(weight, [0])
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config | {"vocab_size": VOCABULARY} | changes))
    return lambda ids: reference(weight, ids)


@pytest.mark.parametrize("family", FAMILIES)
class TestFamily:
    def test_logits(self, family, device, tmp_path):
        reference = write_checkpoint(tmp_path, family)
        model = from_pretrained(tmp_path).to(device)
        logits = model(lucid.tensor(IDS, device=device))
        assert_allclose(logits.numpy(), [reference(ids) for ids in IDS], **CLOSE)
        logits.sum().backward()
        assert all(p.grad.numpy().any() for p in model.parameters())

    def test_the_cache_reads_in_any_pieces(self, family, device, tmp_path):
        reference = write_checkpoint(tmp_path, family)
        model, cache = from_pretrained(str(tmp_path)).to(device), KeyValueCache()
        with lucid.no_grad():
            pieces = lucid.tensor(IDS, device=device).split([2, 1, 3, 1], dim=1)
            logits = lucid.cat([model(piece, cache) for piece in pieces], dim=1)
        assert_allclose(logits.numpy(), [reference(ids) for ids in IDS], **CLOSE)

    @pytest.mark.parametrize("dtype", [lucid.bfloat16, lucid.float16], ids=str)
    def test_in_16_bits(self, family, dtype, tmp_path):
        reference = write_checkpoint(tmp_path, family)
        model, cache = from_pretrained(tmp_path, dtype=dtype), KeyValueCache()
        with lucid.no_grad():
            pieces = lucid.tensor(IDS).split([5, 1, 1], dim=1)
            logits = lucid.cat([model(piece, cache) for piece in pieces], dim=1)
        assert logits.dtype is dtype
        expected = np.array([reference(ids) for ids in IDS])
        error = np.linalg.norm(logits.float().numpy() - expected) / np.linalg.norm(expected)
        assert error < 8 * lucid.finfo(dtype).eps

    def test_generation_takes_the_likeliest_token(self, family, device, tmp_path):
        reference = write_checkpoint(tmp_path, family)
        expected = [list(ids) for ids in IDS]
        for ids in expected * 5:
            ids.append(int(reference(ids)[-1].argmax()))
        model = from_pretrained(tmp_path).to(device)
        assert model.generate(lucid.tensor(IDS, device=device), 5).tolist() == expected


def test_generation_ends_when_every_sequence_has(tmp_path):
    write_checkpoint(tmp_path, "llama")
    first, second = from_pretrained(tmp_path).generate(lucid.tensor(IDS), 5)[:, 7:].tolist()
    ends = [second[0], first[1]]
    assert first[0] not in ends
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
    stopped = from_pretrained(tmp_path).generate(lucid.tensor(IDS), 5)
    assert stopped[:, 7:].tolist() == [first[:2], second[:1] * 2]
    options = {"eos_token_id": ends, "pad_token_id": first[0]}
    (tmp_path / "generation_config.json").write_text(json.dumps(options))
    padded = from_pretrained(tmp_path).generate(lucid.tensor(IDS), 5)
    assert padded[:, 7:].tolist() == [first[:2], [second[0], first[0]]]


@pytest.mark.parametrize("options", [{}, {"top_k": 3}, {"top_p": 0.6}], ids=str)
def test_sampling_follows_the_distribution(options, device, tmp_path):
    chances = np.exp(write_checkpoint(tmp_path, "gpt2")([3])[0] / 0.7)
    chances /= chances.sum()
    likelier = chances > chances[:, None]
    chances *= likelier.sum(1) < options.get("top_k", np.inf)
    chances *= likelier @ chances < options.get("top_p", np.inf)
    lucid.manual_seed(0)
    model, prompts = from_pretrained(tmp_path).to(device), lucid.full((2000, 1), 3, device=device)
    drawn = model.generate(prompts, 1, do_sample=True, temperature=0.7, **options)[:, 1]
    shares = np.bincount(drawn.numpy(), minlength=VOCABULARY) / 2000
    assert_allclose(shares, chances / chances.sum(), atol=0.04)
    assert not shares[chances == 0].any()


@pytest.mark.parametrize(
    "ids, options, message",
    [
        ([1, 2], {}, "must be .batch"),
        ([[1, 2]], {"max_new_tokens": 11}, "context of 12"),
        ([[1, 2]], {"temperature": 0.5}, "do_sample=True"),
        ([[1, 2]], {"do_sample": True, "top_k": 0}, "must be positive"),
    ],
)
def test_bad_generation_arguments(ids, options, message):
    model = GPT2(vocab_size=5, n_positions=CONTEXT, n_embd=4, n_layer=1, n_head=1)
    with pytest.raises(ValueError, match=message):
        model.stream(lucid.tensor(ids), **options)


@pytest.mark.parametrize(
    "family, changes, message",
    [
        ("gpt2", {"model_type": "bert"}, "type 'bert'"),
        ("gpt2", {"activation_function": "relu"}, "activation_function='relu'"),
        ("gpt2", {"n_layer": 10**9}, "n_layer=1000000000"),
        ("gpt2", {"n_embd": "16"}, "n_embd='16'"),
        ("llama", {"hidden_size": 10**9}, "hidden_size=1000000000"),
        ("gpt2", {"n_layer": 3}, "h.2"),
        ("llama", {"rope_scaling": {"type": "yarn"}}, "yarn"),
        ("llama", {"attention_bias": True}, "attention_bias"),
        ("gpt2", {"is_causal": False}, "is_causal=False"),
        ("llama", {"is_causal": False}, "is_causal=False"),
        ("gpt2", {"tie_word_embeddings": False}, "tie_word_embeddings.*no lm_head.weight"),
        ("llama", {"tie_word_embeddings": "false"}, "'false', but it must be true or false"),
        ("gpt2", {"num_attention_heads": 4.5}, "num_attention_heads=4.5"),
        ("llama", {"quantization_config": {"bits": 8}}, "quantization_config"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama3", {"rope_scaling": {"rope_type": "dynamic"}}, "dynamic"),
        ("llama", {"rope_parameters": ROPE | {"partial_rotary_factor": 0.5}}, "partial_rotary"),
        ("llama", {"rope_parameters": {"full_attention": ROPE}}, "all layers"),
        ("llama", {"rope_scaling": {"rope_type": "llama3"}}, "positive factor"),
    ],
)
def test_a_model_that_would_differ_is_refused(family, changes, message, tmp_path):
    write_checkpoint(tmp_path, family, **changes)
    with pytest.raises((ValueError, RuntimeError), match=message):
        from_pretrained(tmp_path)


ORIGINAL = "original_max_position_embeddings"
PLAIN = {"rope_type": "default", "rope_theta": 100}


@pytest.mark.parametrize(
    "family, changes",
    [
        ("gpt2", {"n_head": 2, "num_attention_heads": 4}),
        ("gpt2", {"n_embd": None, "hidden_size": WIDTH, "n_layer": 1, "num_hidden_layers": 2}),
        ("gpt2", {"n_positions": 1024, "max_position_embeddings": CONTEXT, "n_ctx": 1024}),
        ("gpt2", {"architectures": ["GPT2LMHeadModel"], "is_causal": True, "pad_token_id": 3}),
        ("llama", {"rope_theta": 7, "rope_scaling": PLAIN, "rope_parameters": ROPE}),
        ("llama", {"rope_theta": 7, "rope_scaling": None, "rope_parameters": PLAIN}),
        ("llama", {"pad_token_id": VOCABULARY, "attention_dropout": None, "hidden_act": "swish"}),
        ("llama3", {"rope_scaling": ROPE, "rope_parameters": PLAIN}),
        ("llama3", {"rope_parameters": ROPE | {ORIGINAL: 9}, ORIGINAL: 100}),
    ],
)
def test_fields_are_read_as_transformers_reads_them(family, changes, tmp_path):
    reference = write_checkpoint(tmp_path, family, **changes)
    with warnings.catch_warnings(action="error"):
        logits = from_pretrained(tmp_path)(lucid.tensor(IDS))
    assert_allclose(logits.numpy(), [reference(ids) for ids in IDS], **CLOSE)


@pytest.mark.parametrize(
    "family, changes, name",
    [
        ("gpt2", {"logit_scale": 2}, "logit_scale"),
        ("llama", {"sliding_window": 4, "auto_map": {}}, "auto_map, sliding_window"),
        ("llama", {"rope_parameters": PLAIN | {"mrope_section": [1]}}, "mrope_section"),
        ("llama", {"architectures": ["LlamaBidirectionalModel"]}, "LlamaBidirectionalModel"),
    ],
)
def test_an_unknown_field_is_named(family, changes, name, tmp_path):
    write_checkpoint(tmp_path, family, **changes)
    with pytest.warns(UserWarning, match=name) as caught:
        from_pretrained(tmp_path)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("family, table", [("gpt2", "wte"), ("llama", "embed_tokens")])
@pytest.mark.parametrize("scale", [1, 2])
def test_a_stored_head_is_tied_only_if_it_is_the_same(family, table, scale, tmp_path):
    write_checkpoint(tmp_path, family, tie_word_embeddings=True)
    weights = load_file(tmp_path / "model.safetensors")
    (stored,) = (weight for name, weight in weights.items() if table in name)
    save_file(weights | {"lm_head.weight": scale * stored}, tmp_path / "model.safetensors")
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = from_pretrained(tmp_path)
    assert ["tie_word_embeddings" in str(w.message) for w in caught] == [True] * (scale - 1)
    embedding = getattr(model, table).weight
    assert (model.lm_head.weight is embedding) == (scale == 1)
    assert_allclose([embedding.numpy(), model.lm_head.weight.numpy()], [stored, scale * stored])


@pytest.mark.parametrize("pad", [3, 3 - VOCABULARY])
def test_the_padding_token_is_kept_and_gets_no_gradient(pad, tmp_path):
    reference = write_checkpoint(tmp_path, "llama", pad_token_id=pad)
    model = from_pretrained(tmp_path)
    logits = model(lucid.tensor([[3, 1]]))
    assert_allclose(logits.numpy(), [reference([3, 1])], **CLOSE)
    logits.sum().backward()
    assert model.embed_tokens.weight.grad.numpy().any(1).nonzero()[0].tolist() == [1]


def test_loading_leaves_later_modules_their_initial_values(tmp_path):
    write_checkpoint(tmp_path, "gpt2")
    lucid.manual_seed(0)
    expected = lucid.nn.Linear(3, 2).weight.tolist()
    lucid.manual_seed(0)
    from_pretrained(tmp_path)
    assert lucid.nn.Linear(3, 2).weight.tolist() == expected


def test_the_gradients_of_rotary_positions(rng):
    x, cos, sin = (lucid.tensor(rng.normal(size=s)) for s in ((2, 3, 4), (3, 4), (3, 4)))
    lucid.testing.check_gradients(lambda x: rotate(x, cos, sin) ** 2, x, order=2)


def test_broken_folders(tmp_path):
    with pytest.raises(TypeError, match="floating-point dtype"):
        from_pretrained(tmp_path, dtype=lucid.int8)
    with pytest.raises(FileNotFoundError, match="no folder"):
        from_pretrained(str(tmp_path / "absent"))
    write_checkpoint(tmp_path, "gpt2")
    lucid.save({"model": {}, "epoch": 3}, tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match="flat state_dict"):
        from_pretrained(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match=r"model\.safetensors"):
        from_pretrained(tmp_path)
    for text in ("<html>", "[" * 100_000, "[]"):
        (tmp_path / "config.json").write_text(text)
        with pytest.raises(ValueError, match="JSON"):
            from_pretrained(tmp_path)


def shard(folder, index, *files):
    """Split a folder's weights. The content of a shard, not its name, tells its format."""
    weights = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    homes = {name: files[place % len(files)] for place, name in enumerate(weights)}
    for file in files:
        save_file({k: v for k, v in weights.items() if homes[k] == file}, folder / file)
    (folder / index).write_text(json.dumps({"weight_map": homes}))


@pytest.mark.parametrize(
    "files",
    [
        ["model.safetensors"],
        ["model.safetensors.index.json", "weights[0].safetensors", "weights[1].safetensors"],
        ["pytorch_model.bin.index.json", *(f"pytorch_model-0000{i}-of-00002.bin" for i in (1, 2))],
    ],
)
def test_a_name_downloads_only_the_files_needed(files, tmp_path, monkeypatch):
    remote, cache = tmp_path / "remote", tmp_path / "cache"
    remote.mkdir(), cache.mkdir()
    reference = write_checkpoint(remote, "gpt2")
    if len(files) > 1:
        shard(remote, *files)
    (remote / ("training_args.bin" if ".bin" in files[0] else "pytorch_model.bin")).touch()

    def snapshot_download(name, revision, allow_patterns):
        assert (name, revision) == ("owner/tiny", "v1")
        for file in remote.iterdir():
            if any(fnmatch(file.name, pattern) for pattern in allow_patterns):
                shutil.copy(file, cache)
        return str(cache)

    hub = SimpleNamespace(snapshot_download=snapshot_download)
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    model = from_pretrained("owner/tiny", revision="v1")
    assert not model.training and model.lm_head.weight is model.wte.weight
    assert {file.name for file in cache.iterdir()} == {"config.json", *files}
    assert_allclose(model(lucid.tensor(IDS[:1])).numpy(), [reference(IDS[0])], **CLOSE)
