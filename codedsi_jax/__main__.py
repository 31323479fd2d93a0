"""`python -m codedsi_jax` is the `codedsi` command."""

import sys

from codedsi_jax.cli.main import main

sys.exit(main())
