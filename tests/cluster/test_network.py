"""Ray stays on loopback. Each command runs in a network namespace that leads nowhere, under strace."""

import ipaddress
import re
import shutil
import subprocess

import pytest

from tests.support import HPCML, write_yaml

pytestmark = pytest.mark.faults

# The namespace has a second interface and a default route, so that there is another address to pick.
SET_UP = """
ip link set lo up && ip link add outer type veth peer name sink &&
ip link set outer up && ip link set sink up &&
ip address add 192.0.2.1/24 dev outer && ip route add default dev outer && exec "$@"
"""
ISOLATED = ["unshare", "--net", "--map-root-user", "sh", "-c", SET_UP, "-"]
ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"')


def beyond_loopback(trace):
    """The calls that connect to, send to or listen on another address."""
    found, bound = [], {}
    for line in trace.splitlines():
        call = re.match(r"(\d+) +(\w+)\((\d+)", line)
        if call and call[2] == "listen":
            found += bound.get((call[1], call[3]), [])
        elif call:
            address = ADDRESS.search(line)
            outside = (
                bool(address) and not ipaddress.ip_address(address[2].removeprefix("::ffff:")).is_loopback
            )
            if call[2] == "bind":  # Ray finds free ports by binding them for a moment, without listening.
                bound[call[1], call[3]] = [line] * outside
            elif outside or (address and address[1] == "53"):
                found.append(line)
    return found


@pytest.fixture
def traced(tmp_path):
    if not shutil.which("strace") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs strace, iproute2 and the right to make a network namespace")

    def run(*command):
        strace = [
            "strace",
            "-f",
            "--seccomp-bpf",
            "-s0",
            "-o",
            "trace",
            "-e",
            "connect,bind,listen,sendto,sendmsg",
        ]
        subprocess.run([*ISOLATED, *strace, *map(str, command)], check=True, timeout=300)
        return (tmp_path / "trace").read_text()

    return run


def test_the_trace_would_show_a_stray_socket(traced):
    code = "from socket import *; create_server(('', 0)); socket(type=SOCK_DGRAM).connect(('192.0.2.1', 9))"
    assert len(beyond_loopback(traced(HPCML[0], "-c", code))) == 2


@pytest.mark.parametrize(
    "words", [("train", "--workers", 2), ("sweep", "--space", "space.yaml", "--trials", 2)]
)
def test_a_local_job_connects_to_and_listens_on_loopback_only(traced, recipe, tmp_path, words):
    write_yaml(tmp_path / "space.yaml", lr={"uniform": [0.01, 0.1]})
    trace = traced(*HPCML, words[0], recipe, *words[1:], "--cpus", 2)
    assert "listen(" in trace and "127.0.0.1" in trace
    assert beyond_loopback(trace) == []
