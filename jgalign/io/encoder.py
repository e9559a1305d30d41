"""A pretrained encoder, from a folder or by its name on Hugging Face. Only safetensors are read, and no code is run."""

import functools
import importlib.util
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
import safetensors

from jgalign.encoders.encoder import Encoder
from jgalign.encoders.transformer import Affine, Layer
from jgalign.io.errors import InputError
from jgalign.io.model_files import ModelFiles, model_files
from jgalign.settings import Progress, silent

CONFIG, TOKENIZER, WEIGHTS, SHARDS = (
    "config.json",
    "tokenizer.json",
    "model.safetensors",
    "model.safetensors.index.json",
)
# Only a model that was tuned to embed whole sentences has this file.
SENTENCE_MODEL = "modules.json"
ROBERTAS = "roberta", "xlm-roberta", "camembert"
# The only values that `encoders.transformer` computes. They are also transformers' defaults, as are the next.
SUPPORTED = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
DEFAULTS = {"num_hidden_layers": 12, "num_attention_heads": 12, "layer_norm_eps": 1e-12, "pad_token_id": 1}
PARTS = (
    *(f"attention.self.{name}" for name in ("query", "key", "value")),
    *("attention.output.dense", "attention.output.LayerNorm"),
    *("intermediate.dense", "output.dense", "output.LayerNorm"),
)


def read_encoder(
    name: str | Path,
    layer: int | None = None,
    *,
    revision: str | None = None,
    progress: Progress | None = None,
    announce: Callable[[str], None] = silent,
) -> Encoder:
    """A model of the BERT or RoBERTa family. Its config is checked before its weights are downloaded.

    Args:
        name: A folder, or a model on Hugging Face.
        layer: The last layer that runs. By default it lies two thirds of the way up, or half-way in a
            sentence-embedding model, whose upper layers blur words.
        revision: A commit on Hugging Face; by default the newest.
        progress: Gets the megabytes of each download, in place of huggingface-hub's own bars.
        announce: Gets one sentence before anything is downloaded.
    """
    if not all(map(importlib.util.find_spec, ("huggingface_hub", "tokenizers"))):
        raise InputError(name, "needs the extra for encoders: pip install 'jgalign[encoders]'")
    files = model_files(name, [CONFIG, SENTENCE_MODEL], revision, progress, announce)
    try:
        config = _config(name, files)
        depth = config["num_hidden_layers"]
        if layer is None:
            layer = depth // 2 if (files.folder / SENTENCE_MODEL).exists() else 2 * depth // 3
        if not 0 <= layer <= depth:
            raise InputError(name, f"has {depth} layers, so no layer {layer}")
        return _encoder(name, files, config, layer)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The tokenizers library has no class of error.
        raise InputError(name, f"is not a readable model ({error!r:.200})") from None


def _required(name: str | Path, files: ModelFiles, file: str, advice: str) -> Path:
    if not (path := files.fetch(file)):
        raise InputError(name, f"has no {file}; {advice}")
    return path


def _config(name: str | Path, files: ModelFiles) -> dict[str, Any]:
    """The model's config with transformers' defaults, if jgalign can run such a model."""
    given = json.loads(_required(name, files, CONFIG, "give the folder that save_pretrained wrote").read_bytes())
    config: dict[str, Any] = SUPPORTED | DEFAULTS
    config |= {key: value for key, value in given.items() if value is not None}
    advice = "only plain BERT and RoBERTa encoders load, such as LaBSE and XLM-R"
    if (kind := config.get("model_type")) not in ("bert", *ROBERTAS):
        raise InputError(name, f"is a {kind} model; {advice}" if kind else f"has no model_type in {CONFIG}; {advice}")
    for key, supported in SUPPORTED.items():
        if config[key] != supported:
            raise InputError(name, f"has {key} {json.dumps(config[key])} in {CONFIG}; {advice}")
    heads, epsilon = config["num_attention_heads"], config["layer_norm_eps"]
    if not (isinstance(heads, int) and heads > 0 and config.get("hidden_size", 0) % heads == 0):
        raise InputError(name, f"has num_attention_heads {heads!r} in {CONFIG}, which must divide hidden_size")
    if not (isinstance(epsilon, int | float) and epsilon >= 0):
        raise InputError(name, f"has layer_norm_eps {epsilon!r} in {CONFIG}, which must be a number from 0")
    return config


def _tensors(name: str | Path, files: ModelFiles) -> Callable[[str], Any]:
    """A function from a tensor's name to its unread slice. A shard is fetched only when a tensor in it is wanted."""

    @functools.cache
    def opened(file: str) -> Any:
        if Path(file).name != file:
            raise InputError(name, f"its {SHARDS} names {file!r}, which is outside the model's folder")
        return safetensors.safe_open(_required(name, files, file, f"{SHARDS} lists that shard"), "numpy")

    if files.fetch(WEIGHTS):
        shards = dict.fromkeys(opened(WEIGHTS).keys(), WEIGHTS)
    elif index := files.fetch(SHARDS):
        shards = json.loads(index.read_bytes())["weight_map"]
    else:
        advice = "pickled weights are never read, so load the model in transformers and call save_pretrained"
        raise InputError(name, f"has no {WEIGHTS}; {advice}")
    # A model with a head has a prefix, and older models have other names for a normalisation's weights.
    keys = {
        key.removeprefix("bert.").removeprefix("roberta.").replace(".gamma", ".weight").replace(".beta", ".bias"): key
        for key in shards
    }
    return lambda key: opened(shards[keys[key]]).get_slice(keys[key])


def _encoder(name: str | Path, files: ModelFiles, config: dict[str, Any], layer: int) -> Encoder:
    import tokenizers

    advice = "load its fast tokenizer in transformers and call save_pretrained"
    tokenizer = tokenizers.Tokenizer.from_file(str(_required(name, files, TOKENIZER, advice)))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    first, last = tokenizer.encode("").ids

    def split(words: list[str]) -> list[list[int]]:
        # The space tells a byte-level tokenizer that a word begins. A word of invisible marks still needs a piece.
        return [
            each.ids or [last] for each in tokenizer.encode_batch([f" {w}" for w in words], add_special_tokens=False)
        ]

    unread = _tensors(name, files)

    def tensor(key: str) -> np.ndarray:
        return np.asarray(unread(key)[:], np.float32)

    def affine(key: str) -> Affine:
        return Affine(*jax.device_put([tensor(f"{key}.weight"), tensor(f"{key}.bias")]))

    table = unread("embeddings.word_embeddings.weight")
    skipped = config["pad_token_id"] + 1 if config["model_type"] in ROBERTAS else 0
    positions = tensor("embeddings.position_embeddings.weight")[skipped:]
    return Encoder(
        split,
        (first, last),
        lambda ids: np.concatenate([table[piece : piece + 1] for piece in ids], dtype=np.float32),
        positions + tensor("embeddings.token_type_embeddings.weight")[0],
        affine("embeddings.LayerNorm"),
        tuple(Layer(*(affine(f"encoder.layer.{index}.{part}") for part in PARTS)) for index in range(layer)),
        config["num_attention_heads"],
        config["layer_norm_eps"],
        files.revision,
    )
