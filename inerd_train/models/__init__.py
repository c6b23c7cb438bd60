"""Finding, loading, running and saving a language model, with or without LoRA."""
