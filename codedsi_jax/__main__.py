"""`python -m codedsi_jax` is the `codedsi` command."""

from codedsi_jax.cli.main import console

console()
