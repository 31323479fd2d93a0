import collections
import json
import random

import numpy as np
import pytest
import torch
import transformers
from fake_server import fake_server
from helpers import (
    TEXTS,
    TINY_LLAMA,
    assert_close,
    changing,
    flags,
    losses,
    needs_bubblewrap,
    on_hosts,
    settings_of,
    use_devices,
    write_rows,
)
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.common.random_models import write_llama
from codedsi_jax import InputError, build_index
from codedsi_jax.generation.gift import chain as chain_module
from codedsi_jax.generation.gift import samples as stored
from codedsi_jax.generation.gift.chain import Chain
from codedsi_jax.generation.gift.problems import Problem
from codedsi_jax.generation.gift.samples import chances, training_pairs, uniformly
from codedsi_jax.generation.gift.tune import CompletionTask, fine_tune
from codedsi_jax.generation.local import Dialect
from codedsi_jax.generation.requests import TOO_LONG, Generation
from codedsi_jax.generation.settings import GiftSettings
from codedsi_jax.training.optimizer import make_optimizer

JOINT = np.array([[0.3, 0.1, 0], [0.1, 0.2, 0.3]])  # Rows are descriptions.


def problems(count):
    return [
        Problem(str(n), "d0", f"def f{n}():", f"def f{n}():\n    return c9", "\n    return c9")
        for n in range(count)
    ]


class Stub:
    """Samples from `JOINT`."""

    def __init__(self):
        self.rng, self.asked = random.Random(0), []

    def __call__(self, requests, sampling, label):
        self.asked += [each.prompt for each in requests]
        return [self.reply(each.prompt) for each in requests]

    def reply(self, prompt):
        if isinstance(prompt, str):
            code = self.rng.choices(range(3), JOINT[int("d1" in prompt)])[0]
            return Generation(f"\n    return c{code}", (-0.1 * code,))
        _, found, code = prompt[-1][1].partition("return c")
        return Generation(f"d{self.rng.choices(range(2), JOINT[:, int(code[0]) % 3])[0] if found else 1}")


def chain(count, passes=lambda solution: True, stub=None, **settings):
    def check(attempts):
        return ["passed" if passes(solution) else "failed" for _, solution in attempts]

    return Chain(
        problems(count), stub or Stub(), check, settings_of(GiftSettings, "gift", {"gift": settings})
    )


def shares(samples):
    counts = collections.Counter(each.completion[-1] for each in samples)
    return [counts[code] / counts.total() for code in "012"]


@pytest.mark.slow
def test_the_chain_reaches_the_marginal_and_rft_does_not(monkeypatch):
    monkeypatch.setattr(chain_module, "_without_docs", str)
    monkeypatch.setattr(Chain, "_rng", lambda *_: random)  # Seeding 320,000 of them is slow.
    random.seed(0)
    samples = chain(8000, samples=1).gibbs()
    expected = {
        1: [0.75, 0.25, 0],
        2: [0.543403, 0.279514, 0.177083],
        3: [0.458755, 0.291606, 0.249638],
        20: [0.4, 0.3, 0.3],
    }
    for number, distribution in expected.items():
        assert shares(each for each in samples if each.round == number) == pytest.approx(
            distribution, abs=0.02
        )
    rft = shares(chain(200).rft())
    assert (rft, rft[2]) == (pytest.approx(expected[1], abs=0.02), 0)


def test_a_round_pools_one_passing_code_and_a_failed_one_falls_back():
    stub = Stub()
    samples = chain(30, lambda solution: solution.endswith("c1"), stub, rounds=5).gibbs()
    assert samples == chain(30, lambda solution: solution.endswith("c1"), rounds=5).gibbs()
    summarised, solved = iter(each for each in stub.asked if not isinstance(each, str)), set()
    for number in range(1, 6):
        for task in range(30):
            if number > 1:
                *example, (_, code) = next(summarised)
                assert code == f"```python\ndef f{task}():\n    return c{1 if task in solved else 9}\n```"
                assert len(example) == 2 and f"f{task}(" not in str(example)
            own = [each for each in samples if (each.round, each.task_id) == (number, str(task))]
            passes = any(each.verdict == "passed" for each in own)
            assert (len(own), [each.verdict for each in own if each.pooled]) == (3, ["passed"] * passes)
            solved |= {task} if passes else set()


