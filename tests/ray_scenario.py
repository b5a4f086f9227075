"""Starts a Ray cluster and runs two jobs on it, and without it. test_ray.py isolates it."""

import os
import socket
import sys
from pathlib import Path
from unittest import mock

import psutil
from ray._private.node import Node
from ray.cluster_utils import Cluster


def jobs(address, place):
    import walkwise as ww
    from walkwise._cli.main import app
    from walkwise._fragments import study
    from walkwise._io.code import load_object

    study._PART_SIZE[True] = 8
    command = ["fragments", "library.smi", "--model", "mine.py:build", "--featuriser"]
    command += ["mine.py:featurise", "--out", f"{place}.parquet", "--parts", f"{place}-matches"]
    assert not app(command + ["--ray", address] * bool(address), standalone_mode=False)

    model, size = load_object("mine.py:build", "")(), 2
    ww.batch.explain(
        model,
        "library.smi",
        f"{place}-rows",
        lambda rel, item: {"first": rel.subgraph(range(size), 0.5), "process": os.getpid()},
        reading={"featuriser": "mine.py:featurise"},
        part_size=7,
        ray=address,
    )


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "it needs its own network"
    # Even with no dashboard, Ray would start that process, which looks names up and asks the
    # clouds' metadata services where it is.
    mock.patch.object(Node, "start_api_server").start()
    cluster = Cluster()
    try:
        cluster.add_node(
            node_ip_address="127.0.0.1",
            num_cpus=1,
            resources={"TPU": 0},  # or Ray would ask the cloud about any that it finds
            object_store_memory=80 * 2**20,
            include_dashboard=False,
            no_monitor=True,
        )
        listening = {c.laddr.ip for c in psutil.net_connections() if c.status == "LISTEN"}
        assert listening <= {"127.0.0.1", "::ffff:127.0.0.1"}, listening
        os.environ["DRIVER"] = str(os.getpid())  # after the start, so that no worker has it
        os.chdir(Path(sys.argv[1]))
        jobs(cluster.address, "there")
        jobs(None, "here")
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main()
