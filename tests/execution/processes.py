"""Real processes for the tests of failure, and waiting for what they do."""

import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.scenarios import MCSIM


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.002)
    return result


def scores_in(store):
    return sorted(path for path in Path(store).glob("score/c.*") if path.suffix != ".partial")


def kill(process):
    """It and its children."""
    with suppress(psutil.NoSuchProcess):
        for member in [*psutil.Process(process.pid).children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def started(argv, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen([*map(str, argv)], **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill(process)


def running(*arguments, **options):
    return started([*MCSIM, "run", *arguments], **options)


def worker(address, name, setup="", prefix=(), **options):
    """A Dask worker in a process of its own, which first runs `setup`."""
    script = f"{setup}\nfrom distributed.cli.dask_worker import main\nmain()"
    flags = [
        "--no-nanny",
        "--no-dashboard",
        "--nthreads=1",
        "--host=127.0.0.1",
        "--dashboard-address=127.0.0.1:0",
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return started(
        [*prefix, sys.executable, "-c", script, address, f"--name={name}", *flags],
        **quiet | options,
    )


@contextmanager
def scheduler(**options):
    from distributed import Client, LocalCluster

    pages = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    options = {"protocol": "tcp://", "host": "127.0.0.1"} | pages | options
    with (
        LocalCluster(n_workers=0, processes=False, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def listening(process):
    """The addresses on which it and its children accept connections."""
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    sockets = [socket for member in family for socket in member.net_connections()]
    return {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}
