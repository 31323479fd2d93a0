import collections
import json
import shutil

import jax
import numpy as np
import pytest
import torch
import transformers
from helpers import DOCUMENTS, TEXTS, TINY_LLAMA, assert_close, hub_model, mesh_of, use_devices

from benchmarks.common.random_models import write_llama
from codedsi_jax import InputError
from codedsi_jax.generation.local import Dialect
from codedsi_jax.generation.settings import QueryWriterSettings
from codedsi_jax.models.llama import sampling as llama_sampling
from codedsi_jax.models.llama.checkpoint import export_llama, llama_config, load_llama
from codedsi_jax.models.llama.sampling import Job, Sampler, draw
from codedsi_jax.models.state import jit_method, named_arrays
from codedsi_jax.pseudo.wording import generate_queries

LLAMA3 = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def whole_pass(model, token_BxL, segment_BxL):
    return model.logits(model(token_BxL, segment_BxL))


def reference_logits(folder, tokens):
    with torch.no_grad():
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        return model(torch.tensor([list(tokens)])).logits[0]


def edit_config(folder, **changes):
    raw = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(raw | changes))


@pytest.mark.parametrize(
    "options",
    [
        {
            "rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, **LLAMA3},
            "tie_word_embeddings": True,
        },
        {"rope_parameters": {"rope_type": "linear", "rope_theta": 1e5, "factor": 4.0}, "head_dim": 16},
        {"model_type": "qwen2", "tie_word_embeddings": True},
    ],
)
def test_packed_logits_match_pytorch_at_late_positions(tmp_path, options):
    write_llama(tmp_path, TEXTS, **TINY_LLAMA | options)
    tokens, segments = np.random.default_rng(0).integers(0, 384, 256), np.repeat([1, 2, 0], [20, 230, 6])
    logit_LxV = jit_method(load_llama(tmp_path), whole_pass)(tokens[None], segments[None])[0]
    for part in (slice(0, 20), slice(20, 250)):
        assert_close(logit_LxV[part], reference_logits(tmp_path, tokens[part]))


def test_older_configs_are_read_and_unknown_maths_is_refused(llama, tmp_path):
    shutil.copy(llama / "config.json", tmp_path)
    edit_config(
        tmp_path, rope_parameters=None, rope_theta=1e4, rope_scaling={"type": "linear", "factor": 4.0}
    )
    view = llama_config(tmp_path, "float32").views[0]
    assert view.frequencies == pytest.approx([0.25, 0.025, 0.0025, 0.00025])
    for change, name in (({"rope_scaling": {"type": "yarn"}}, "yarn"), ({"mlp_bias": True}, "mlp_bias")):
        edit_config(tmp_path, **change)
        with pytest.raises(InputError, match=name):
            llama_config(tmp_path, "float32")


def test_the_real_smollm2_matches_pytorch():
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    text = "Write a function that adds two numbers."
    tokens = Dialect(folder).encode((("user", text),))
    chat = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [{"role": "user", "content": text}], add_generation_prompt=True
    )
    assert tokens == chat["input_ids"]
    ours = jit_method(load_llama(folder), whole_pass)(np.array([tokens]), np.ones((1, len(tokens)), int))
    assert_close(ours[0], reference_logits(folder, tokens))


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [
        (1, 1, [0.05, 0.5, 0.15, 0.3]),
        (1, 0.7, [0, 0.625, 0, 0.375]),
        (0.5, 0.95, [0, 0.69, 0.062, 0.248]),
        (0, 1, [0, 1, 0, 0]),
    ],
)
def test_nucleus_sampling_by_frequency(temperature, top_p, expected):
    places, logit_V = [3, 255, 256, 700], np.full(768, -1e9, np.float32)
    logit_V[places] = np.log([0.05, 0.5, 0.15, 0.3])
    drawn = jax.jit(draw)(
        jax.random.split(jax.random.key(0), 8000),
        np.tile(logit_V, (8000, 1)),
        float(temperature),
        float(top_p),
    )
    counts = collections.Counter(drawn.tolist())
    assert set(counts) == {place for place, share in zip(places, expected, strict=True) if share}
    assert [counts[place] / 8000 for place in places] == pytest.approx(expected, abs=0.02)


