"""How a `Relevance` shows itself in Jupyter. It is plain SVG, and so needs no matplotlib."""

from typing import TYPE_CHECKING

from walkwise._api.scenes import scene_of
from walkwise._drawing.graphs import graph_stage
from walkwise._drawing.names import Names
from walkwise._drawing.pages import notebook_page
from walkwise._errors import InvalidArgumentError

if TYPE_CHECKING:
    from walkwise._api.relevance import Relevance

_GRAPHS, _NODES, _WALKS = 8, 40, 3


def as_html(rel: "Relevance") -> str:
    if len(rel) > 1:
        try:
            first = rel.outputs()[:_GRAPHS].tolist(), rel.totals()[:_GRAPHS].tolist()
        except InvalidArgumentError as error:
            return notebook_page(repr(rel), None, [], f"No picture: {error}.")
        hint = f"A batch of {len(rel):,} graphs. rel[i] shows graph i."
        return notebook_page(repr(rel), None, list(zip(*first, strict=True)), hint)
    scene = scene_of(rel, Names(rel._view.types), walks=_WALKS, max_nodes=_NODES)
    return notebook_page(repr(rel), graph_stage(scene), [], "")
