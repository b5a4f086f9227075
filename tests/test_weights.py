"""--model and --weights."""

import argparse
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file, save_model
from torch import nn

import walkwise as ww
from walkwise._io.models import load_model, weights_hash

CODE = """\
from __future__ import annotations
from dataclasses import dataclass
import torch
from torch import Tensor, nn
from torch_geometric.nn import BatchNorm, GCNConv, MessagePassing

print("chatter")

@dataclass
class Sizes:
    width: int = 4

class Conv(MessagePassing):
    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.propagate(edge_index, x=x)

    def message(self, x_j: Tensor) -> Tensor:
        return 2 * x_j

class Net(nn.Module):
    def __init__(self, inputs=3, scale=1):
        super().__init__()
        self.first, self.second, self.scale = GCNConv(inputs, Sizes().width), Conv(), scale
        self.norm, self.head = BatchNorm(4), nn.Linear(4, 2)

    def forward(self, x, edge_index):
        return self.scale * self.head(self.norm(self.second(self.first(x, edge_index), edge_index)))

def lazy():
    net = Net(-1)
    net.head = nn.LazyLinear(2)
    return net

def tied():
    net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    net[1].weight = net[0].weight
    return net

def sized(width):
    return Net(width)

def broken():
    return 1 / 0

number = 3
model = Net()
"""
INPUTS = torch.arange(9.0).reshape(3, 3), torch.tensor([[0, 1, 2], [1, 2, 0]])


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def file(tmp_path):
    (tmp_path / "model.py").write_text(CODE)
    return tmp_path / "model.py"


@pytest.fixture
def trained(file):
    with pytest.warns(ww.WalkwiseWarning, match="random initial weights.*--weights"):
        model = load_model(f"{file}:Net")
    model.norm.module.running_mean += 1
    return model


def prefixed(state, prefix):
    return {prefix + name: value for name, value in state.items()}


class AttributeDict(dict):
    """Lightning keeps hyperparameters in one of these."""


SAVED = {
    "plain": lambda state: state,
    "wrapped": lambda state: {"model_state_dict": state, "epoch": 3, "best": np.float64(0.9)},
    "any name": lambda state: {"gnn": state, "optimizer": {"state": {}}},
    "parallel and compiled": lambda state: prefixed(state, "module._orig_mod."),
    "lightning": lambda state: {
        "state_dict": prefixed(state, "model.") | {"loss_fn.pos_weight": torch.ones(1)},
        "hyper_parameters": AttributeDict(args=argparse.Namespace(a=1), root=Path("a")),
    },
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("name", ["Net", "model", "lazy"])
def test_weights_load_from_checkpoints(file, trained, form, name, capsys):
    torch.save(SAVED[form](trained.state_dict()), path := file.with_name("a.ckpt"))
    model = load_model(f"{file}:{name}", path)
    assert not model.training
    assert torch.equal(model(*INPUTS), trained(*INPUTS))
    assert weights_hash(model) == weights_hash(trained)
    assert capsys.readouterr().out == ""


def test_safetensors_old_checkpoints_and_shared_weights(file, trained):
    save_file(trained.state_dict(), path := file.with_name("weights"))
    assert torch.equal(load_model(str(file), path)(*INPUTS), trained(*INPUTS))
    torch.save(trained.state_dict(), path, _use_new_zipfile_serialization=False)
    assert torch.equal(load_model(str(file), path)(*INPUTS), trained(*INPUTS))
    tied = sys.modules[type(trained).__module__].tied()
    save_model(tied, path)
    assert torch.equal(load_model(f"{file}:tied", path)[1].weight, tied[1].weight)
    assert not (file.parent / "__pycache__").exists()


def test_a_folder_that_loads_its_own_weights_gets_no_warning(file, trained):
    torch.save(trained.state_dict(), file.with_name("w.pt"))
    file.write_text(
        CODE + "model.load_state_dict(torch.load(__file__.replace('model.py', 'w.pt')))\n"
        "model.walkwise_info = {'a': 1}\n"
    )
    model = load_model(str(file.parent))
    assert (weights_hash(model), model.walkwise_info) == (weights_hash(trained), {"a": 1})


def test_the_hash_sees_one_changed_value(trained):
    before = weights_hash(trained)
    trained.norm.module.running_var[3] += 1e-6
    assert len({before, weights_hash(trained), weights_hash(trained.bfloat16())}) == 3


def test_two_files_of_one_name_stay_apart(file, trained, tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "model.py").write_text(CODE.replace("x_j", "x_i"))
    save_file(trained.state_dict(), path := tmp_path / "a.safetensors")
    x, edge_index = INPUTS
    assert torch.equal(load_model(str(other), path).second(x, edge_index), 2 * x)
    assert torch.equal(load_model(str(file), path).second(x, edge_index), 2 * x.roll(1, 0))


def test_a_file_imports_its_neighbours_and_sees_no_arguments(tmp_path):
    (folder := tmp_path / "walkwise_test_package").mkdir()
    (folder / "__init__.py").touch()
    (folder / "sizes.py").write_text("A = 2")
    (folder / "walkwise_test_sibling.py").write_text("B = 3")
    (folder / "my net.py").write_text(
        "import argparse, torch\nfrom .sizes import A\nfrom walkwise_test_sibling import B\n"
        "argparse.ArgumentParser().parse_args()\nmodel = torch.nn.Flatten(A, B)\n"
    )
    model = load_model(str(folder / "my net.py"))
    assert (model.start_dim, model.end_dim) == (2, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s.pop("head.bias"), "the file lacks 'head.bias'"),
        (lambda s: s.update(extra=torch.ones(1)), "the model lacks 'extra'"),
        (lambda s: s.update({"head.bias": torch.ones(5)}), r"head.bias is \[5\] .* \[2\] in the"),
        (lambda s: s.update(prefixed(s, "teacher.")), "the model lacks 'teacher."),
    ],
)
def test_weights_that_do_not_fit_are_refused_by_name(file, trained, change, message):
    change(state := trained.state_dict())
    torch.save(state, path := file.with_name("a.pt"))
    with pytest.raises(ww.InvalidArgumentError, match=message):
        load_model(f"{file}:Net", path)


