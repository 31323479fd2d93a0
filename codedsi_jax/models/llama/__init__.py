"""Language models: Llama, Qwen, and the code models in their layouts."""
