import os
import pickle
import subprocess
import tomllib
from pathlib import Path

import psutil
import pytest
from distributed.diagnostics.plugin import SchedulerPlugin

import mcsim
from tests.execution.processes import listening, running, scheduler, scores_in, wait_until, worker
from tests.scenarios import command, files, write_toml

pytestmark = pytest.mark.services
CLUSTERS = Path(__file__).parents[2] / "cluster"


def shipped(name, folder, **options):
    """A shipped cluster file, pointed at this machine."""
    table = tomllib.loads((CLUSTERS / f"{name}.toml").read_text())
    table["options"] |= options
    return table | {"key_folder": str(folder)}


@pytest.mark.parametrize("size", [{"workers": 2}, {"adapt": {"minimum": 0, "maximum": 2}}], ids=str)
def test_slurm_with_a_job_cancelled_midway(slurm, study, tmp_path, size):
    (arguments, undisturbed), store = study, tmp_path / "s.zarr"
    table = shipped(
        "slurm",
        tmp_path,
        scheduler_options={"host": "127.0.0.1"},
        worker_extra_args=["--host", "127.0.0.1"],
    )
    del table["adapt"]
    write_toml(tmp_path / "slurm.toml", table | size)

    def jobs():
        return subprocess.check_output(
            ["squeue", "-h", "-t", "R", "-o", "%i"], env=slurm, text=True
        ).split()

    with running(
        *arguments, "--out", store, "--cluster", "slurm.toml", env=slurm, cwd=tmp_path
    ) as process:
        wait_until(lambda: scores_in(store) or process.poll() is not None)
        assert listening(process) == {"127.0.0.1"}
        subprocess.run(
            ["scancel", *(jobs() if "workers" in size else jobs()[:1])], env=slurm, check=True
        )
        assert not (store / "zarr.json").exists()
        _, messages = process.communicate(timeout=200)
    assert process.returncode == 0, messages
    assert files(store) == undisturbed
    assert "tls://" in next((tmp_path / "mcsim-logs").glob("*.err")).read_text()
    wait_until(lambda: not jobs())
    assert not list(tmp_path.glob(".mcsim-keys-*"))


def test_ssh(sshd, study, tmp_path):
    (server, login), (arguments, undisturbed), store = sshd, study, tmp_path / "s.zarr"
    local = {"host": "127.0.0.1"}
    table = shipped(
        "ssh",
        tmp_path,
        hosts=["127.0.0.1"] * 2,
        connect_options=login,
        scheduler_options=local,
        worker_options=local | {"n_workers": 2, "nthreads": 1},
    )
    with running(
        *arguments, "--out", store, "--cluster", write_toml(tmp_path / "ssh.toml", table)
    ) as process:
        wait_until(lambda: scores_in(store) or process.poll() is not None)
        assert listening(server) == {"127.0.0.1"}
        remote = psutil.Process(server.pid).children(recursive=True)
        lines = " ".join(" ".join(member.cmdline()) for member in remote)
        _, messages = process.communicate(timeout=200)
    assert process.returncode == 0, messages
    assert "tls://127.0.0.1" in lines and "PRIVATE" not in lines
    assert files(store) == undisturbed
    wait_until(
        lambda: not any(member.is_running() and member.status() != "zombie" for member in remote)
    )


class Wiretap(SchedulerPlugin):
    def __init__(self):
        self.tasks = b""

    def update_graph(self, scheduler, *, tasks, **_):
        self.tasks += pickle.dumps([scheduler.tasks[key].run_spec for key in tasks])


def test_s3_resumes_extends_and_leaks_no_credential(s3, study, tmp_path):
    (arguments, undisturbed), url = study, "s3://results/study/s.zarr"
    secrets = [os.environ[name].encode() for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]

    def objects():
        keys = [item["Key"] for item in s3.list_objects_v2(Bucket="results")["Contents"]]
        return {
            key.removeprefix("study/s.zarr/"): s3.get_object(Bucket="results", Key=key)[
                "Body"
            ].read()
            for key in keys
        }

    with (
        scheduler() as client,
        worker(client.scheduler.address, "a"),
        worker(client.scheduler.address, "b"),
    ):
        client.cluster.scheduler.add_plugin(wiretap := Wiretap())
        done = command("run", *arguments, "--out", url, "--scheduler", client.scheduler.address)
        assert done.returncode == 0, done.stderr
        logs = str(client.get_worker_logs()) + done.stderr
    assert objects() == undisturbed
    assert url.encode() in wiretap.tasks
    seen = wiretap.tasks + logs.encode() + pickle.dumps(mcsim.open_store(url))
    assert not any(secret in seen for secret in secrets)

    s3.put_object(Bucket="results", Key="study/s.zarr/score/c.0.0.0.0.0", Body=b"damaged")
    assert mcsim.status(url).damaged == 1
    assert command("run", url).returncode == 0
    assert objects() == undisturbed
    assert command("run", url, "--set", "detectors.energy.kind=energy").returncode == 0
    assert "energy" in command("summary", url).stdout
    assert (
        "not an mcsim store"
        in command("run", "hudson_canyon", "--out", "s3://results/study").stderr
    )
    assert "NoSuchBucket" in command("run", "hudson_canyon", "--out", "s3://absent/s.zarr").stderr


def test_a_disk_that_fills_during_the_run(study, tmp_path):
    (arguments, undisturbed), disk = study, tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=30m", "tmpfs", disk], check=True)
    try:
        with running(*arguments, "--out", disk / "s.zarr", "--workers", 1) as process:
            wait_until(lambda: scores_in(disk / "s.zarr"))
            (disk / "filler").write_bytes(bytes(20_000_000))
            _, messages = process.communicate(timeout=200)
        assert process.returncode == 1
        assert "no space is left" in messages and "Traceback" not in messages
        assert not mcsim.status(disk / "s.zarr").finished
        (disk / "filler").unlink()
        assert command("run", *arguments, "--out", disk / "s.zarr").returncode == 0
        assert files(disk / "s.zarr") == undisturbed
    finally:
        subprocess.run(["umount", disk], check=True)
