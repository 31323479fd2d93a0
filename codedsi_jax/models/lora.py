"""Low-rank adaptation (Hu et al. 2021) of a transformer's layers. All else is frozen."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from flax import nnx

from codedsi_jax.errors import InputError
from codedsi_jax.models.layers import Frozen, Linear, project
from codedsi_jax.parallel.deferred import Deferred
from codedsi_jax.settings.common import LoraSettings


class Adapted(nnx.Module):
    """Starts as `base` itself, because `up` starts at zero."""

    def __init__(self, base: Linear, rank: int, alpha: float, rng: np.random.Generator) -> None:
        inputs, outputs = base.kernel.shape
        input_axis, output_axis = base.kernel.axes
        self.base = base
        self.scale = alpha / rank
        down = rng.standard_normal((inputs, rank), np.float32) * inputs**-0.5
        self.down = nnx.Param(down, axes=(input_axis, None))
        self.up = nnx.Param(np.zeros((rank, outputs), np.float32), axes=(None, output_axis))

    def __call__(self, x: Any) -> Any:
        dtype = self.base.dtype
        return self.base(x) + self.scale * project(project(x, self.down[...], dtype), self.up[...], dtype)

    def merged_kernel(self) -> Deferred:
        base = self.base.kernel.get_value()

        def fetch() -> Any:
            return base[...] + self.scale * self.down[...] @ self.up[...]

        return Deferred(base.shape, base.dtype, fetch)


def adapt(model: Any, settings: LoraSettings) -> None:
    """Gives each `Linear` in the model's `layers` an adapter."""
    linears = _within_layers(model, Linear)
    if not linears:
        raise InputError("config.lora.rank is set, but this model has no layers that adapters fit")
    for _, module in list(nnx.iter_modules(model)):
        for name, weight in _attributes(module, nnx.Param):
            setattr(module, name, Frozen(weight.get_value(), axes=getattr(weight, "axes", ())))
    rng = np.random.default_rng(settings.seed)
    for owner, name, linear in linears:
        setattr(owner, name, Adapted(linear, settings.rank, settings.alpha, rng))


def merge(model: Any) -> None:
    """Adds what was learnt to the kernels, which leaves a plain model."""
    for owner, name, each in _within_layers(model, Adapted):
        each.base.kernel.set_value(each.merged_kernel())
        setattr(owner, name, each.base)


def _within_layers(model: nnx.Module, kind: type) -> list[tuple[nnx.Module, str, Any]]:
    """Each module of that kind, after its owner and its name there."""
    layers = getattr(model, "layers", None)
    if not isinstance(layers, nnx.List):
        return []
    owners = [module for layer in layers for _, module in nnx.iter_modules(layer)]
    return [(owner, name, each) for owner in owners for name, each in _attributes(owner, kind)]


def _attributes(module: nnx.Module, kind: type) -> Iterator[tuple[str, Any]]:
    return iter([(name, value) for name, value in sorted(vars(module).items()) if isinstance(value, kind)])
