"""Finding a published model's files."""

import pathlib


def fetch(model, file):
    """The path of one file of a model, which is a folder or a name on Hugging Face."""
    if pathlib.Path(model).is_dir():
        return pathlib.Path(model, file)
    from huggingface_hub import hf_hub_download

    return pathlib.Path(hf_hub_download(str(model), file))
