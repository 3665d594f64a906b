"""A real Ray cluster, which stays on this machine's loopback."""

import contextlib
import os
import secrets
import tempfile
from unittest import mock

import psutil

from tests.processes import is_alive, wait_until, wait_until_gone

_ENVIRONMENT = {
    # Despite its name, this holds on Linux too: Ray takes 127.0.0.1 and looks for no other address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}


class LocalCluster:
    """Each node has one CPU, and claims one GPU, which nothing checks."""

    def __init__(self, cluster):
        self._cluster = cluster
        self.processes = []

    @property
    def address(self):
        return self._cluster.address

    def add_node(self):
        before = psutil.Process().children()
        node = self._cluster.add_node(
            node_ip_address="127.0.0.1",
            num_cpus=1,
            num_gpus=1,
            resources={"TPU": 0},  # Ray would ask the cloud's metadata service about any it found.
            object_store_memory=80 * 2**20,
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
        )
        self.processes += [each for each in psutil.Process().children() if each not in before]
        return node

    def kill(self, node):
        """Kill the node's raylet, and wait for all that ran on it to follow."""
        (raylet,) = node.all_processes["raylet"]
        below = psutil.Process(raylet.process.pid).children(recursive=True)
        self._cluster.remove_node(node, allow_graceful=False)
        wait_until_gone(below)

    def all_processes(self):
        alive = [each for each in self.processes if is_alive(each)]
        return alive + [child for each in alive for child in each.children(recursive=True)]


@contextlib.contextmanager
def local_cluster():
    """Yield a cluster that has its head node."""
    with (
        tempfile.TemporaryDirectory(prefix="ray") as folder,  # Sockets need a short path.
        mock.patch.dict(
            os.environ, _ENVIRONMENT, RAY_TMPDIR=folder, RAY_AUTH_TOKEN=secrets.token_hex()
        ),
    ):
        from ray._private import node, ray_constants
        from ray.cluster_utils import Cluster

        assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported without those variables"
        # Even with no dashboard and no statistics, this server asks the clouds' metadata services.
        with mock.patch.object(node.Node, "start_api_server"):
            rays_own = Cluster(shutdown_at_exit=False)
            cluster = LocalCluster(rays_own)
            try:
                cluster.add_node()
                yield cluster
            finally:
                started = cluster.all_processes()
                rays_own.shutdown()
                wait_until(lambda: not any(map(is_alive, started)), "Ray's processes are gone")
