"""Fetching a model's files from the Hugging Face Hub, once."""

import json
from collections.abc import Sequence
from pathlib import Path

from fewlabel.common.errors import InputError, first_line

OFFLINE = "Connect and unset HF_HUB_OFFLINE, give a local folder with --encoder, or for images use --train scratch."


def fetch(name: str, patterns: Sequence[str]) -> Path:
    """The folder with the files of `repository` or `repository@revision`. A whole one is found without the network."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        repository, revision = _repository_and_revision(name)
        config = try_to_load_from_cache(repository, "config.json", revision=revision)
        if isinstance(config, str) and _is_whole(Path(config).parent, repository, patterns):
            return Path(config).parent
        folder = Path(snapshot_download(repository, revision=revision, allow_patterns=list(patterns)))
        if _is_whole(folder, repository, patterns):
            return folder
        reason = f"the Hub cannot be reached to confirm that {folder} is whole. {OFFLINE}"
    except Exception as error:  # The hub's client raises many kinds of error, by cause and by version.
        reason = _cause_and_fix(error)
    raise InputError(f"Cannot fetch the encoder {name!r}: {reason}")


def _repository_and_revision(name: str) -> tuple[str, str | None]:
    repository, _, revision = name.removeprefix("hf-hub:").removeprefix("hf_hub:").partition("@")
    if "/" not in repository:
        import timm

        known = timm.is_model(repository) and timm.get_pretrained_cfg(repository)
        repository = (known and known.hf_hub_id) or repository
    return repository, revision or None


def _is_whole(snapshot: Path, repository: str, patterns: Sequence[str]) -> bool:
    """By the list of the repository's files, which the client stores before it downloads any."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError
    from huggingface_hub.utils import filter_repo_objects

    try:
        names = [file.path for file in get_cached_repo_tree(repository, revision=snapshot.name)]
    except CachedRepoTreeNotFoundError:
        # Another program filled the cache. Only of a timm model do we know all the files without a list.
        config, weights = snapshot / "config.json", snapshot / "model.safetensors"
        return config.is_file() and weights.is_file() and "architecture" in json.loads(config.read_bytes())
    return all((snapshot / name).is_file() for name in filter_repo_objects(names, allow_patterns=list(patterns)))


def _cause_and_fix(error: BaseException) -> str:
    from huggingface_hub import errors

    # The client reports a miss in its cache, with the Hub's answer as the cause.
    while isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    match error:
        case errors.GatedRepoError():
            return "it is gated. Accept its terms on its page on the Hub, then run `hf auth login` or set HF_TOKEN."
        case errors.RevisionNotFoundError():
            return "it has no such revision. Check the branch, tag or commit after the @."
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return "there is no such folder, nor such a model on the Hub. Check the name, or if private set HF_TOKEN."
        case errors.HfHubHTTPError():
            return (
                f"the Hub answered with status {error.response.status_code}. "
                "Check the name and HF_TOKEN, try again later, or give a local folder with --encoder."
            )
        case OSError() if error.errno and not isinstance(error, ConnectionError | TimeoutError):
            return f"{first_line(error)}. Make room for it, or set HF_HOME to another folder."
    return f"the Hub cannot be reached ({type(error).__name__}), and the download is not complete. {OFFLINE}"
