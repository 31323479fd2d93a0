"""The ported models against PyTorch transformers."""

import json
import os
import pickle
import shutil
import zipfile

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from helpers import TEXTS, TINY_BERT, TINY_T5, assert_close, hub_model

from benchmarks.common.random_models import write_codebert, write_codet5
from codedsi_jax import InputError
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.models.bert.checkpoint import load_bert
from codedsi_jax.models.layers import Dropout, matmul
from codedsi_jax.models.state import jit_method
from codedsi_jax.models.t5.checkpoint import load_t5

INPUTS = ["def area(r): return 3.14 * r * r", "sort a list", "for item in items: print(item, größe)\n" * 14]


def padded(folder, vocabulary):
    tokens = Tokenizer.load(folder, vocabulary).encode(INPUTS, 150)
    return tokens.padded(np.arange(len(INPUTS)), tokens.lengths.max())


def check_t5(folder, reference):
    model = load_t5(folder)
    token, mask = padded(folder, model.config.vocabulary)
    previous = np.random.default_rng(0).integers(3, 300, (len(token), 20))
    with torch.no_grad():
        expected = reference.eval()(torch.tensor(token), torch.tensor(mask), torch.tensor(previous)).logits
    assert_close(
        jit_method(model, type(model).__call__)(token, mask, previous, np.ones_like(previous)), expected
    )


def check_bert(folder, reference):
    model = load_bert(folder)
    token, mask = padded(folder, model.config.vocabulary)
    filled = np.where(mask, token, reference.config.pad_token_id)
    with torch.no_grad():
        expected = reference.eval()(torch.tensor(filled), torch.tensor(mask)).last_hidden_state.numpy()
    assert_close(jit_method(model, type(model).__call__)(token, mask)[mask > 0], expected[mask > 0])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_real_t5(name):
    folder = hub_model(name)
    check_t5(folder, transformers.T5ForConditionalGeneration.from_pretrained(folder))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base"])
def test_real_bert(name):
    folder = hub_model(name)
    check_bert(folder, transformers.AutoModel.from_pretrained(folder))


@pytest.mark.parametrize(
    "name", ["google-t5/t5-small", "sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base"]
)
def test_real_tokenizer(name):
    folder = hub_model(name)
    expected = transformers.AutoTokenizer.from_pretrained(folder)(
        INPUTS, truncation=True, max_length=40
    ).input_ids
    tokenizer = Tokenizer.load(folder, 10**6)
    tokens = tokenizer.encode(INPUTS, 40 - tokenizer.special_count)
    assert [tokens[n].tolist() for n in range(3)] == expected
    assert tokens.truncated == 1


@pytest.mark.parametrize("zipped", [True, False])
def test_codet5_and_codebert_layouts(tmp_path, zipped):
    check_t5(tmp_path / "t5", write_codet5(tmp_path / "t5", TEXTS, zipped=zipped, **TINY_T5))
    assert load_t5(tmp_path / "t5").config.end_token == 2
    check_bert(tmp_path / "bert", write_codebert(tmp_path / "bert", TEXTS, zipped=zipped, **TINY_BERT))


def test_distilbert_in_bfloat16_shards(tmp_path, codebert):
    config = transformers.DistilBertConfig(vocab_size=384, dim=32, n_layers=2, n_heads=4, hidden_dim=48)
    model = transformers.DistilBertForMaskedLM(config).bfloat16()
    model.save_pretrained(tmp_path, max_shard_size="30KB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    Tokenizer.load(codebert, 384).save(tmp_path)
    check_bert(tmp_path, model.distilbert.float())


def test_mpnet(tmp_path, codebert):
    model = transformers.MPNetModel(transformers.MPNetConfig(**TINY_BERT))
    model.save_pretrained(tmp_path)
    Tokenizer.load(codebert, 384).save(tmp_path)
    check_bert(tmp_path, model)


def changed(codet5, tmp_path, change, **config):
    folder = shutil.copytree(codet5, tmp_path / "changed")
    weights = {name: each.clone() for name, each in torch.load(folder / "pytorch_model.bin").items()}
    change(weights)
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | config))
    return folder