JOBS = [Job(tuple(range(5, 8 + 7 * (n % 3))), (n, 0), 3 + 5 * (n % 4)) for n in range(9)]


def sampled(folder, jobs, slots, temperature=1.0, **mesh):
    model = load_llama(folder)
    sampler = Sampler(model, mesh_of({"mesh": mesh}), slots)
    return sorted(sampler(jobs, temperature, 0.9, lambda _: False), key=lambda each: each.job), model


def test_cached_sampling_matches_whole_passes(llama):
    samples, _ = sampled(llama, JOBS, 4)
    assert len({tuple(each.tokens[:3]) for each in samples}) == len(JOBS)
    for job, sample in zip(JOBS, samples, strict=True):
        assert len(sample.tokens) == job.most
        logprob_LxV = reference_logits(llama, [*job.prompt, *sample.tokens]).log_softmax(-1)[
            len(job.prompt) - 1 :
        ]
        assert_close(sample.logprobs, logprob_LxV[range(job.most), sample.tokens])
    (greedy,), _ = sampled(llama, JOBS[3:4], 4, temperature=0.0)
    assert (
        greedy.tokens == reference_logits(llama, [*JOBS[3].prompt, *greedy.tokens]).argmax(-1)[2:-1].tolist()
    )


@pytest.mark.slow
def test_qwen3_samples_as_pytorch_does_and_exports(tmp_path):
    write_llama(tmp_path / "qwen", TEXTS, "qwen3", **TINY_LLAMA, head_dim=16)
    (sample,), _ = sampled(tmp_path / "qwen", JOBS[3:4], 4)
    export_llama(load_llama(tmp_path / "qwen"), tmp_path / "qwen", tmp_path / "out")
    logit_LxV = reference_logits(tmp_path / "out", [*JOBS[3].prompt, *sample.tokens])[2:]
    assert_close(sample.logprobs, logit_LxV.log_softmax(-1)[range(JOBS[3].most), sample.tokens])
    edit_config(
        tmp_path / "out", use_sliding_window=True, sliding_window=4, layer_types=None, max_window_layers=0
    )
    with pytest.raises(InputError, match="use_sliding_window"):
        load_llama(tmp_path / "out")


@pytest.mark.slow
def test_a_chat_model_writes_pseudo_queries(llama, tmp_path):
    config = QueryWriterSettings(model=str(llama), count=2)
    written = generate_queries(DOCUMENTS[:2], config, tmp_path)
    assert len({text for texts in written for text in texts}) == 4
    assert generate_queries(DOCUMENTS[1:2], config, tmp_path) == written[1:]


@pytest.mark.slow
def test_a_sample_depends_on_neither_its_batch_nor_the_mesh(llama):
    expected = [each.tokens for each in sampled(llama, JOBS, 4)[0]]
    assert [each.tokens for each in sampled(llama, JOBS[:2:-1], 4)[0]] == expected[:2:-1]
    with use_devices(8):
        samples, model = sampled(llama, JOBS, 8, fsdp=2, tensor=2)
    assert [each.tokens for each in samples] == expected
    assert named_arrays(model)["layers.0.up.kernel"].addressable_shards[0].data.shape == (16, 32)


def test_samples_of_one_prompt_share_its_prefill(llama, monkeypatch):
    calls, programs = [], llama_sampling.programs

    def counting(*arguments):
        *rest, fill = programs(*arguments)
        return *rest, lambda *inputs: calls.append(inputs[-1].tolist()) or fill(*inputs)

    monkeypatch.setattr(llama_sampling, "programs", counting)
    sampled(llama, [Job((5, 6, 7 + n // 3), (n, 0), 4) for n in range(4)], 4)
    assert calls == [[0, 0, 0, -1], [-1, -1, -1, 0]]
