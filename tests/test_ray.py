"""The same results from a real Ray cluster, which lives in a network with only loopback."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import walkwise as ww
from benchmarks.library import MoleculeGIN, generated_smiles

LAYERS = """
import os

from torch import nn
from torch_geometric.nn import MessagePassing

assert "DRIVER" in os.environ, "a worker imported the user's file"


class Conv(MessagePassing):
    def __init__(self):
        super().__init__(aggr="mean")
        self.own, self.other = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, x, edge_index):
        return self.own(x) + self.propagate(edge_index, x=x)

    def message(self, x_j):
        return self.other(x_j)
"""
MINE = """
import os
import signal
from pathlib import Path

import torch
from layers import Conv
from torch import nn
from torch_geometric.nn import GCNConv, Sequential, global_add_pool
from torch_geometric.utils import from_rdmol

assert "DRIVER" in os.environ, "a worker imported the user's file"
GRAVE = str(Path(__file__).with_name("grave"))


def featurise(mol):
    if mol.GetNumAtoms() == 3 and "DRIVER" not in os.environ and not os.path.exists(GRAVE):
        Path(GRAVE).write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)
    data = from_rdmol(mol)
    data.x = data.x.float() / 8
    return data


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        steps = [(GCNConv(9, 8), "x, e -> x"), nn.ReLU(), (Conv(), "x, e -> x"), nn.ReLU()]
        self.body, self.head = Sequential("x, e", steps), nn.Linear(8, 2)

    def forward(self, data):
        return self.head(global_add_pool(self.body(data.x, data.edge_index), data.batch))


def build():
    torch.manual_seed(0)
    return Net()
"""


def isolated():
    """The start of a command that runs the rest in a new network namespace."""
    reason = "Ray is not installed"
    if find_spec("ray"):
        reason = "there is no `unshare` and `ip` that can make a network with only loopback"
        for flags in ("-n", "-rn") if shutil.which("unshare") else ():
            start = ["unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
            if subprocess.run([*start, "true"], capture_output=True, check=False).returncode == 0:
                return start
    (pytest.fail if os.environ.get("WALKWISE_REQUIRE_RAY") == "1" else pytest.skip)(reason)


def test_ray_gives_the_same_results_though_a_worker_dies(tmp_path):
    start, home, user = isolated(), tmp_path / "home", tmp_path / "user"
    home.mkdir()
    user.mkdir()
    # With this file, Ray's usage module has no need to ask a cloud's metadata service.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    (user / "layers.py").write_text(LAYERS)
    (user / "mine.py").write_text(MINE)
    smiles = list(generated_smiles(70))  # more parts than one round takes
    smiles[20], smiles[41] = "CCO", "C1CC"
    (user / "library.smi").write_text("".join(f"{s} m{at}\n" for at, s in enumerate(smiles)))
    with (
        tempfile.TemporaryDirectory() as short,  # tmp_path is too long for the path of a socket
        (tmp_path / "log").open("w") as log,
    ):
        settings = {name: v for name, v in os.environ.items() if not name.startswith("RAY_")} | {
            "HOME": str(home),
            "RAY_TMPDIR": short,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: loopback, with no probing
            "RES_OPTIONS": "attempts:0",  # no DNS
            "OMP_NUM_THREADS": "1",
        }
        command = [*start, sys.executable, Path(__file__).with_name("ray_scenario.py"), user]
        child = subprocess.Popen(
            command, env=settings, cwd=home, stdout=log, stderr=log, start_new_session=True
        )
        try:
            child.wait(600)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    assert child.returncode == 0, (tmp_path / "log").read_text()

    assert int((user / "grave").read_text()) != child.pid
    for name in (".parquet", "-matches", "-rows"):
        here, there = (pd.read_parquet(user / f"{place}{name}") for place in ("here", "there"))
        if name == "-rows":
            assert set(here.pop("process")) == {child.pid}
            assert child.pid not in set(there.pop("process"))
            assert list(there["row"]) == [row for row in range(70) if row != 41]
        assert len(here) > 20
        pd.testing.assert_frame_equal(here, there, rtol=1e-5, atol=1e-7)
    (skipped,) = ww.batch.Result(user / "there-matches", 70, 69).skipped()
    assert (skipped.line, skipped.text) == (42, "C1CC")


@pytest.mark.parametrize("address", ["local", "", "ray://127.0.0.1:10001", 6379])
def test_no_cluster_is_ever_started(address, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", ModuleType("ray"))  # so that none can be
    graph = Data(x=torch.ones(2, 9).long(), edge_index=torch.tensor([[0, 1], [1, 0]]))
    with pytest.raises(ww.InvalidArgumentError, match="HOST:PORT of a running cluster"):
        ww.batch.explain(MoleculeGIN(4), [graph], tmp_path / "out", ray=address)
    assert not (tmp_path / "out").exists()
