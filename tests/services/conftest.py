"""Real servers, started here and bound to loopback. `.ci/run` installs them; SLURM needs root."""

import getpass
import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import mcsim
from tests.execution.processes import listening, started, wait_until
from tests.scenarios import files

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
STUDY = {"ocean.draws": 12, "trials": 12_000}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="session")
def study(tmp_path_factory, client):
    """The arguments of `mcsim run` for the whale study, and its undisturbed store's files."""
    store = tmp_path_factory.mktemp("study") / "undisturbed.zarr"
    mcsim.run(mcsim.load("hudson_canyon", STUDY), store, client=client)
    return ["hudson_canyon", *(f"--set={key}={value}" for key, value in STUDY.items())], files(
        store
    )


@pytest.fixture
def slurm():
    """The environment in which SLURM's commands reach a cluster of this one machine."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        (folder / "key").write_bytes(os.urandom(64))
        (folder / "key").chmod(0o600)
        (folder / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={getpass.getuser()}
AuthInfo=socket={folder}/socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
KillWait=2
ReturnToService=2
SlurmdParameters=config_overrides
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=test Nodes=node Default=YES State=UP
""")
        env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        names = {
            "socket": "socket",
            "key-file": "key",
            "pid-file": "munge.pid",
            "seed-file": "seed",
        }
        munge = [
            "/usr/sbin/munged",
            "-F",
            "-f",
            *(f"--{flag}={folder / name}" for flag, name in names.items()),
        ]
        stack.enter_context(started(munge, **QUIET))
        wait_until((folder / "socket").exists)
        # The daemons bind to the address of the machine's name, so they get localhost as a name.
        for daemon in ("slurmctld -D", "slurmd -D -N node"):
            named = [
                "unshare",
                "--uts",
                "sh",
                "-c",
                f"hostname localhost && exec /usr/sbin/{daemon}",
            ]
            process = stack.enter_context(started(named, env=env, **QUIET))
            assert wait_until(lambda process=process: listening(process)) == {"127.0.0.1"}
        wait_until(
            lambda: (
                "idle" in subprocess.run(["sinfo"], env=env, capture_output=True, text=True).stdout
            )
        )
        yield env


@pytest.fixture
def sshd(tmp_path):
    """asyncssh's options for logging in to it."""
    for name in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True
        )
    port = free_port()
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "sshd_config").write_text(f"""
ListenAddress 127.0.0.1:{port}
HostKey {tmp_path}/host
AuthorizedKeysFile {tmp_path}/user.pub
PidFile none
StrictModes no
PasswordAuthentication no
UsePAM yes
""")
    with suppress(PermissionError):
        Path("/run/sshd").mkdir(exist_ok=True)
    with started(["/usr/sbin/sshd", "-D", "-f", tmp_path / "sshd_config"], **QUIET) as server:
        wait_until(lambda: listening(server))
        yield (
            server,
            {
                "port": port,
                "client_keys": [str(tmp_path / "user")],
                "known_hosts": str(tmp_path / "known"),
            },
        )


@pytest.fixture
def s3(monkeypatch):
    """moto's server, with a bucket called results."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "ACCESS_KEY_ID": "AKIDUMMYIDENTITY",
        "SECRET_ACCESS_KEY": "dummy-secret-never-to-be-seen",
        "DEFAULT_REGION": "us-east-1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    client = boto3.Session().client("s3")
    client.create_bucket(Bucket="results")
    yield client
    server.stop()
