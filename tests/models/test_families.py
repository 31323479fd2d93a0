"""An encoder family from outside the package, written in plain Flax NNX."""

import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx
from helpers import DOCUMENTS, assert_close, flags, ids, losses, settings_of, use_devices

from codedsi_jax import InputError, Setting, build_index, open_index, register_encoder
from codedsi_jax.encoding.embedder import load_embedder
from codedsi_jax.encoding.export import export_embedder
from codedsi_jax.encoding.settings import EncoderSettings
from codedsi_jax.models.families import family_of
from codedsi_jax.parallel import chips
from codedsi_jax.settings import extensions

CODE = [each.code for each in DOCUMENTS]
QUERY = DOCUMENTS[0].docstring


class Bag(nnx.Module):
    """It has a kernel of three axes, state that is not trained, and names that built-in models use too."""

    max_length = 64

    def __init__(self, architecture, dtype="float32"):
        rngs = nnx.Rngs(0)
        self.width = architecture["width"]
        self.vocabulary = architecture["vocabulary"]
        self.gain = architecture["gain"]
        self.remat = "its own"
        self.embed = nnx.Embed(self.vocabulary, self.width, rngs=rngs)
        self.mix = nnx.LinearGeneral(self.width, (2, self.width), dtype=dtype, rngs=rngs)
        self.shift = nnx.BatchStat(jnp.full(self.width, 0.01))

    def __call__(self, token_BxL, segment_BxL, drop):
        assert self.remat == "its own"
        x_BxLxD = self.mix(drop(self.embed(token_BxL))).sum(2)
        return self.gain * (x_BxLxD + self.shift[...])


class BagFamily:
    def load(self, folder, architecture, dtype):
        graph, state = nnx.split(Bag(architecture, dtype))
        arrays = safetensors.numpy.load_file(folder / "model.safetensors")
        return nnx.merge(graph, jax.tree.map_with_path(lambda path, _: arrays[str(path)], state))

    def save(self, backbone, folder):
        arrays = {str(path): array for path, array in jax.tree.leaves_with_path(nnx.state(backbone))}
        safetensors.numpy.save_file(arrays, folder / "model.safetensors")


def register(family, name="bag-of-tokens"):
    register_encoder(name, family, settings={"gain": Setting(float, None, "What each vector is scaled by.")})


@pytest.fixture
def bag(codebert, tmp_path):
    register(BagFamily())
    folder = tmp_path / "bag"
    folder.mkdir()
    architecture = {"model_type": "bag-of-tokens", "width": 16, "vocabulary": 384, "gain": 1.0}
    (folder / "config.json").write_text(json.dumps(architecture))
    load_embedder(str(codebert)).tokenizer.save(folder)
    family_of("bag-of-tokens").save(Bag(architecture), folder)
    return folder


@pytest.mark.slow
def test_a_text_is_the_mean_of_its_tokens(bag):
    embedder = load_embedder(str(bag), similarity="dot")
    tokens = embedder.tokenize(CODE[:3], "code")
    model = Bag(embedder.architecture)
    expected = [model(tokens[n][None].astype(int), None, lambda x: x)[0].mean(0) for n in range(3)]
    assert_close(embedder.embed(CODE[:3], "code"), expected)
    with pytest.raises(InputError, match=r"code length is 65 tokens.* to 64"):
        load_embedder(str(bag), settings=EncoderSettings(code_length=65))
    with pytest.raises(InputError, match="no pooler"):
        load_embedder(str(bag), settings=EncoderSettings(pooling="pooler"))


@pytest.mark.parametrize("method", ["dense", None])
def test_an_index_reopens_with_the_family_and_names_it_when_absent(bag, cli, tmp_path, method):
    folder = tmp_path / "index"
    hits = build_index(DOCUMENTS, folder, method=method, overrides={"model": bag}).search(CODE[5])
    assert ids(hits)[0] == DOCUMENTS[5].id
    shutil.rmtree(bag)
    assert open_index(folder).search(CODE[5]) == hits
    extensions._registered.clear()
    cli("search", QUERY, "--index", folder).refused("'bag-of-tokens'", extensions.HOW_TO_LOAD)


