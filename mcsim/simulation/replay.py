"""The audio of any stored trial, made again from its coordinates."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pydantic import ValidationError

from mcsim.arrays import Array
from mcsim.errors import InputError, suggest
from mcsim.parameters import InputFile, plain
from mcsim.scenario import Scenario, Trials
from mcsim.scenario.messages import explain
from mcsim.scenario.sweep import parse_sweep, table_at
from mcsim.simulation.blocks import tile_maker
from mcsim.simulation.experiment import Experiment
from mcsim.simulation.reception import is_silent, propagate, shortest_window
from mcsim.simulation.streams import LabelledStream, StreamTile
from mcsim.simulation.tiles import Tile


def replay(ds: xr.Dataset, *, trial: int | None = None, **coordinates: Any) -> xr.DataArray:
    """One trial's audio: with `snr`, at unit noise variance; with physical levels, in µPa.

    Name `hypothesis`, `draw`, `trial`, `snr` and each swept dimension, unless `ds` has only one.
    For snaps it is the stream up to the end of the trial's frame.
    """
    ds = select_one(ds, coordinates, keep=("detector", "trial"))
    trials = json.loads(ds.attrs["scenario"])["trials"]
    if trial is None:
        if "trial" not in ds.coords or ds["trial"].size > 1:
            raise InputError("say which trial, for example trial=0")
        trial = ds["trial"].item()
    if int(trial) != trial or not 0 <= trial < trials:
        raise InputError(f"trial = {trial}: the store has trials 0 to {trials - 1}")
    experiment, heard, amplitude = restore(ds)
    tile, row = divmod(int(trial), experiment.tile_size)
    made = tile_maker(experiment, heard, int(ds["draw"]))(tile, None)
    audio = made.audio(amplitude, int(ds["hypothesis"]), row)
    rate = experiment.setting.sample_rate
    time = xr.Variable("time", np.arange(len(audio)) / rate, {"units": "s"})
    attrs = {"sample_rate": rate, "units": "µPa" if experiment.setting.physical else "1"}
    return xr.DataArray(audio, {"time": time}, "time", "audio", attrs)


def example_stream(source: Scenario | xr.Dataset, draw: int = 0, tile: int = 0) -> LabelledStream:
    """One stream of a snap study, at its first sweep point and SNR."""
    if isinstance(source, xr.Dataset):
        first = dict.fromkeys(source["score"].dims, 0) | {"draw": draw}
        ds = source.isel(first, missing_dims="ignore")
        experiment, heard, amplitude = restore(ds)
        draw = int(ds["draw"])
    else:
        experiment, heard = _propagate_one(source, draw)
        amplitude = source.first.amplitudes[0]
    made: Tile = tile_maker(experiment, heard, draw)(tile, None)
    if not isinstance(made, StreamTile):
        raise InputError('this needs a stream of snaps: a scenario with source.kind = "snaps"')
    return made.labelled(amplitude)


def select_one(ds: xr.Dataset, coordinates: dict[str, Any], keep: tuple[str, ...]) -> xr.Dataset:
    """`ds` at one value of each dimension of its scores, but those to `keep`."""
    for name, value in coordinates.items():
        if name not in ds.coords:
            names = map(str, ds["score"].dims)
            raise InputError(f"the store has no dimension {name!r}. {suggest(name, names)}")
        present = np.atleast_1d(ds[name].values).tolist()
        if value not in present:
            shown = present if len(present) <= 12 else f"{present[0]} to {present[-1]}"
            raise InputError(f"{name} = {value!r} is not in the store, which has {shown}")
        ds = ds.sel({name: value}) if name in ds.dims else ds
    free = [str(dim) for dim in ds["score"].dims if dim not in keep]
    if several := [dim for dim in free if ds.sizes[dim] > 1]:
        example = ", ".join(f"{dim}={ds[dim].values.tolist()[0]!r}" for dim in several)
        raise InputError(f"say which {' and '.join(several)}, for example {example}")
    return ds.isel(dict.fromkeys(free, 0))


def restore(ds: xr.Dataset) -> tuple[Experiment, Array, float]:
    """The experiment, what was heard and the amplitude, at one point, SNR and draw of a store."""
    table = plain(json.loads(ds.attrs["scenario"]))
    axes = parse_sweep(table.pop("sweep", {}))
    table = table_at(table, axes, [axis.labels.index(ds[axis.name].item()) for axis in axes])
    table = {key: value for key, value in table.items() if key in Trials.model_fields}
    names = [table[part]["file"] for part in ("source", "noise") if "file" in table.get(part, {})]
    files = {name: _input_file(ds, name) for name in names}
    try:
        setting = Trials.model_validate(table, context={"files": files})
    except ValidationError as error:
        raise InputError(explain(error, Trials)) from None
    length = round(float(ds["window_length"]) * setting.sample_rate)
    heard = np.array([ds[name].values for name in ("received", "response") if name in ds])
    level = setting.snr_values.index(ds[setting.snr_key].item()) if setting.snr_key else 0
    segments = int(ds["noise_segments"]) if "noise_segments" in ds else 1
    return Experiment(setting, length, segments), heard, setting.amplitudes[level]


def _input_file(ds: xr.Dataset, name: str) -> InputFile:
    """The file that the run read: where it was then, or in the current folder."""
    recorded = json.loads(ds.attrs["inputs"])[name]
    for path in (recorded["path"], name, Path(name).name):
        if Path(path).is_file() and (file := InputFile.read(path)).sha256 == recorded["sha256"]:
            return file
    raise InputError(
        f"this needs {name} as the run read it, and {recorded['path']} is gone or has changed. "
        "Put the original there, or in the current folder."
    )


def _propagate_one(scenario: Scenario, draw: int) -> tuple[Experiment, Array]:
    setting, survey = scenario.first, scenario.surveys[0]
    member = survey.truth(draw)
    reception = propagate(survey, member, survey.site.tune(survey.emission, survey.seed))
    if is_silent(reception.extents[0]):
        raise InputError(f"no sound reaches the receiver in {member}")
    window = shortest_window(reception.extents[:1], 0, 0)
    heard = reception.crop(0, 0, window) * setting.source.gain(member, setting.sample_rate)
    return Experiment(setting, window.length), heard[None]
