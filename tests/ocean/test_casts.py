import netCDF4
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from mcsim.errors import InputError
from mcsim.ocean import Member, Ocean, read_cast

DEPTH = [0.5, 10.25, 250.0, 1000.0]
SPEED = [1520.5, 1518.25, 1495.75, 1484.125]
ROWS = list(zip(DEPTH, SPEED, strict=True))


def table(heading="depth,sound_speed", rows=ROWS, separator=",", decimal="."):
    lines = (separator.join(str(cell).replace(".", decimal) for cell in row) for row in rows)
    return "\n".join([heading, *lines]) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "cast.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_cast(tmp_path / "cast.csv", **options)

    return read


def mackenzie(temperature, salinity, depth):
    t, s = temperature, salinity - 35
    heat = 4.591 * t - 5.304e-2 * t**2 + 2.374e-4 * t**3
    return 1448.96 + heat + 1.34 * s + 1.63e-2 * depth + 1.675e-7 * depth**2 - 1.025e-2 * t * s


SAVED = {
    "plain": table(),
    "semicolons and decimal commas": table("DEPTH (M);Sound Speed (m/s)", ROWS, ";", ","),
    "tabs and a title": "Depth and sound speed\nStation\t4\t12\n\n" + table("z\tc", ROWS, "\t"),
    "spaces": table("Depth [m]  Sound velocity [m/s]", ROWS, "   "),
    "spaces and decimal commas": table("depth_m sv_mps", ROWS, " ", ","),
    "a commented heading": "# cruise 7\n" + table("# depth speed", ROWS, " "),
    "a row of units": table("Depth,SV\nft,m/s", [(z / 0.3048, c) for z, c in ROWS]),
    "Excel": "\ufeff" + table().replace("\n", ",,\r\n,,,\r\n"),
    "quoted decimal commas": table(rows=[(f'"{z}"', f'"{c}"') for z, c in ROWS], decimal=","),
    "thousands": table("depth;speed", [(f"{z:,}", f"{c:,}") for z, c in ROWS], ";"),
    "other columns": table("speed,sound_speed,depth", [(0.7, c, z) for z, c in ROWS]),
    "heights": table(rows=[(-z, c) for z, c in ROWS]),
    "the way up": table(rows=ROWS[::-1]),
    "down and up": table(rows=[*ROWS, (249, 1497), (11, 1519), (0.6, 1521)]),
    "no order": table(rows=[ROWS[i] for i in (2, 0, 3, 1)]),
    "a soak": table(rows=[(0.5, 1510), (5, 1512), (10.25, 1514), (5, 1519), *ROWS]),
    "air": table(rows=[(-0.3, 1511), (0, 343), (0.2, 0), *ROWS, (-0.1, 1500)]),
    "gaps": table(rows=[*ROWS[:2], (20, "NaN"), (30, ""), (40, -9999), *ROWS[2:]]) + "End\n",
    "flags": table("depth,sv,sv_qc", [(0.1, 1400, 4), *((z, c, 1) for z, c in ROWS)]),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_cast_reads_the_same_however_it_was_saved(read, text):
    cast = read(text)
    np.testing.assert_allclose(cast.depth, DEPTH)
    np.testing.assert_allclose(cast, SPEED)


@given(
    st.lists(st.integers(0, 9000), min_size=2, max_size=30, unique=True), st.sampled_from(";\t ")
)
def test_any_clean_cast_is_read_whole(tmp_path_factory, steps, separator):
    rows = [(step / 8, 1450 + step % 700 / 8) for step in sorted(steps)]
    path = tmp_path_factory.mktemp("cast") / "cast.txt"
    path.write_text(table(f"depth{separator}speed", rows, separator, ","))
    cast = read_cast(path)
    assert list(zip(cast.depth.values, cast.values, strict=True)) == rows


@pytest.mark.parametrize("both", [False, True])
def test_pressure_gives_the_same_profile_as_depth(read, both):
    # UNESCO's check values at 30° of latitude.
    rows = [(500, 1490, 495.998), (1000, 1484, 990.808), (5000, 1540, 4908.560)]
    cast = read(table("pressure,sv," + ("depth" if both else "note"), rows), latitude=30)
    np.testing.assert_allclose(cast.depth, [row[2] for row in rows], atol=0.3)


@pytest.mark.parametrize("fahrenheit", [False, True])
def test_sound_speed_comes_from_temperature_and_salinity(read, fahrenheit):
    depth, temperature, salinity = np.array([[1, 100, 1500], [25, 12, 4], [36, 35, 34.5]])
    written = temperature * 1.8 + 32 if fahrenheit else temperature
    heading = f"Depth,Temperature (°{'F' if fahrenheit else 'C'}),Salinity (PSU)"
    cast = read(table(heading, zip(depth, written, salinity, strict=True)))
    np.testing.assert_allclose(cast, mackenzie(temperature, salinity, depth), atol=0.3)


def test_salinity_comes_from_conductivity(read):
    # 42.914 mS/cm at 15 °C defines a salinity of 35.
    cast = read(table("depth,temp,Conductivity [S/m]", [(1, 15, 4.2914), (2, 15, 4.2914)]))
    assert cast[0] == pytest.approx(mackenzie(15, 35, 1), abs=0.2)


@pytest.mark.parametrize(
    ("heading", "columns"),
    [
        ("", {"depth": 3, "sound_speed": 2}),
        ("", ["time", "sound_speed", "depth"]),
        ("Zeit,Schall,Tiefe", {"depth": "tiefe", "sound_speed": "Schall"}),
    ],
)
def test_the_user_can_name_the_columns(read, heading, columns):
    text = table(heading, [("9:26:02", c, z) for z, c in ROWS])
    with pytest.raises(InputError, match="Name them"):
        read(text)
    np.testing.assert_allclose(read(text, columns=columns), SPEED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        (table().replace("1495", "14g5"), "line 4 has '14g5.75'"),
        (table(decimal=","), "decimal commas"),
        (table("depth;speed", ROWS, ";").replace("10.25", "10,25"), "line 2 has '0.5'"),
        (table("Pressure (psi),speed"), r"unit of its column 'Pressure \(psi\)'"),
        (table(rows=[(z, c / 1000) for z, c in ROWS]), "between 1300 and 1800 m/s"),
        (table("depth,temperature"), "no salinity"),
        (table(rows=ROWS + ROWS), "goes down 2 times"),
        (table().encode("utf-16"), "UTF-8"),
        (b"\x89HDF" + bytes(9), "cut short"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_sea_bird(read):
    head = """* Sea-Bird SBE19Plus Data File:
* NMEA Latitude = 30 00.00 N
# name 0 = prdM: Pressure, Strain Gauge [db]
# name 1 = sal00: Salinity, Practical [PSU]
# name 2 = sigma-é00: Density [sigma-theta, Kg/m^3]
# name 3 = svCM: Sound Velocity [Chen-Millero, m/s]
# name 4 = flag: flag
# bad_flag = -9.990e-29
*END*"""
    rows = [
        (-0.02, 0.05, 0, 1493, 0),
        (0.01, 0.8, 0, 1497, 0),  # the cell is still filling
        (1, 35, 25, 1515, 0),
        (200, 35, 25, 1400, "-9.990e-29"),
        (500, 35, 27, 1490, 0),
    ]
    cast = read(table(head, rows, "   ").encode("latin-1"))
    assert cast.values.tolist() == [1515, 1490]
    assert cast.depth[-1] == pytest.approx(495.998, abs=0.02)


def test_castaway(read):
    head = "% Device,CC1\n% Default latitude,32\n% Start latitude,-36.2\n% \nPressure (Decibar),"
    head += "Depth (Meter),Specific conductance (MicroSiemens per Centimeter),"
    head += "Sound velocity (Meters per Second)"
    cast = read(table(head, [(z * 1.01, z, 54000, c) for z, c in ROWS]))
    assert (cast.depth.values.tolist(), cast.values.tolist()) == (DEPTH, SPEED)


def write_argo(path, modes, names=("PRES", "TEMP", "PSAL")):
    """Adjusted temperatures are a degree warmer than raw ones. The third level is flagged."""
    values = {"PRES": [5, 100, 300, 500], "TEMP": [20, 12, 30, 8], "PSAL": [35] * 4}
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("N_PROF", len(modes))
        file.createDimension("N_LEVELS", 4)
        file.createVariable("DATA_MODE", "S1", ["N_PROF"])[:] = list(modes)
        file.createVariable("LATITUDE", "f8", ["N_PROF"])[:] = 30
        for name in names:
            for suffix, change in (("", 0), ("_ADJUSTED", name == "TEMP")):
                shape = ["N_PROF", "N_LEVELS"]
                file.createVariable(name + suffix, "f4", shape)[:] = np.add(values[name], change)
                flags = list("1141" if name == "TEMP" else "1211")
                file.createVariable(f"{name}{suffix}_QC", "S1", shape)[:] = [flags] * len(modes)
    return path


@pytest.mark.parametrize(("mode", "warmer"), [("R", 0), ("D", 1)])
def test_argo_honours_its_data_mode_and_flags(tmp_path, mode, warmer):
    cast = read_cast(write_argo(tmp_path / "float.nc", mode))
    expected = mackenzie(np.array([20, 12, 8]) + warmer, 35, cast.depth.values)
    np.testing.assert_allclose(cast, expected, atol=0.3)


def test_argo_without_salinity_is_refused(tmp_path):
    with pytest.raises(InputError, match="no salinity"):
        read_cast(write_argo(tmp_path / "float.nc", "R", ["PRES", "TEMP"]))


def test_an_argo_file_of_several_profiles(tmp_path):
    path = write_argo(tmp_path / "float.nc", "RD")
    with pytest.raises(InputError, match="holds 2 usable profiles"):
        read_cast(path)
    both = [read_cast(path, profile=i) for i in (0, 1)]
    np.testing.assert_allclose(Ocean(casts=[path]).profile.mean, np.mean(both, axis=0))


def test_draws_share_the_mean_and_covariance_of_the_casts(tmp_path):
    speeds = SPEED + np.random.default_rng(0).normal(size=(5, 4)).cumsum(axis=1)
    for number, speed in enumerate(speeds):
        (tmp_path / f"{number}.csv").write_text(table(rows=zip(DEPTH, speed, strict=True)))
    context = {"folder": tmp_path}
    ocean = Ocean.model_validate({"casts": ["*.csv"]}, context=context)
    assert len(context["files"]) == 5
    assert Ocean.model_validate(ocean.model_dump(mode="json"), context=context) == ocean
    np.testing.assert_allclose(ocean.profile.draw(Member(0, "mean")), speeds.mean(axis=0))
    draws = np.array([ocean.profile.draw(Member(0, "draw", i)) for i in range(4000)])
    wanted = np.cov(speeds.T)
    np.testing.assert_allclose(np.cov(draws.T), wanted, atol=4 * wanted.max() * (2 / 4000) ** 0.5)


def test_a_cast_that_stops_short_is_named(tmp_path):
    (tmp_path / "long.csv").write_text(table())
    (tmp_path / "short.csv").write_text(table(rows=ROWS[:3]))
    profile = Ocean(casts=[tmp_path / "*.csv"]).profile
    profile.check_covers(260)
    with pytest.raises(InputError, match=r"short\.csv.*250 m.*900 m"):
        profile.check_covers(900)


def test_a_pattern_must_match(tmp_path):
    with pytest.raises(ValidationError, match="matches"):
        Ocean(casts=[tmp_path / "*.cnv"])