def test_a_chain_resumes_at_any_round(tmp_path):
    first, stub = chain(4, rounds=2).gibbs(tmp_path), Stub()
    assert chain(4, stub=stub, rounds=3).gibbs(tmp_path)[: len(first)] == first
    assert len(stub.asked) == 4 + 4 * 3


def test_prompts_that_are_mostly_too_long_are_an_error():
    with pytest.raises(InputError, match="3 of 3 prompts are too long"):
        chain(1, stub=lambda requests, *_: [Generation("", (), TOO_LONG)] * len(requests)).gibbs()


def test_baselines_have_the_chains_budget():
    stub = Stub()
    reworded = chain(2, stub=stub).rft_rd()
    assert len(reworded) == len(chain(2).rft()) == len(chain(2).gibbs()) == 120
    assert collections.Counter(each.description for each in reworded) == {"d0": 20, "d1": 100}
    assert not any("def f" in str(each) for each in stub.asked if not isinstance(each, str))
    assert sorted(uniformly(8, 8, random.Random(0))) == list(range(8))
    assert [len(uniformly(size, 8, random.Random(0))) for size in (0, 3)] == [0, 8]


@pytest.mark.parametrize("method", ["gift", "gift_uniform", "rft"])
def test_a_task_gives_none_or_k_codes_all_under_the_seeds_description(method):
    samples = chain(3, lambda solution: "f1" not in solution).gibbs()
    pairs = training_pairs(
        problems(3), samples, method, settings_of(GiftSettings, "gift", {"gift.temperature": 500})
    )
    assert collections.Counter(prompt for prompt, _ in pairs) == dict(
        zip((each.prompt() for each in problems(3)), (9, 1, 9), strict=True)
    )
    assert ({completion[-1] for _, completion in pairs} == {"2", "9"}) == (method == "gift")


def test_the_weight_oracle():
    perplexities = [
        Generation("", each).perplexity for each in ([-0.1, -0.2, -0.3], [-0.5, -0.5], [-1, -0.2, -0.6, -1.4])
    ]
    assert perplexities == pytest.approx([1.221403, 1.648721, 2.225541], abs=1e-6)
    assert chances(perplexities, 2) == pytest.approx([0.092584, 0.217621, 0.689795], abs=1e-6)
    assert chances(perplexities, -2) == pytest.approx([0.641166, 0.272776, 0.086057], abs=1e-6)


@given(st.lists(st.floats(1, 1e4), min_size=1, max_size=8), st.floats(-5, 5), st.floats(0, 5))
def test_chances_are_a_distribution_that_leans_with_the_temperature(perplexities, temperature, rise):
    found = chances(perplexities, temperature)
    assert found.sum() == pytest.approx(1)
    assert chances(np.add(perplexities, 7), temperature) == pytest.approx(found, abs=1e-6)
    assert chances(perplexities, temperature + rise) @ perplexities >= found @ perplexities - 1e-6


def test_the_papers_learning_rate():
    optimizer, weights = make_optimizer(settings_of(GiftSettings, "gift").train, 130), {"w": np.zeros(())}
    state, rates = optimizer.init(weights), []
    for _ in range(81):
        update, state = optimizer.update({"w": np.ones(())}, state, weights)
        rates.append(-float(update["w"]))
    assert [rates[n] for n in (0, 15, 30, 80)] == pytest.approx([5e-6, 1.25e-5, 2e-5, 1e-5], rel=1e-3)


PAIRS = [
    (f"def {verb}_json(value):", "\n    value = clean(value)" * (1 + n % 3))
    for n, verb in enumerate(["parse", "sort", "merge", "write"] * 2)
]
TRAIN = {
    "batch_size": 8,
    "steps": 4,
    "learning_rate": 1e-2,
    "warmup_steps": 0,
    "dtype": "float32",
    "log_every": 1,
}