def test_untied_head_without_a_shared_table(codet5, tmp_path):
    head = torch.randn(384, 32)

    def untie(weights):
        del weights["shared.weight"]
        weights["lm_head.weight"] = head

    folder = changed(codet5, tmp_path, untie, tie_word_embeddings=False, scale_decoder_outputs=False)
    reference = transformers.T5ForConditionalGeneration.from_pretrained(codet5, scale_decoder_outputs=False)
    reference.lm_head.weight = torch.nn.Parameter(head)
    check_t5(folder, reference)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda weights: weights.pop("encoder.final_layer_norm.weight"),
            "lacks the weight encoder.final_layer_norm",
        ),
        (lambda weights: weights.update(adapter=torch.ones(2)), "unexpected weights, such as adapter"),
        (lambda weights: weights.update({"decoder.final_layer_norm.weight": torch.ones(2)}), r"shape \(2,\)"),
    ],
)
def test_weights_must_match(codet5, tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        load_t5(changed(codet5, tmp_path, change))


def test_a_pickle_runs_no_code(codet5, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    folder = shutil.copytree(codet5, tmp_path / "model")
    with zipfile.ZipFile(folder / "pytorch_model.bin", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"weight": MakesFolder()}))
    with pytest.raises(InputError, match="mkdir"):
        load_t5(folder)
    assert not (tmp_path / "made").exists()


def test_other_architectures_are_refused(codet5, codebert):
    with pytest.raises(InputError, match="'roberta', and a T5 is needed"):
        load_t5(codebert)
    with pytest.raises(InputError, match="model_type is 't5'"):
        load_bert(codet5)


def test_packed_texts_do_not_see_each_other(codet5, codebert):
    token, segment = np.arange(5, 17)[None], np.array([[1] * 4 + [2] * 6 + [0] * 2])
    for model in (load_t5(codet5).encoder, load_bert(codebert)):
        run = jit_method(model, type(model).__call__)
        assert_close(run(token, segment)[:, 4:10], run(token[:, 4:10], np.ones((1, 6), int)))


def test_special_tokens_in_text_stay_text(codet5):
    (row,) = Tokenizer.load(codet5, 384).pieces(["a </s> <pad> \ud800"])
    assert min(row) > 4


def test_unknown_tokens_are_reported(caplog):
    tokenizer = Tokenizer.load(hub_model("google-t5/t5-small"), 32128)
    assert tokenizer.report_unknown(tokenizer.encode(["if (x) {\n\ty();\n}"], 32)) > 0.1
    assert caplog.records[-1].levelname == "WARNING"


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 2e-2)])
@pytest.mark.parametrize("shape", [(1, 1, 16), (1, 5, 16), (3, 5, 16)])
def test_matmul_gradients(dtype, tolerance, shape):
    x, kernel = (np.random.default_rng(0).normal(size=size).astype(np.float32) for size in (shape, (16, 8)))
    ours = jax.jit(jax.grad(lambda x, k: jnp.sum(matmul(x, k, dtype) ** 2), (0, 1)))(x, kernel)
    plain = jax.jit(jax.grad(lambda x, k: jnp.sum((x @ k) ** 2), (0, 1)))(x, kernel)
    for actual, expected in zip(ours, plain, strict=True):
        assert_close(actual, expected, tolerance)


def test_dropout_masks_are_independent_and_unbiased():
    drop, ones = Dropout(0.25, jax.random.key(0)), jnp.ones((300, 300))
    first, second, other = drop(ones), drop(ones), Dropout(0.25, jax.random.key(1))(ones)
    assert float(first.mean()) == pytest.approx(1, abs=0.01)
    for mask in (second, other, jnp.roll(first, 1, 0), jnp.roll(first, 1, 1)):
        assert float(((first == 0) & (mask == 0)).mean()) == pytest.approx(0.25**2, abs=0.005)
