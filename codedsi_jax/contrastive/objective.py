"""The loss of a batch's vectors, with the augmentation, weights and formula that a config asks for."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from codedsi_jax.contrastive.augment import Augmentation, augment
from codedsi_jax.contrastive.estimators import weight_settings
from codedsi_jax.contrastive.losses import multi_view_info_nce, soft_weights
from codedsi_jax.contrastive.settings import INFO_NCE
from codedsi_jax.errors import InputError
from codedsi_jax.models.encoder import normalize
from codedsi_jax.settings import extensions
from codedsi_jax.settings.values import as_config, values_of

# From query_BxD, code_BxD, weight_BxB and the config, to a number. See `register_loss`.
Loss = Callable[[jax.Array, jax.Array, jax.Array, ConfigDict], jax.Array]

_PROBE_NOISES = (0.3, 1.0, 10.0)  # From pairs that are nearly equal to pairs that are nearly unrelated.

# Cosines lie from -1 to 1, so their softmax is nearly flat unless they are scaled up.
_TEMPERATURES = {"cosine": 0.05, "dot": 1.0}


def with_similarity(config: ConfigDict, *, model_normalizes: bool = True) -> ConfigDict:
    """Fills in what is unset: the model's own similarity, and a temperature that suits the similarity."""
    similarity = config.contrastive.similarity or ("cosine" if model_normalizes else "dot")
    temperature = config.contrastive.temperature or _TEMPERATURES[similarity]
    chosen = {"contrastive.similarity": similarity, "contrastive.temperature": temperature}
    return as_config(values_of(config) | chosen)


class Objective:
    def __init__(self, config: ConfigDict, *, is_combined: bool = False) -> None:
        """ReCo's combined vectors are not normalised again."""
        config = with_similarity(config)
        self._config = config
        self._normalizes = config.contrastive.similarity == "cosine" and not is_combined
        self._augmentation = Augmentation(**config.augment.to_dict())
        self._soft = None
        if config.soft.estimator != "none":
            self._soft = weight_settings(config.soft, config.train.batch_size)
        self._registered = _registered_loss(config)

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
            return multi_view_info_nce(
                query_AxBxD, code_AxBxD, self._config.contrastive.temperature, weight_BxB
            )
        views = zip(query_AxBxD, code_AxBxD, strict=True)
        return jnp.mean(jnp.stack([loss(query, code, weight_BxB, self._config) for query, code in views]))


def _hard_weights(identity_BxP: jax.Array) -> jax.Array:
    """For all of the batch's hard negatives. One weighs 0 for a query that it answers in this batch."""
    hard_N = identity_BxP[:, 2:].T.ravel()
    has_same_query_BxB = (identity_BxP[:, None, 0] == identity_BxP[:, 0]).astype(jnp.float32)
    is_own_code_BxN = (identity_BxP[:, None, 1] == hard_N).astype(jnp.float32)
    return (has_same_query_BxB @ is_own_code_BxN == 0).astype(jnp.float32)


def loss_signature(config: ConfigDict, width: int) -> list[float]:
    """A registered loss's values and gradient norms on a few fixed batches. Empty for InfoNCE.

    Its name stays when its code is edited. These numbers then change, so a run is not taken for another's.
    """
    loss = _registered_loss(config)
    if loss is None:
        return []
    size = config.train.batch_size
    rng = np.random.default_rng(0)
    weight_BxB = 1 - jnp.eye(size)
    signature = []
    for noise in _PROBE_NOISES:
        first_BxD = rng.standard_normal((size, width), np.float32)
        second_BxD = first_BxD + noise * rng.standard_normal((size, width), np.float32)
        sides = normalize(jnp.asarray(first_BxD)), normalize(jnp.asarray(second_BxD))
        with jax.default_matmul_precision("highest"):
            if jnp.shape(loss(*sides, weight_BxB, config)):
                raise InputError(f"the loss {config.contrastive.loss!r} must return one number")
            value, gradients = jax.value_and_grad(loss, argnums=(0, 1))(*sides, weight_BxB, config)
        signature += [float(value), *(float(jnp.linalg.norm(gradient)) for gradient in gradients)]
    return signature


def _registered_loss(config: ConfigDict) -> Loss | None:
    name = config.contrastive.loss
    return None if name == INFO_NCE else extensions.find(extensions.Kind.LOSS, name)
