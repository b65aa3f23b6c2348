"""A real one-node SLURM with its own key, configuration, state and ports, on loopback.

`python -m tests.cluster.slurm` keeps one running, to try `feint submit` by hand.
"""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

SEARCHED = f"{os.environ.get('PATH', '')}:/usr/sbin"
PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "srun")

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
# A requeued job waits until its old credential has expired.
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=main Nodes=node Default=YES MaxTime=INFINITE State=UP
"""


def obstacle():
    """Why no cluster can be started here, if anything."""
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=SEARCHED)]:
        return f"{', '.join(missing)} not found: install slurm-wlm and munge"
    return "slurmd needs root" if os.geteuid() else None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds, explain=lambda: ""):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s\n{explain()}"
        time.sleep(0.2)
    return result


@contextmanager
def one_node_cluster():
    """Yield the environment variables under which SLURM's commands reach it."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        folder.chmod(0o755)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        ports, host = [free_port(), free_port()], socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(
            CONFIGURATION.format(folder=folder, ports=ports, host=host, user=getpass.getuser())
        )
        variables = {
            "SLURM_CONF": f"{folder}/slurm.conf",
            "MASTER_ADDR": "127.0.0.1",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        options = {"env": os.environ | variables, "stderr": stack.enter_context((folder / "log").open("a"))}

        def start(name, *arguments):
            daemon = subprocess.Popen([shutil.which(name, path=SEARCHED), *arguments], cwd=folder, **options)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        def ask(*command):
            return subprocess.run(command, stdout=subprocess.PIPE, text=True, **options).stdout.split()

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, 30, (folder / "log").read_text)
        (folder / "state").mkdir()
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node")
        wait_until(
            lambda: ask("sinfo", "--noheader", "--format=%T") == ["idle"], 60, (folder / "log").read_text
        )
        try:
            yield variables
        finally:
            ask("scancel", "--partition=main")
            wait_until(lambda: not ask("squeue", "--noheader"), 60)


if __name__ == "__main__":
    with one_node_cluster() as variables:
        print("export", *(f"{name}={value}" for name, value in variables.items()), flush=True)
        signal.pause()