def pytorch_loss(folder, dialect):
    model, total, count = transformers.AutoModelForCausalLM.from_pretrained(folder), 0, 0
    for tokens, prompt in (dialect.example(*pair) for pair in PAIRS):
        assert (tokens[-1], dialect.decode([], tokens[:prompt])[-1]) == (1, ":")
        labels = torch.tensor([[-100] * prompt + tokens[prompt:]])
        total += model(torch.tensor([tokens]), labels=labels).loss.item() * (len(tokens) - prompt)
        count += len(tokens) - prompt
    return total / count


@pytest.mark.slow
@pytest.mark.parametrize("rank", [0, 2])
def test_fine_tuning_matches_pytorchs_loss_and_exports_what_it_learnt(llama, tmp_path, rank):
    dialect, settings = Dialect(llama), {"model": llama, "lora.rank": rank, "train": TRAIN}
    fine_tune(PAIRS, settings_of(GiftSettings, "gift", settings), tmp_path / "one")
    assert losses(tmp_path / "one")[0] == pytest.approx(pytorch_loss(llama, dialect), rel=1e-4)
    assert pytorch_loss(tmp_path / "one" / "model", dialect) < losses(tmp_path / "one")[-1]
    before, after = (
        transformers.AutoModel.from_pretrained(each).state_dict()
        for each in (llama, tmp_path / "one" / "model")
    )
    assert {name for name in before if torch.equal(before[name], after[name])} == {
        name for name in before if rank and "_proj" not in name
    }
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "one" / "model").chat_template
    with use_devices(4):
        sharded = {"mesh": {"fsdp": 2, "tensor": 2}, "train.accumulation": 2, "train.remat": True}
        fine_tune(PAIRS, settings_of(GiftSettings, "gift", settings | sharded), tmp_path / "four")
    assert_close(losses(tmp_path / "four"), losses(tmp_path / "one"), 1e-3)


@pytest.mark.slow
def test_a_tied_model_learns_in_bfloat16(tmp_path):
    """A CPU has bfloat16 kernels for some layouts of a product alone."""
    write_llama(
        tmp_path / "tied",
        TEXTS,
        **TINY_LLAMA
        | {
            "tie_word_embeddings": True,
            "hidden_size": 256,
            "num_hidden_layers": 1,
            "initializer_range": 0.02,
        },
    )
    fine_tune(
        PAIRS,
        settings_of(
            GiftSettings,
            "gift",
            {"model": tmp_path / "tied", "train": TRAIN | {"dtype": "bfloat16", "learning_rate": 1e-3}},
        ),
        tmp_path,
    )
    dialect = Dialect(tmp_path / "tied")
    assert losses(tmp_path)[0] == pytest.approx(pytorch_loss(tmp_path / "tied", dialect), rel=0.02)
    assert pytorch_loss(tmp_path / "model", dialect) < losses(tmp_path)[-1] < losses(tmp_path)[0]


def test_an_example_that_is_too_long_is_left_out(caplog):
    config = settings_of(GiftSettings, "gift", {"gift.length": 8, "train.batch_size": 2})
    assert CompletionTask([([1] * 8, 2), ([1] * 9, 2)], config, 1).tokens(0) == 16
    assert "1 examples are longer" in caplog.text


def run(tmp_path, llama, **settings):
    rows = [
        {
            "task_id": n,
            "text": f"Give {n}.",
            "code": f"def f():\n    return {n}",
            "test_list": [f"assert f() == {n}"],
        }
        for n in (1, 2, 11)
    ]
    path = write_rows(tmp_path / "mbpp.jsonl", rows)
    gift = {
        "seeds": f"{path}@train",
        "tests": path,
        "rounds": 2,
        "draws": 2,
        "code_tokens": 8,
        "summary_tokens": 8,
    }
    fixed = {
        "model": llama,
        "train": TRAIN | {"steps": 1},
        "generator.batch_size": 4,
        "generator.dtype": "float32",
    }
    return f"--workdir={tmp_path / 'run'}", "--run-generated-code", *flags(fixed | {"gift": gift | settings})


