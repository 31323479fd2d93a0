"""A loss for `generative`: at each level, the wanted prefixes should lead the best of the others by a margin.

codedsi index SOURCE --out INDEX --config examples/margin_dsi_loss.py
"""

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from codedsi_jax import Setting, load_config, register_dsi_loss


def margin_loss(logit_QxC: jax.Array, target_QxC: jax.Array, config: ConfigDict) -> jax.Array:
    """A beam keeps a prefix by its rank, so this looks at the strongest rival alone."""
    is_wanted_QxC = target_QxC == target_QxC.max(axis=1, keepdims=True)
    wanted_Q = jnp.max(logit_QxC, axis=1, where=is_wanted_QxC, initial=-1e9)
    rival_Q = jnp.max(logit_QxC, axis=1, where=~is_wanted_QxC, initial=-1e9)
    return jax.nn.relu(config.margin.size + rival_Q - wanted_Q).mean()


register_dsi_loss(
    "margin",
    margin_loss,
    settings={"size": Setting(float, 1.0, "How far the wanted logit should lead.", least=0)},
)


def get_config() -> ConfigDict:
    return load_config("generative", {"dsi.loss": "margin"})
