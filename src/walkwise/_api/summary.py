"""What `print(rel)` shows."""

import reprlib

from walkwise._api.view import View


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def summarise(view: View, output: float, total: float) -> str:
    solved, rows = view.solved, view.rows
    explained = solved.explained
    index, targets = explained.index[rows].tolist(), explained.target[rows].tolist()
    what = f"column {targets[0]}" if len(set(targets)) == 1 else f"columns {reprlib.repr(targets)}"
    if explained.contrast:
        what += " minus the mean of the others"
    what += f", of row {index[0]}" if len(index) == 1 else f", summed over {len(index):,} rows"
    if not index:
        what = "nothing: index= chose no row of this graph"
    elif explained.stripped:
        what += f", before the final {explained.stripped}"
    graph = f"{_count(view.nodes, 'node')}, {_count(solved.program.depth, 'hop')}"
    if view.graph is not None:
        graph += f" (graph {view.graph} of the batch)"
    share = f"{total / output:.1%} of the output" if output else "the output is 0"
    if abs(output - total) > 1e-4 * abs(output):
        share += f"; biases, constant inputs and zero denominators hold {output - total:.4g}"
    return (
        f"Relevance over {graph}\n"
        f"  explained  {what}\n"
        f"  rule       {solved.prepared.rule.given!r}\n"
        f"  output     {output:.6g}\n"
        f"  all walks  {total:.6g} ({share})"
    )