@pytest.mark.slow
@pytest.mark.parametrize("is_accelerated", [False, True])
def test_it_trains_and_the_result_indexes(bag, cli, corpus, tmp_path, monkeypatch, is_accelerated):
    settings = {
        "model": bag,
        "data.train": corpus,
        "train.steps": 30,
        "train.batch_size": 16,
        "train.learning_rate": 0.02,
        "train.dropout": 0.1,
        "train.validations": 1,
        "train.log_every": 10,
        "train.dtype": "float32",
    }
    if is_accelerated:
        monkeypatch.setattr(chips, "chip_of", lambda devices=None: chips.TPU)
        settings |= {"train.dtype": "bfloat16", "mesh.fsdp": 2}
    with use_devices(2 if is_accelerated else 1):
        report = cli("train", "--config", "dense", "--workdir", tmp_path / "run", *flags(settings)).json()
    first, _, last = losses(tmp_path / "run")
    assert last < first
    before = load_embedder(str(bag)).encoder.backbone
    after = load_embedder(report["model"]).encoder.backbone
    assert not np.array_equal(after.mix.kernel[...], before.mix.kernel[...])
    assert np.array_equal(after.shift[...], before.shift[...])
    index = build_index(DOCUMENTS, tmp_path / "index", method="dense", overrides={"model": report["model"]})
    assert index.has_seen(QUERY)


def test_its_settings_overrule_the_architecture_and_are_exported(bag, tmp_path):
    plain_NxD = load_embedder(str(bag), similarity="dot").embed(CODE, "code")
    settings = settings_of(EncoderSettings, "dense", {"bag_of_tokens.gain": 3.0})
    export_embedder(load_embedder(str(bag), settings=settings, similarity="dot"), tmp_path / "exported")
    reopened = load_embedder(str(tmp_path / "exported"))
    assert_close(reopened.embed(CODE, "code"), 3 * plain_NxD)
    assert reopened.architecture["width"] == 16
    overrides = {"model": bag, "bag_of_tokens.gain": 3, "encoder.similarity": "dot"}
    index = build_index(DOCUMENTS, tmp_path / "index", method="dense", overrides=overrides)
    assert_close(index.search(CODE[0], 1)[0].score, 9 * (plain_NxD @ plain_NxD[0]).max())


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"max_length": None}, "'bag-of-tokens' must have a whole number as its max_length"),
        ({"noise": nnx.Dropout(0.1, rngs=nnx.Rngs(0))}, "'bag-of-tokens' must hold no random state"),
        ({"options": {"a": 1}}, "'bag-of-tokens' must have attributes that are arrays, modules or hashable"),
        (None, "'bag-of-tokens' must be an nnx.Module"),
    ],
)
def test_an_unfit_backbone_is_refused(bag, attributes, cause):
    class Unfit(BagFamily):
        def load(self, folder, architecture, dtype):
            if attributes is None:
                return None
            backbone = super().load(folder, architecture, dtype)
            for name, value in attributes.items():
                setattr(backbone, name, value)
            return backbone

    register(Unfit())
    with pytest.raises(InputError, match=cause):
        load_embedder(str(bag))


def test_missing_weights_are_bad_input(bag):
    (bag / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"cannot be read.*model\.safetensors"):
        load_embedder(str(bag))


@pytest.mark.parametrize("model_type", ["gpt2", None, ["bert"]])
def test_an_unknown_type_is_refused_with_those_that_are_known(bag, model_type):
    (bag / "config.json").write_text(json.dumps({"model_type": model_type}))
    with pytest.raises(InputError) as refusal:
        load_embedder(str(bag))
    assert f"model_type is {model_type!r}; supported here: bert, distilbert, " in str(refusal.value)
    assert "static-embedding, bag-of-tokens; an extension can bring another" in str(refusal.value)
