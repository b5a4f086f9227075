"""Orders a REDDIT graph with the paper's GIN-5: python -m benchmarks.large_order --nodes 3000"""

import argparse
import resource
import sys
import time

import torch

import walkwise as ww
from benchmarks import paper


def peak_megabytes():
    scale = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / scale


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=3000, help="takes the graph nearest in size")
    parser.add_argument("--alpha", type=float, default=0.0)
    options = parser.parse_args()
    if not paper.PAPER.is_dir():
        parser.error("the paper's files are absent; set WALKWISE_DATA")
    torch.set_num_threads(1)
    x, edge_index = paper.graph_of_size("reddit", options.nodes)
    model = paper.PaperGIN(paper.layers("gin-5-reddit"))
    rel = ww.explain(model, x, edge_index, target=0, rule="paper")
    rel.subgraph([0], 0.5)  # loads the kernels
    memory, start = peak_megabytes(), time.process_time()
    order = rel.order(options.alpha)
    seconds, memory = time.process_time() - start, peak_megabytes() - memory
    assert sorted(order.tolist()) == list(range(len(x)))
    print(
        f"{len(x):,} nodes, {edge_index.shape[1]:,} edges, largest degree "
        f"{int(edge_index[0].bincount().max()):,}, α = {options.alpha}: "
        f"{seconds:.1f} s of processor time, peak memory up by {memory:.0f} MB"
    )


if __name__ == "__main__":
    main()
