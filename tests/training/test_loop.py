"""The loop, with CodeDSI's task."""

import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import DOCUMENTS, assert_close, logged, losses, settings_of
from hypothesis import given
from hypothesis import strategies as st

from codedsi_jax import InputError, TrainingError, load_config
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.decoding.trie import trie_of_rows
from codedsi_jax.encoding.packing import Layout, LengthBuckets
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.errors import PreemptedError
from codedsi_jax.methods.codedsi.docids import Symbols, naive_docids
from codedsi_jax.methods.codedsi.index.task import DocidTask, examples
from codedsi_jax.methods.codedsi.model import DocidT5
from codedsi_jax.methods.codedsi.settings import CodeDsiSettings
from codedsi_jax.models.state import named_arrays
from codedsi_jax.models.t5.checkpoint import load_t5
from codedsi_jax.parallel.mesh import make_mesh
from codedsi_jax.training import checkpoints
from codedsi_jax.training.loop import train
from codedsi_jax.training.optimizer import make_optimizer
from codedsi_jax.training.trainer import Trainer

SETTINGS = {"train.steps": 10, "train.batch_size": 16, "train.checkpoint_every": 5, "train.dtype": "float32"}


@pytest.fixture
def run(codet5):
    def make(devices=1, **settings):
        config = settings_of(CodeDsiSettings, "codedsi", SETTINGS | settings)
        corpus, tokenizer = Corpus.of(DOCUMENTS), Tokenizer.load(codet5, 384)
        symbols = Symbols(naive_docids(corpus.positions), tokenizer, "symbols", 2)
        task = DocidTask(
            *examples(corpus, tokenizer, config), trie_of_rows(symbols.numbered()), config, devices
        )
        return (
            DocidT5.from_t5(load_t5(codet5, config.train.dtype), symbols.tokens),
            task,
            config.train,
            make_mesh(config.train, jax.devices()[:devices]),
        )

    return make


def stop_at(step, model, task, *rest):
    batch = task.batch

    def interrupted(number, mine):
        if number == step:
            raise KeyboardInterrupt
        return batch(number, mine)

    task.batch = interrupted
    with pytest.raises(KeyboardInterrupt):
        train(model, task, *rest)


@pytest.mark.slow
def test_a_resumed_run_equals_an_unbroken_one(run, tmp_path, caplog):
    dropout = {"train.dropout": 0.1, "train.log_every": 1}
    unbroken = named_arrays(train(*run(**dropout), tmp_path / "unbroken"))
    stop_at(7, *run(**dropout), tmp_path / "broken")
    resumed = named_arrays(train(*run(**dropout), tmp_path / "broken"))
    assert "resuming from step 5" in caplog.text
    assert all(np.array_equal(unbroken[name], resumed[name]) for name in unbroken)
    assert losses(tmp_path / "broken") == losses(tmp_path / "unbroken")
    without = named_arrays(train(*run(), tmp_path / "without"))
    assert not np.allclose(without["head.outputs"], unbroken["head.outputs"])


@pytest.mark.slow
def test_saved_on_eight_devices_and_resumed_on_four(run, tmp_path):
    alone = named_arrays(train(*run(1), tmp_path / "alone"))
    stop_at(6, *run(8, **{"mesh.fsdp": 4, "mesh.tensor": 2}), tmp_path / "mesh")
    resumed = named_arrays(train(*run(4), tmp_path / "mesh"))
    for name in alone:
        assert_close(resumed[name], alone[name], 1e-3)


@pytest.mark.slow
def test_bfloat16_keeps_float32_master_weights(run):
    trainer, exact = Trainer(*run(**{"train.dtype": "bfloat16"})), Trainer(*run())
    loss, exact_loss = float(trainer.step(0).loss), float(exact.step(0).loss)
    assert loss != exact_loss
    assert loss == pytest.approx(exact_loss, rel=0.02)
    assert {each.dtype for each in named_arrays(trainer.gather_model()).values()} == {np.dtype("float32")}


@pytest.mark.slow
def test_adafactor_learns_with_little_state(run, tmp_path):
    settings = {"train.optimizer": "adafactor", "train.steps": 40, "train.learning_rate": 3e-3}
    train(*run(**settings), tmp_path)
    assert losses(tmp_path)[-1] < losses(tmp_path)[0] - 0.3
    state = jax.eval_shape(make_optimizer(run(**settings)[2], 1).init, {"kernel": np.zeros((512, 512))})
    assert sum(each.size for each in jax.tree.leaves(state)) < 3 * 512


@pytest.mark.slow
def test_sigterm_saves_and_the_run_goes_on_as_if_unbroken(run, tmp_path):
    model, task, *rest = run()
    batch = task.batch
    task.batch = lambda step, mine: (step == 1 and signal.raise_signal(signal.SIGTERM)) or batch(step, mine)
    with pytest.raises(PreemptedError, match="step 4 is saved"):
        train(model, task, *rest, tmp_path / "broken")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    resumed, unbroken = (named_arrays(train(*run(), tmp_path / name)) for name in ("broken", "unbroken"))
    assert all(np.array_equal(unbroken[name], resumed[name]) for name in unbroken)


