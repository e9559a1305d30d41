"""A pretrained encoder, from a folder or by its name on Hugging Face. Only safetensors are read, and no code is run."""

import importlib.util
import json
from pathlib import Path

import jax
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
import safetensors

from jgalign.encoders.encoder import Encoder
from jgalign.encoders.transformer import Affine, Layer
from jgalign.io.errors import InputError

CONFIG, TOKENIZER, WEIGHTS = FILES = "config.json", "tokenizer.json", "model.safetensors"
# Only a model that was tuned to embed whole sentences has this file.
SENTENCE_MODEL = "modules.json"
ROBERTAS = "roberta", "xlm-roberta", "camembert"
PARTS = (
    *(f"attention.self.{name}" for name in ("query", "key", "value")),
    *("attention.output.dense", "attention.output.LayerNorm"),
    *("intermediate.dense", "output.dense", "output.LayerNorm"),
)


def read_encoder(name: str | Path, layer: int | None = None) -> Encoder:
    """A model of the BERT or RoBERTa family, up to a `layer`.

    By default that lies two thirds of the way up, or half-way in a model of sentences, whose upper layers blur words.
    """
    if not all(map(importlib.util.find_spec, ("huggingface_hub", "tokenizers"))):
        raise InputError(name, "needs the extra for encoders: pip install 'jgalign[encoders]'")
    folder = Path(name) if Path(name).is_dir() else _downloaded(str(name))
    if lacking := [file for file in FILES if not (folder / file).is_file()]:
        raise InputError(name, f"has no {lacking[0]}; save the model and its tokenizer with save_pretrained")
    try:
        return _read(name, folder, layer)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The tokenizers library has no class of error.
        raise InputError(name, f"is not a readable model ({error!r:.200})") from None


def _downloaded(name: str) -> Path:
    import huggingface_hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            return Path(huggingface_hub.snapshot_download(name, allow_patterns=[*FILES, SENTENCE_MODEL]))
    except Exception as error:  # Its HTTP client has errors of its own.
        cause = f"is no folder, and no model that could be had from Hugging Face ({type(error).__name__})"
        raise InputError(name, cause) from None


def _read(name: str | Path, folder: Path, layer: int | None) -> Encoder:
    import tokenizers

    config = json.loads((folder / CONFIG).read_bytes())
    kind = config["model_type"], config.get("hidden_act"), config.get("position_embedding_type", "absolute")
    if kind[0] not in ("bert", *ROBERTAS) or kind[1:] != ("gelu", "absolute"):
        raise InputError(
            name, f"is a {kind[0]} model; only plain BERT and RoBERTa models load, such as LaBSE and XLM-R"
        )
    depth = config["num_hidden_layers"]
    layer = (depth // 2 if (folder / SENTENCE_MODEL).exists() else 2 * depth // 3) if layer is None else layer
    if not 0 <= layer <= depth:
        raise InputError(name, f"has {depth} layers, so no layer {layer}")

    tokenizer = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    first, last = tokenizer.encode("").ids

    def split(words: list[str]) -> list[list[int]]:
        # The space tells a byte-level tokenizer that a word begins. A word of invisible marks still needs a piece.
        return [
            each.ids or [last] for each in tokenizer.encode_batch([f" {w}" for w in words], add_special_tokens=False)
        ]

    file = safetensors.safe_open(folder / WEIGHTS, "numpy")
    # A model with a head has a prefix, and older ones have other names for a normalisation's weights.
    keys = {
        key.removeprefix("bert.").removeprefix("roberta.").replace(".gamma", ".weight").replace(".beta", ".bias"): key
        for key in file.keys()  # noqa: SIM118
    }

    def tensor(key: str) -> np.ndarray:
        return np.asarray(file.get_tensor(keys[key]), np.float32)

    def affine(key: str) -> Affine:
        return Affine(*jax.device_put([tensor(f"{key}.weight"), tensor(f"{key}.bias")]))

    table = file.get_slice(keys["embeddings.word_embeddings.weight"])
    skipped = config["pad_token_id"] + 1 if kind[0] in ROBERTAS else 0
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
    )
