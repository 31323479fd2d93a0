"""The loss of a batch's vectors, with the augmentation, weights and formula that a config asks for."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from codedsi_jax.contrastive.augment import Augmentation, augment
from codedsi_jax.contrastive.estimators import weight_settings
from codedsi_jax.contrastive.losses import multi_view_info_nce, soft_weights
from codedsi_jax.contrastive.settings import INFO_NCE, LossSettings
from codedsi_jax.encoding.embedder import normalize
from codedsi_jax.errors import InputError
from codedsi_jax.settings import extensions
from codedsi_jax.settings.extensions import Kind
from codedsi_jax.settings.schema import as_config

_PROBE_NOISES = (0.3, 1.0, 10.0)  # From pairs that are nearly equal to pairs that are nearly unrelated.


class Objective:
    def __init__(self, settings: LossSettings, *, is_combined: bool = False) -> None:
        """ReCo's combined vectors are not normalised again."""
        similarity = settings.similarity or "cosine"
        self._temperature = settings.temperature_for(similarity)
        self._normalizes = similarity == "cosine" and not is_combined
        self._augmentation = (
            Augmentation(**vars(settings.augment)) if settings.augment else Augmentation("none")
        )
        self._soft = weight_settings(settings.soft, settings.batch_size) if settings.soft else None
        self._registered = _registered_loss(settings)

    def __call__(
        self,
        vector_PxBxD: jax.Array,
        identity_BxP: jax.Array,
        similarity_BxB: jax.Array | None,
        key: jax.Array,
    ) -> jax.Array:
        """P runs over a pair's texts: its query, its code, and any hard negatives."""
        view_PxAxBxD = augment(key, vector_PxBxD, self._augmentation)
        if self._normalizes:
            view_PxAxBxD = normalize(view_PxAxBxD)
        query_AxBxD, code_AxBxD, *hard = view_PxAxBxD

        # A pair that repeats this one's query or code is no negative.
        pair_Bx2 = identity_BxP[:, :2]
        weight_BxB = jnp.all(pair_Bx2[:, None] != pair_Bx2, axis=-1).astype(jnp.float32)
        if self._soft and similarity_BxB is not None:
            weight_BxB *= soft_weights(similarity_BxB, *self._soft)
        if hard:
            code_AxBxD = jnp.concatenate([code_AxBxD, *hard], axis=1)
            weight_BxB = jnp.concatenate([weight_BxB, _hard_weights(identity_BxP)], axis=1)

        loss = self._registered
        if loss is None:
            return multi_view_info_nce(query_AxBxD, code_AxBxD, self._temperature, weight_BxB)
        views = zip(query_AxBxD, code_AxBxD, strict=True)
        return jnp.mean(jnp.stack([loss(query, code, weight_BxB) for query, code in views]))


def _hard_weights(identity_BxP: jax.Array) -> jax.Array:
    """For all of the batch's hard negatives. One weighs 0 for a query that it answers in this batch."""
    hard_N = identity_BxP[:, 2:].T.ravel()
    has_same_query_BxB = (identity_BxP[:, None, 0] == identity_BxP[:, 0]).astype(jnp.float32)
    is_own_code_BxN = (identity_BxP[:, None, 1] == hard_N).astype(jnp.float32)
    return (has_same_query_BxB @ is_own_code_BxN == 0).astype(jnp.float32)


def loss_signature(settings: LossSettings, width: int) -> list[float]:
    """A registered loss's values and gradient norms on a few fixed batches. Empty for InfoNCE.

    Its name stays when its code is edited. These numbers then change, so a run is not taken for another's.
    """
    loss = _registered_loss(settings)
    if loss is None:
        return []
    size = settings.batch_size
    rng = np.random.default_rng(0)
    weight_BxB = 1 - jnp.eye(size)
    signature = []
    for noise in _PROBE_NOISES:
        first_BxD = rng.standard_normal((size, width), np.float32)
        second_BxD = first_BxD + noise * rng.standard_normal((size, width), np.float32)
        sides = normalize(jnp.asarray(first_BxD)), normalize(jnp.asarray(second_BxD))
        with jax.default_matmul_precision("highest"):
            if jnp.shape(loss(*sides, weight_BxB)):
                raise InputError(f"the loss {settings.name!r} must return one number")
            value, gradients = jax.value_and_grad(loss, argnums=(0, 1))(*sides, weight_BxB)
        signature += [float(value), *(float(jnp.linalg.norm(gradient)) for gradient in gradients)]
    return signature


def _registered_loss(settings: LossSettings) -> Callable[[jax.Array, jax.Array, jax.Array], jax.Array] | None:
    if settings.name == INFO_NCE:
        return None
    loss = extensions.find(Kind.LOSS, settings.name)
    config = as_config(settings.for_loss)
    return lambda query_BxD, code_BxD, weight_BxB: loss(query_BxD, code_BxD, weight_BxB, config)