@pytest.mark.slow
def test_a_run_can_be_watched(run, tmp_path, monkeypatch):
    monkeypatch.setattr("codedsi_jax.training.loop.peak_flops", lambda kind: 1e12)
    settings = {"train.log_every": 5, "train.profile": True, "train.validations": 1}
    model, task, *rest = run(**settings)
    train(model, task, *rest, tmp_path, lambda model, step: 0.25)
    _, row, validation = logged(tmp_path)
    assert validation == {"step": 10, "validation_mrr": 0.25}
    tokens = np.mean([np.count_nonzero(task.batch(step).segment_BxL) for step in range(5, 10)])
    assert row["tokens_per_second"] * row["seconds_per_step"] == pytest.approx(tokens)
    assert row["mfu"] * row["seconds_per_step"] * 1e12 == pytest.approx(Trainer(*run()).flops(task.batch(0)))
    assert 0 < row["input_wait_seconds"] < 5 * row["seconds_per_step"]
    (events,) = tmp_path.glob("logs/events.out.tfevents.*")
    assert b"validation_mrr" in events.read_bytes()
    assert list(tmp_path.glob("logs/plugins/profile/*/*.xplane.pb"))


def test_a_host_prepares_only_its_rows(run):
    task = run(4)[1]
    own = task.batch(3, lambda count: np.arange(1, count, 2))
    for part, whole in zip(jax.tree.leaves(own), jax.tree.leaves(task.batch(3)), strict=True):
        assert np.array_equal(part, whole[1::2])


def test_float16_is_refused():
    with pytest.raises(InputError, match="bfloat16"):
        load_config("codedsi", {"train.dtype": "float16"})


@pytest.mark.slow
def test_a_loss_that_is_not_finite_reaches_no_checkpoint(run, tmp_path):
    model, task, config, mesh = run()
    batch, loss = task.batch, task.loss
    task.batch = lambda step, mine: (batch(step), np.array([np.nan if step == 9 else 1.0]))
    task.loss = lambda model, both, key: loss(model, both[0], key) * jnp.sum(both[1])
    with pytest.raises(TrainingError, match="not finite at step 10"):
        train(model, task, config, mesh, tmp_path)
    with checkpoints.Checkpoints(tmp_path / "checkpoints") as saved:
        assert saved.last_step == 5


@pytest.mark.slow
def test_a_failed_save_stops_the_run_and_can_be_repeated(run, tmp_path, monkeypatch):
    save = checkpoints.ocp.CheckpointManager.save

    def full_disk(self, step, **options):
        if step == 10:
            (tmp_path / "checkpoints" / "10.orbax-checkpoint-tmp").mkdir()
            raise OSError("No space left on device")
        return save(self, step, **options)

    with monkeypatch.context() as patch, pytest.raises(TrainingError, match="No space left"):
        patch.setattr(checkpoints.ocp.CheckpointManager, "save", full_disk)
        train(*run(), tmp_path)
    train(*run(), tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["10"]


@pytest.mark.slow
def test_a_checkpoint_from_a_newer_version_is_refused(run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "VERSION", checkpoints.VERSION + 1)
        stop_at(6, *run(), tmp_path)
    with pytest.raises(InputError, match="newer codedsi"):
        train(*run(), tmp_path)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"dsi.indexing_share": 0.25}, [4] * 10),
        ({"dsi.indexing_share": 0.3, "dsi.schedule": "sequential"}, [16] * 3 + [0] * 7),
    ],
)
def test_the_tasks_are_mixed_as_asked(run, codet5, settings, expected):
    task, marker = run(**settings)[1], Tokenizer.load(codet5, 384).pieces(["code:"])[0][0]
    assert [int((task.batch(step).token_BxL == marker).sum()) for step in range(10)] == expected


def test_training_length_scales_with_the_corpus(run):
    assert run(**{"train.steps": None, "train.epochs": 100})[1].steps == 100 * 2 * len(DOCUMENTS) // 16


@given(st.lists(st.integers(1, 40), min_size=1, max_size=80), st.sampled_from([2, 6, 8]), st.integers(0, 2))
def test_an_epoch_packs_every_example_whole(lengths, slots, epoch):
    buckets = LengthBuckets(np.array(lengths), slots, [0])
    layout, seen = Layout.plan(buckets.widths, 2, 4), set()
    assert len(layout.slot_BxP) % 2 == 0
    for step in range(epoch * buckets.steps_per_epoch, (epoch + 1) * buckets.steps_per_epoch):
        drawn = buckets.draw(step)
        token, segment = layout.pack([[np.full(lengths[n], n)] for n in drawn].__getitem__)
        for (row, place), slot in np.ndenumerate(layout.slot_BxP):
            assert token[row][segment[row] == place + 1].tolist() == [drawn[slot]] * lengths[drawn[slot]]
        seen.update(drawn)
    assert seen == set(range(len(lengths)))
