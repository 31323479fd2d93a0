"""The settings of pseudo-queries."""

from ml_collections import ConfigDict

from codedsi_jax.settings.declare import ModelSetting, Setting

SETTINGS = {
    "pseudo.count": Setting(
        int, 12, "How many queries to train on are made from each function's words.", least=0, most=1000
    ),
    "pseudo.generator": ModelSetting(
        str, "", "If set, a T5, Llama or Qwen that writes more queries from the code."
    ),
    "pseudo.generator_prompt": Setting(str, "", "Text that is put before the code that this model reads."),
    "pseudo.generated": Setting(int, 4, "How many queries it writes for each function.", least=1, most=100),
}


def writer_reads(config: ConfigDict) -> list[str]:
    if not config.pseudo.generator:
        return ["pseudo.generator"]
    return ["pseudo.generator", "pseudo.generator_prompt", "pseudo.generated"]
