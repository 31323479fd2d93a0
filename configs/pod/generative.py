"""The method `generative` with a large code encoder, for 16 to 256 chips. Its settings are not tuned.

The encoder makes the docids, is the teacher, and is the backbone that training starts from.

codedsi plan --config configs/pod/generative.py --topology v6e-16 --documents 2000000
tpu/launch index tfds:gs://BUCKET/csn@train --out gs://BUCKET/index --config configs/pod/generative.py
"""

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    settings = {
        "model": "Alibaba-NLP/gte-modernbert-base",
        "encoder.code_length": 512,
        "corpus.strip_docs": True,
        "mesh.fsdp": 8,
        "train.batch_size": 2048,
        "train.learning_rate": 5e-5,
        "train.validations": 10,
        "train.checkpoint_every": 500,
        "train.keep_checkpoints": 2,
    }
    return load_config("generative", settings)
