"""The Zarr store: its layout, its chunks, their verification and publishing."""

from mcsim.store.reading import Status, open_store, status

__all__ = ["Status", "open_store", "status"]
