"""How a launcher's ranks find one another and their cards."""

import os
import socket
from types import SimpleNamespace

import psutil
import pytest
import torch

from feint import device, distributed
from feint.config.train import TrainConfig
from feint.records import Part


def test_srun_with_only_a_count_of_tasks_has_an_address(monkeypatch):
    step = {
        "NTASKS": "4",
        "JOB_NAME": "job",
        "JOB_ID": "1234",
        "STEP_ID": "0",
        "STEP_NODELIST": "node[07-09]",
    }
    for name, value in step.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert distributed._launcher_address() == "tcp://node07:16234"
    monkeypatch.setenv("SLURM_STEP_ID", "1")
    assert distributed._launcher_address() != "tcp://node07:16234"


class Route:
    """Stands in for a socket on a host whose address on the cluster's network is 10.1.0.5."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def connect(self, address):
        self.own = "10.1.0.5" if address[0].startswith("10.1.") else "127.0.0.1"

    def getsockname(self):
        return self.own, 0


@pytest.mark.parametrize(
    ("own_name", "first_node", "as_the_other_knows_it", "chosen"),
    [
        ("127.0.1.1", "127.0.1.1", "10.1.0.5", "eth1"),  # this is the first node
        ("127.0.1.1", "10.1.0.4", "127.0.1.1", "eth1"),
        ("127.0.1.1", "127.0.1.1", "127.0.1.1", "lo"),  # one machine
        ("10.1.0.5", "10.1.0.4", "10.1.0.4", None),  # gloo's own choice is right
    ],
)
def test_gloo_listens_where_the_other_nodes_can_reach_it(
    monkeypatch, own_name, first_node, as_the_other_knows_it, chosen
):
    interfaces = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "eth1": "10.1.0.5"}
    listed = {name: [SimpleNamespace(address=address)] for name, address in interfaces.items()}
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: listed)
    monkeypatch.setattr(socket, "gethostbyname", lambda host: first_node if host == "first" else own_name)
    monkeypatch.setattr(socket, "socket", lambda **_: Route())
    shared = torch.distributed.HashStore()
    shared.set("meeting/1", as_the_other_knows_it)
    distributed._choose_interface(
        SimpleNamespace(host="first", set=shared.set, multi_get=shared.multi_get), Part(0, 2)
    )
    assert os.environ.get("GLOO_SOCKET_IFNAME") == chosen


def test_a_task_that_sees_only_its_own_card_tells_deepspeed_that_it_is_the_first(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"SLURM_LOCALID": "3", "GLOO_SOCKET_IFNAME": "lo"})
    monkeypatch.setattr(distributed, "local_device", lambda: torch.device("cuda", 0))
    with distributed.joined(TrainConfig(accelerator="cpu"), f"file://{tmp_path}/meeting"):
        assert os.environ["LOCAL_RANK"] == "0"
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(device, "_prove", lambda _: None)
    os.environ.update(RANK="3", WORLD_SIZE="4", LOCAL_RANK="3")
    assert device.local_device() == torch.device("cuda", 0)
