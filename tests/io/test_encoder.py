"""Tiny models with random weights, against a plain transformer in float64."""

import json
import sys

import numpy as np
import pytest
import safetensors.numpy
import tokenizers
from scipy.special import erf, softmax

from jgalign.io.encoder import PARTS, read_encoder
from jgalign.io.errors import InputError
from tests.planted import normal

PIECES = ["[UNK]", "[CLS]", "[SEP]", *"abcdefgh", *(f"##{letter}" for letter in "abcdefgh")]
WIDTH, WINDOW = 8, 12


def saved(folder, kind="bert", max_positions=WINDOW, seed=0, **changes):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(dict(zip(PIECES, range(99), strict=False))))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.enable_truncation(2)
    tokenizer.save(str(folder / "tokenizer.json"))
    sizes = {"word": len(PIECES), "position": max_positions + 2 * (kind != "bert"), "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (size, WIDTH) for name, size in sizes.items()}
    for name in ("embeddings.LayerNorm", *(f"encoder.layer.{n}.{part}" for n in range(3) for part in PARTS)):
        shapes |= {f"{name}.weight": (WIDTH,) * (2 - ("Norm" in name)), f"{name}.bias": (WIDTH,)}
    weights = {name: normal(n, *shape) / 2 for n, (name, shape) in enumerate(shapes.items(), seed)}
    prefix = "bert." if kind == "bert" else "roberta."
    safetensors.numpy.save_file({prefix + name: part for name, part in weights.items()}, folder / "model.safetensors")
    config = {"model_type": kind, "hidden_act": "gelu", "num_hidden_layers": 3, "num_attention_heads": 2}
    (folder / "config.json").write_text(json.dumps(config | {"layer_norm_eps": 1e-5, "pad_token_id": 1} | changes))
    return {name: part.astype(float) for name, part in weights.items()}


def sharded(folder):
    """Split a saved model into a shard for each layer. The first also holds the embeddings."""
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    shards = {name: f"part-{name.split('.')[3] if '.layer.' in name else 0}.safetensors" for name in weights}
    for shard in set(shards.values()):
        safetensors.numpy.save_file({name: weights[name] for name in shards if shards[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))


def plain(weights, text, skipped=0):
    def dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    ids = [1, *map(PIECES.index, text.split()), 2]
    word, place, kind = (weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type"))
    x = norm(word[ids] + place[skipped:][: len(ids)] + kind[0], "embeddings")
    for at in ("encoder.layer.0", "encoder.layer.1"):
        q, k, v = (np.hsplit(dense(x, f"{at}.attention.self.{name}"), 2) for name in ("query", "key", "value"))
        heard = np.hstack([softmax(q[head] @ k[head].T / 2, axis=1) @ v[head] for head in (0, 1)])
        x = norm(x + dense(heard, f"{at}.attention.output.dense"), f"{at}.attention.output")
        wide = dense(x, f"{at}.intermediate.dense")
        x = norm(x + dense(wide * (1 + erf(wide / 2**0.5)) / 2, f"{at}.output.dense"), f"{at}.output")
    return x[1:-1]


@pytest.mark.parametrize(("kind", "skipped"), [("bert", 0), ("xlm-roberta", 2)])
def test_sentences_that_share_a_row_get_the_states_that_they_get_alone(tmp_path, kind, skipped):
    weights = saved(tmp_path, kind)
    found = read_encoder(tmp_path)([["abc", "d"], ["h"], ["?", "\u3000"]])
    assert [each.words.tolist() for each in found] == [[0, 0, 0, 1], [0], [0, 1]]
    for each, text in zip(found, ("a ##b ##c d", "h", "[UNK] [SEP]"), strict=True):
        np.testing.assert_allclose(each.states, plain(weights, text, skipped), atol=1e-4)


def test_text_past_the_window_is_read_whole(tmp_path):
    weights, words = saved(tmp_path), list("abcdefgh" * 2 + "hgfe")
    windows = [plain(weights, " ".join(words[first : first + 10])) for first in (0, 5, 10)]
    expected = np.r_[windows[0][:7], windows[1][2:7], windows[2][2:]]
    np.testing.assert_allclose(read_encoder(tmp_path)([words])[0].states, expected, atol=1e-4)


def test_a_model_with_thousands_of_positions_reads_long_text_in_short_windows(tmp_path):
    weights, words = saved(tmp_path, max_positions=8192), list("abcdefgh" * 150)
    states = read_encoder(tmp_path)([words])[0].states
    np.testing.assert_allclose(states[:60], plain(weights, " ".join(words[:126]))[:60], atol=1e-4)
    np.testing.assert_allclose(states[-60:], plain(weights, " ".join(words[-126:]))[-60:], atol=1e-4)


def test_shards_are_read_as_one_model_and_a_missing_one_is_named(tmp_path):
    weights = saved(tmp_path)
    sharded(tmp_path)
    np.testing.assert_allclose(read_encoder(tmp_path)([["a", "b"]])[0].states, plain(weights, "a b"), atol=1e-4)
    (tmp_path / "part-1.safetensors").unlink()
    with pytest.raises(InputError, match=r"has no part-1\.safetensors; .* lists that shard"):
        read_encoder(tmp_path)
    (tmp_path / "model.safetensors.index.json").unlink()
    with pytest.raises(InputError, match="pickled weights are never read"):
        read_encoder(tmp_path)


def test_a_config_may_leave_out_what_has_a_default(tmp_path):
    saved(tmp_path, "roberta")
    (tmp_path / "config.json").write_text('{"model_type": "roberta", "num_hidden_layers": 3, "num_attention_heads": 2}')
    encoder = read_encoder(tmp_path)
    assert (encoder.epsilon, len(encoder.positions)) == (1e-12, WINDOW)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("is_decoder", True),
        ("hidden_act", "relu"),
        ("position_embedding_type", "rotary"),
        ("num_attention_heads", 3),
        ("layer_norm_eps", "small"),
    ],
)
def test_a_config_that_cannot_be_run_is_refused_by_its_field(tmp_path, key, value):
    saved(tmp_path, **{key: value}, hidden_size=WIDTH)
    with pytest.raises(InputError, match=f"has {key} "):
        read_encoder(tmp_path)


def test_what_is_missing_or_unknown_is_named(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"has no config\.json"):
        read_encoder(tmp_path)
    with pytest.raises(InputError, match="is no folder, and no model"):
        read_encoder(tmp_path / "absent")
    saved(tmp_path, "t5")
    with pytest.raises(InputError, match="is a t5 model"):
        read_encoder(tmp_path)
    saved(tmp_path)
    with pytest.raises(InputError, match="has 3 layers, so no layer 4"):
        read_encoder(tmp_path, 4)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="is not a readable model"):
        read_encoder(tmp_path)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(InputError, match=r"jgalign\[encoders\]"):
        read_encoder(tmp_path)
