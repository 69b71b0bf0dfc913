"""A pretrained sentence encoder, a BERT of 6 layers and 23 million weights, run from C."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from support.exported import lower
from support.harness import build, run

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, LENGTH = 6, 12, 12

# The Sentence Transformers quickstart gives these cosine similarities, from PyTorch.
SENTENCES = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
SIMILARITIES = [[1, 0.6660, 0.1046], [0.6660, 1, 0.1411], [0.1046, 0.1411, 1]]


def tokenize(sentence, vocabulary):
    """Enough of WordPiece for sentences whose words are all in the vocabulary."""
    words = ["[CLS]", *re.findall(r"\w+|\S", sentence.lower()), "[SEP]"]
    return [vocabulary.index(word) for word in words] + [0] * (LENGTH - len(words))


def encode(weights, tokens):
    def dense(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def normalize(name, x):
        x = (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-12)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    def embed(kind, index):
        return weights[f"embeddings.{kind}_embeddings.weight"][index]

    is_word = tokens != 0
    x = embed("word", tokens) + embed("position", slice(LENGTH)) + embed("token_type", 0)
    x = normalize("embeddings", x)
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        q, k, v = (
            dense(f"{layer}.attention.self.{part}", x).reshape(*tokens.shape, HEADS, -1)
            for part in ("query", "key", "value")
        )
        context = jax.nn.dot_product_attention(q, k, v, mask=is_word[:, None, None])
        attended = dense(f"{layer}.attention.output.dense", context.reshape(x.shape))
        x = normalize(f"{layer}.attention.output", x + attended)
        hidden = jax.nn.gelu(dense(f"{layer}.intermediate.dense", x), approximate=False)
        x = normalize(f"{layer}.output", x + dense(f"{layer}.output.dense", hidden))
    pooled = (x * is_word[..., None]).sum(1)
    return pooled / jnp.linalg.norm(pooled, axis=1, keepdims=True)


def test_the_network_gives_its_published_similarities(tmp_path):
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    weights = {name: array for name, array in weights.items() if array.dtype == np.float32}
    vocabulary = Path(hf_hub_download(MODEL, "vocab.txt")).read_text("utf-8").split("\n")
    tokens = np.int32([tokenize(sentence, vocabulary) for sentence in SENTENCES])

    program, arguments, result = (tmp_path / name for name in ("program", "arguments", "result"))
    program.write_text(lower(encode, weights, tokens))
    with arguments.open("wb") as file:
        for array in jax.tree.leaves((weights, tokens)):
            array.tofile(file)
    run(build("runtime/model.c", tmp_path), program, arguments, result)
    arguments.unlink()

    embeddings = np.fromfile(result, np.float32).reshape(len(SENTENCES), -1)
    np.testing.assert_allclose(embeddings @ embeddings.T, SIMILARITIES, atol=1e-4)
    np.testing.assert_allclose(embeddings, jax.jit(encode)(weights, tokens), atol=1e-5)
