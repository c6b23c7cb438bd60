"""`inerd merge`."""

from pathlib import Path

from inerd_train.settings import Precision, Switch


def merge(
    model: str,
    output: Path,
    /,
    *,
    base_model: str | None = None,
    precision: Precision | None = None,
    trust_remote_code: Switch = False,
) -> None:
    """Merge a LoRA adapter into its base, and save a plain Hugging Face model.

    Parameters
    ----------
    model
        A run folder, an adapter folder or a Hub id.
    output
        A new folder.
    base_model
        Where the adapter's base model is now.
    precision
        Default: bf16 if the base model is stored in it, else float32.
    trust_remote_code
        Run code from the model's repository.
    """
    from inerd_train.models.merging import merge_to_folder

    merge_to_folder(model, output, base_model, precision, trust_remote_code)
