"""Runs a command against a Ray cluster of two nodes. Start it only under `unshare -n`."""

import fcntl
import socket
import struct
import subprocess
import sys

SET_INTERFACE_FLAGS, UP = 0x8914, 1

if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as control:
        fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))

    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        address = f"hydra.launcher.ray.init.address={cluster.address}"
        status = subprocess.run([*sys.argv[1:], address]).returncode
    finally:
        cluster.shutdown()
    sys.exit(status)
