"""What a column of a cast holds, and in which unit, by its heading."""

import re
from typing import Annotated, Any

from pydantic import Field, model_validator

from mcsim.arrays import Array
from mcsim.parameters import Part, parameter

# Headings in lower case, without their units and with spaces for punctuation. Sea-Bird's
# short names are among them.
HEADINGS = {
    "depth": r"(water |sensor )?depth|depths|dep|z|dep[sf]m",
    "pressure": r"(sea ?)?(water )?pres(s|sure)?|p|pr[ds]?m|ctdprs",
    "sound_speed": r"(sea water )?(sound|snd) ?(speed|vel(ocity)?)|speed of sound( in sea water)?"
    r"|speed|velocity|c|s ?v|ss|sos|ssp|svp|svel|sv[cdw]m",
    "temperature": r"(sea ?)?(water )?temp(erature)?|t|t0(90|68)c|tv2(90|68)c|ctdtmp",
    "salinity": r"(sea ?water )?(practical )?(salinity|sal|psal|salt)|s|sp|sal00|ctdsal",
    "conductivity": r"cond(uctivity)?",
}
# For each quantity, the factor from units that may be named.
UNITS = {
    "depth": {r"m|met(er|re)s?": 1.0, r"ft|feet": 0.3048, r"km": 1e3, r"fathoms?": 1.8288},
    "pressure": {r"db|dbars?|decibars?": 1.0},
    "sound_speed": {
        r"m ?s(ec)?( 1)?|mps|met(er|re)s (per )?sec(ond)?": 1.0,
        r"ft ?s(ec)?|fps|feet (per )?sec(ond)?": 0.3048,
        r"km ?s": 1e3,
    },
    "temperature": {
        r"(deg(rees?)? ?)?c(elsius)?|its ?(90|68)": 1.0,
        r"(deg(rees?)? ?)?f(ahrenheit)?": 5 / 9,
    },
    "salinity": {
        r"psu|pss( ?78)?|ppt|practical salinity scale|1|1e 3": 1.0,
        r"g kg": 35 / 35.16504,
    },
    "conductivity": {
        r"ms cm|millisiemens per centimeter": 1.0,
        r"s m": 10.0,
        r"[uµμ]s cm|microsiemens per centimeter": 1e-3,
    },
}
FLAG = r"(qc|qf|quality|flags?)( (flags?|w|code))?"

Column = Annotated[int, Field(ge=1)] | str | None


class Columns(Part):
    """Which column holds what: a heading, or a number counted from 1."""

    depth: Column = parameter("Column of depths", "m", None)
    pressure: Column = parameter("Column of pressures", "dbar", None)
    sound_speed: Column = parameter("Column of sound speeds", "m/s", None)
    temperature: Column = parameter("Column of temperatures", "°C", None)
    salinity: Column = parameter("Column of practical salinities", "PSU", None)

    @model_validator(mode="before")
    @classmethod
    def _from_headings(cls, table: Any) -> Any:
        """A list of headings, one for each column, may stand for the table."""
        if not isinstance(table, list | tuple):
            return table
        found = find_quantities([str(heading) for heading in table])
        return {quantity: index + 1 for quantity, index in found.items()}


def words(text: str) -> str:
    return " ".join(re.findall(r"[a-z0-9µμ]+", text.lower()))


def split_heading(heading: str) -> tuple[str, str]:
    """The name, and the unit that stands in brackets after it."""
    name, unit = re.split(r"[(\[]|$", heading, maxsplit=1)
    return words(name), words(unit.rpartition(",")[2])


def unit_in(heading: str, quantity: str) -> str | None:
    """The unit of a heading that names `quantity`, "" if it has none; None for other headings."""
    name, unit = split_heading(heading)
    known = "|".join([*UNITS[quantity], "psi|kpa|bar|cm|k"])
    match = re.fullmatch(f"(?:{HEADINGS[quantity]})(?: (?:in )?(?P<unit>{known}))?", name)
    return match and (unit or match["unit"] or "")


def find_quantities(headings: list[str]) -> dict[str, int]:
    """The column of each quantity. Of two that fit, the one with the fuller name, or the first."""
    found = {}
    for quantity in HEADINGS:
        fits = [i for i, heading in enumerate(headings) if unit_in(heading, quantity) is not None]
        if fits:
            vague = r"\w|speed|velocity"
            found[quantity] = min(
                fits, key=lambda i: bool(re.fullmatch(vague, split_heading(headings[i])[0]))
            )
    return found


def flag_columns(headings: list[str], quantity: str) -> list[int]:
    """The columns of quality flags for this quantity, or for whole rows."""
    pattern = f"(({HEADINGS[quantity]}) )?{FLAG}"
    return [i for i, heading in enumerate(headings) if re.fullmatch(pattern, words(heading))]


def convert(values: Array, quantity: str, heading: str) -> Array:
    """From the heading's unit. A column without one is in the usual unit."""
    unit = unit_in(heading, quantity) or split_heading(heading)[1]
    if not unit and quantity != "conductivity":
        return values
    for pattern, factor in UNITS[quantity].items():
        if re.fullmatch(pattern, unit):
            return (values - 32 * (factor == 5 / 9)) * factor
    usual = Columns.model_fields.get(quantity)
    wanted = usual.json_schema_extra["unit"] if usual else "mS/cm"  # type: ignore[index]
    raise ValueError(f"the unit of its column {heading!r} is not known. Head it with ({wanted})")
