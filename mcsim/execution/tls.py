"""Certificates for a cluster that leaves loopback."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Security

from mcsim.errors import InputError


@contextmanager
def temporary_keys(parent: str) -> Iterator[Security]:
    """Keys go in private files. Dask would otherwise put them on command lines."""
    temporary = Security.temporary()
    try:
        folder = tempfile.TemporaryDirectory(
            prefix=".mcsim-keys-", dir=Path(parent).expanduser().absolute()
        )
    except OSError as error:
        raise InputError(f"key_folder = {parent!r}: {error.strerror}") from None
    with folder:
        certificate, key = Path(folder.name, "cert.pem"), Path(folder.name, "key.pem")
        for path, content in (
            (certificate, temporary.tls_ca_file),
            (key, temporary.tls_client_key),
        ):
            path.touch(0o600)
            path.write_text(content)
        with dask.config.set(tls_config(certificate, certificate, key)):
            yield Security()


def tls_config(authority: Path, certificate: Path, key: Path | None) -> dict[str, Any]:
    """Dask settings under which every role presents one certificate."""
    config: dict[str, Any] = {"require-encryption": True, "tls.ca-file": str(authority)}
    for role in ("client", "scheduler", "worker"):
        config |= {f"tls.{role}.cert": str(certificate), f"tls.{role}.key": key and str(key)}
    return {f"distributed.comm.{name}": value for name, value in config.items()}
