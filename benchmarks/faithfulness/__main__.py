"""Chooses the default rule on validation graphs, and tests it against other explainers."""

import argparse
from pathlib import Path

import torch

from benchmarks.faithfulness import data, report, run

RESULTS = Path(__file__).resolve().parents[1] / "results" / "faithfulness"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faithfulness", description=__doc__)
    parser.add_argument(
        "--folder", type=Path, default=RESULTS, help="keeps models and rows; empty it to start anew"
    )
    plan = run.Plan(parser.parse_args().folder)
    for path in data.SOURCES.values():
        if not path.exists():
            parser.error(f"{path} is absent; WALKWISE_DATA names the folder with data/ and paper/")
    torch.set_num_threads(1)
    validation, (rule, mode, alpha) = run.validate(plan)
    print(report.everything(plan, validation, run.test(plan, rule, alpha), (rule, mode, alpha)))


if __name__ == "__main__":
    main()