@pytest.mark.slow
@needs_bubblewrap
def test_a_teachers_chain_trains_a_student_and_a_search_index(cli, llama, tmp_path):
    def answer(body):
        if "messages" in body:
            return "Returns one."
        return {
            "text": "\n    return 1\nprint(f())",
            "logprobs": {"tokens": ["\n    return 1", "\nprint(f())"], "token_logprobs": [-0.5, -9]},
        }

    with fake_server(answer) as fake:
        arguments = *run(tmp_path, llama, teacher="big"), fake.flag
        assert "model" not in cli("gift", "sample", *arguments).json()["methods"]["gift"][0]
        result = cli("gift", "run", *arguments)
    trial, *asked = fake.bodies
    assert trial["logprobs"]
    assert (len(asked), {body["model"] for body in asked}) == (14, {"big"})
    assert "2 problems are seeds" in result.err and "1 of 2 tasks have no passing sample" in result.err
    (report,) = result.json()["methods"]["gift"]
    assert [
        report[name] for name in ("samples", "pass_rate", "distinct_passing", "unsolved_tasks", "examples")
    ] == [12, 0.5, 1, 1, 4]
    assert [each["tasks"] for each in report["tests"].values()] == [1]
    last = json.loads((tmp_path / report["folder"] / "samples.jsonl").read_text().splitlines()[6])
    assert (last["round"], last["description"], last["verdict"], last["perplexity"]) == (
        2,
        "Returns one.",
        "passed",
        pytest.approx(np.exp(0.5)),
    )
    (document,) = build_index(f"{report['folder']}/corpus.jsonl", tmp_path / "index", method="bm25")
    assert (document.code, document.docstring) == ("def f():\n    return 1", "Give 1.")


@pytest.mark.slow
@needs_bubblewrap
def test_each_iteration_samples_from_the_last_model_and_a_second_run_does_nothing(
    cli, llama, tmp_path, monkeypatch
):
    from codedsi_jax.generation.gift import run as module

    models, opener = [], module.open_generator
    monkeypatch.setattr(
        module, "open_generator", lambda settings: models.append(settings.model) or opener(settings)
    )
    arguments = "gift", "run", *run(tmp_path, llama, iterations=2)
    report = cli(*arguments).json()
    first, second = (each["model"] for each in report["methods"]["gift"])
    assert cli(*arguments).json() == report
    assert models == [str(llama), str(llama), first, first, second]
    assert "differs in gift.draws" in cli(*changing(arguments, "--config.gift.draws=3")).err


@pytest.mark.slow
@needs_bubblewrap
def test_two_hosts_sample_and_learn_what_one_does(cli, llama, tmp_path):
    arguments = "gift", "run", *changing(run(tmp_path, llama), "--config.train.steps=3")
    cli(*changing(arguments, f"--workdir={tmp_path / 'alone'}")).ok()
    shared = *arguments, "--config.mesh.fsdp=2", f"--config.generator.cache={tmp_path}"
    first, second = (each.ok() for each in on_hosts([shared] * 2))
    assert (first.json()["seeds"], second.out) == (2, "")
    one, two = (tmp_path / name / "stages/gift/1" for name in ("alone", "run"))
    wanted, found = (stored.load(each / "samples.jsonl") for each in (one, two))
    assert [each.solution for each in found] == [each.solution for each in wanted]
    assert_close(losses(two), losses(one))
    wanted, found = (transformers.AutoModelForCausalLM.from_pretrained(each / "model") for each in (one, two))
    with torch.no_grad():
        assert_close(*(each(torch.arange(2, 12)[None]).logits for each in (found, wanted)))


@pytest.mark.slow
def test_plan_needs_no_weights(cli, llama, tmp_path):
    (tmp_path / "config.json").write_bytes((llama / "config.json").read_bytes())
    settings = flags({"model": tmp_path, "mesh.fsdp": 4, "gift.length": 16, "train.batch_size": 8})
    report = cli("plan", "--config=gift", "--topology=v5e-8", "--simulate", "--json", *settings).json()
    assert [(each["name"], each["gib"] > 0) for each in report["programs"]] == [
        ("training step", True),
        ("prefill", True),
        ("sampling", True),
    ]
