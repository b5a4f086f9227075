"""Every conv layer of PyG obeys the laws, or is refused by name."""

import pytest

from benchmarks import support
from benchmarks.convs import NAMES

REFUSED = {"MeshCNNConv", "WLConv"}


@pytest.mark.parametrize("name", NAMES)
def test_the_layer_obeys_the_laws_or_is_refused(name):
    verdict = support.judge(name)
    if verdict.status == "not run":
        pytest.skip(verdict.note)
    assert verdict.status == ("refused" if name in REFUSED else "exact"), verdict.note
    if name in REFUSED:
        assert verdict.note.startswith("`aten.")
    assert f"| `{name}` | {verdict.status} | {verdict.hops} |" in support.TABLE.read_text("utf-8")
