"""The folder that `train` writes: code, weights and a description."""

import hashlib
import json
import os
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path

from safetensors.torch import save

from walkwise._atomic import replacing
from walkwise._cli.stock import FORMAT, Network
from walkwise._errors import InvalidArgumentError

CODE, WEIGHTS, INFO = "model.py", "weights.safetensors", "model.json"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def check_folder(folder: Path) -> None:
    """Refuses a folder where saving would fail, or replace what `train` did not write."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InvalidArgumentError(f"cannot write into {folder}: {existing} is not a folder")
    if not os.access(existing, os.W_OK):
        raise InvalidArgumentError(f"cannot write into {folder}: {existing} is read-only")
    try:
        info = json.loads((folder / INFO).read_bytes())
        hashes = dict(info["sha256"]) if info["format"] == FORMAT else {}
    except (OSError, ValueError, KeyError, TypeError):
        hashes = {}
    for path in (folder / name for name in (CODE, WEIGHTS, INFO)):
        if not os.path.lexists(path) or (path.name == INFO and hashes):
            continue
        if not path.is_file() or hashes.get(path.name) != _hash(path.read_bytes()):
            raise InvalidArgumentError(
                f"{path} is not as `walkwise train` wrote it, so it is left alone; "
                "move it, or choose another --out"
            )


def save_folder(network: Network, folder: Path) -> None:
    check_folder(folder)
    source = files("walkwise._cli").joinpath("stock.py").read_bytes()
    contents = {
        CODE: source + b"\n\nmodel = load(Path(__file__).parent)\n",
        WEIGHTS: save(network.state_dict()),
    }
    info = network.walkwise_info | {"sha256": {name: _hash(c) for name, c in contents.items()}}
    contents[INFO] = (json.dumps(info, indent=2) + "\n").encode()
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:  # None takes its place until all are written.
        for name, content in contents.items():
            drafts.enter_context(replacing(folder / name)).write_bytes(content)
