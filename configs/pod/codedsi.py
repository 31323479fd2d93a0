"""CodeDSI with CodeT5-base, for 16 to 256 chips. The batch and the rates are a start, and are not tuned.

codedsi plan --config configs/pod/codedsi.py --topology v6e-16 --documents 2000000
tpu/launch index tfds:gs://BUCKET/csn@train --out gs://BUCKET/index --config configs/pod/codedsi.py
"""

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    settings = {
        "mesh.fsdp": 16,
        "train.batch_size": 2048,
        "train.remat": True,
        "train.checkpoint_every": 500,
        "train.attention_dropout": 0.0,  # Fused attention has none.
    }
    return load_config("codedsi", settings)
