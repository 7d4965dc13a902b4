"""Run a command on the login node of a throwaway two-node Slurm cluster.

    sudo .venv/bin/python tests/slurm/cluster.py COMMAND...

It needs root and Debian's slurmctld, slurmd, slurm-client, munge and iproute2. Each node has its own
host name, network and process ids. The nodes reach each other and nothing else, and share all files.
"""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

ADDRESSES = {"node1": "10.91.0.1", "node2": "10.91.0.2"}

SETTINGS = {
    "ClusterName": "hpcml",
    "SlurmctldHost": "node1",
    "SlurmUser": "root",
    # A requeued job waits out its credential, which by default takes two minutes.
    "AuthInfo": "socket={folder}/munge,cred_expire=5",
    "StateSaveLocation": "{folder}",
    "SlurmdSpoolDir": "{folder}/spool-%n",
    "SlurmctldPidFile": "{folder}/controller.pid",
    "SlurmdPidFile": "{folder}/%n.pid",
    "SlurmctldLogFile": "{folder}/controller.log",
    "SlurmdLogFile": "{folder}/%n.log",
    # No cgroups, so nothing tidies up after a job: the tests see whatever hpcml leaves running.
    "ProctrackType": "proctrack/linuxproc",
    "TaskPlugin": "task/none",
    "MpiDefault": "none",
    "MailProg": "/bin/true",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_CPU",
    "SlurmdParameters": "config_overrides",
    "SchedulerParameters": "sched_interval=1,bf_interval=1,batch_sched_delay=0",
    "KillWait": "15",
    "PreemptType": "preempt/partition_prio",
    "PreemptMode": "REQUEUE",
}
LAYOUT = """
NodeName=node[1-2] CPUs=4 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""
# A node's first process reaps orphans until its input closes. The kernel then ends all the others.
INIT = 'hostname "$1" && mount --bind "$2" /etc/hosts && ip link set lo up && echo up && { cat <&0 & wait; }'


class Node:
    def __init__(self, name, folder, stack):
        unshare = ["unshare", "--uts", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(
            subprocess.Popen([*unshare, "bash", "-c", INIT, name, name, folder / "hosts"], **pipes)
        )
        if not holder.stdout.readline():
            sys.exit("cannot make the nodes' namespaces: run as root")
        (init,) = psutil.Process(holder.pid).children()
        self.pid = init.pid

    def run(self, *command, **options):
        enter = [
            "nsenter",
            f"--target={self.pid}",
            "--uts",
            "--net",
            "--pid",
            "--mount",
            f"--wd={Path.cwd()}",
        ]
        return subprocess.run([*enter, *map(str, command)], **{"check": True, **options})


def start(folder, stack):
    hosts = {"localhost": "127.0.0.1", **ADDRESSES}
    (folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in hosts.items()))
    lines = "".join(f"{key}={value.format(folder=folder)}\n" for key, value in SETTINGS.items())
    (folder / "slurm.conf").write_text(lines + LAYOUT)
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "key").touch(mode=0o600)
    (folder / "key").write_bytes(secrets.token_bytes(64))
    os.environ |= {"SLURM_CONF": str(folder / "slurm.conf"), "HPCML_TEST_CLUSTER": str(folder)}
    os.environ["PATH"] += ":/usr/sbin"

    login, other = nodes = [Node(name, folder, stack) for name in ADDRESSES]
    cable = f"ip link add wire netns {login.pid} type veth peer name wire netns {other.pid}"
    subprocess.run(cable.split(), check=True)
    for node, address in zip(nodes, ADDRESSES.values(), strict=True):
        node.run("sh", "-c", f"ip address add {address}/24 dev wire && ip link set wire up")
    munge_files = {
        "key-file": "key",
        "socket": "munge",
        "pid-file": "m.pid",
        "log-file": "m.log",
        "seed-file": "m.seed",
    }
    flags = [f"--{option}={folder / name}" for option, name in munge_files.items()]
    login.run("munged", "--force", *flags, stderr=subprocess.DEVNULL)
    login.run("slurmctld")
    for node in nodes:
        node.run("slurmd")

    for _ in range(120):
        states = login.run("sinfo", "-hN", "-p", "main", "-o", "%T", capture_output=True, check=False).stdout
        if states.split() == [b"idle", b"idle"]:
            return login
        time.sleep(0.25)
    sys.exit("Slurm did not start:\n" + "".join(log.read_text() for log in folder.glob("*.log")))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as scratch, ExitStack() as nodes:
        status = start(Path(scratch), nodes).run(*sys.argv[1:], check=False).returncode
    sys.exit(status)