def test_a_head_outside_the_prefix_is_not_dropped(file, trained):
    state = prefixed(trained.state_dict(), "model.") | {"classifier.weight": torch.ones(1)}
    torch.save(state, path := file.with_name("a.pt"))
    with pytest.raises(ww.InvalidArgumentError, match=r"the model lacks 'classifier\.weight'"):
        load_model(f"{file}:Net", path)


def test_a_whole_model_needs_the_flag(file, trained, monkeypatch):
    path = file.with_name("whole.pt")
    with monkeypatch.context() as patch:  # as a training script pickles it
        script = types.ModuleType("__main__")
        for kind in (type(trained), type(trained.second)):
            patch.setattr(kind, "__module__", "__main__")
            setattr(script, kind.__name__, kind)
        patch.setitem(sys.modules, "__main__", script)
        trained.scale = 3
        torch.save(trained, path)
    for arguments in ((f"{file}:Net", path), (str(path),)):
        with pytest.raises(ww.InvalidArgumentError, match="--allow-pickle"):
            load_model(*arguments)
    model = load_model(f"{file}:Net", path, allow_pickle=True)
    assert torch.equal(model(*INPUTS), trained(*INPUTS))
    with pytest.raises(ww.InvalidArgumentError, match=r"needs __main__\.Net.* FILE\.py:Net"):
        load_model(str(path), allow_pickle=True)
    torch.save(linear := nn.Linear(2, 2), path)
    assert torch.equal(load_model(str(path), allow_pickle=True).weight, linear.weight)


def test_a_checkpoint_runs_no_code_without_the_flag(file, trained):
    marker = file.with_name("marker")

    class Copies:
        def __reduce__(self):
            return shutil.copyfile, (str(file), str(marker))

    torch.save({"state_dict": trained.state_dict(), "a": Copies()}, path := file.with_name("a.pt"))
    assert weights_hash(load_model(str(file), path)) == weights_hash(trained)
    assert not marker.exists()
    load_model(str(file), path, allow_pickle=True)
    assert marker.exists()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("{file}:Nett", "defines no 'Nett'; it has .*'Net'.*'model'"),
        ("{file}:sized", "without arguments .*width"),
        ("{file}:broken", r"model.py, line \d+: ZeroDivisionError"),
        ("{file}:number", "must be a torch module"),
        ("{file}x.py:Net", "there is no file"),
        ("Net", "FILE.py:NAME"),
    ],
)
def test_bad_models(file, spec, message):
    with pytest.raises(ww.InvalidArgumentError, match=message):
        load_model(spec.format(file=file))


@pytest.mark.parametrize(
    ("code", "message"),
    [("def f(:", "SyntaxError.*line 1"), ("\nimport absent_", "line 2"), ("exit(1)", "__main__")],
)
def test_a_file_that_fails(file, code, message):
    file.write_text(code.replace("exit(1)", "raise SystemExit(1)"))
    with pytest.raises(ww.InvalidArgumentError, match=message):
        load_model(str(file))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "neither"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"PK\x03\x04 cut", "cut short"),
        (b"\x40\0\0\0\0\0\0\0{", "cannot read the weights"),
    ],
)
def test_bad_weights(file, content, message):
    path = file.with_name("a.pt")
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ww.InvalidArgumentError, match=message):
        load_model(str(file), path)
