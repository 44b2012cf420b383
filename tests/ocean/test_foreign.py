import pickle

import numpy as np
import pandas as pd
import pytest
from arlpy import uwapm
from pydantic import ValidationError
from scipy.interpolate import CubicSpline

from mcsim.errors import InputError
from mcsim.ocean import Ocean, Seabed, from_arlpy

PROFILE = np.array([[0, 1520], [20, 1518], [40, 1490], [70, 1486], [100, 1487]], float)
ENV = """'A shelf'
150.0
1
'CVW'
0 0.0 100.0
{profile}
'A' 0.0
100.0 1600.0 0.0 1.8 0.5 /
1
15.0 /
1
35.0 /
1
2.0 /
'A'
0
-60 60 /
0.0 101.0 2.1
""".format(profile="\n".join(f"{z} {c} /" for z, c in PROFILE))


@pytest.fixture
def load(tmp_path):
    def load(old="", new="", **companions):
        (tmp_path / "site.env").write_text(ENV.replace(old, new, 1))
        for suffix, text in companions.items():
            (tmp_path / f"site.{suffix}").write_text(text)
        load.context = {"folder": tmp_path}
        return Ocean.model_validate({"env": "site.env"}, context=load.context)

    return load


def test_an_env_file_gives_the_profile_and_the_seabed(load):
    ocean = load()
    np.testing.assert_array_equal(np.c_[ocean.profile.depth, ocean.profile.mean], PROFILE)
    assert ocean.complete(None) == Seabed(
        depth=100, sound_speed=1600, density=1800, attenuation=0.5
    )
    assert ocean.complete(Seabed(density=2000)).density == 2000
    assert Ocean.model_validate(ocean.model_dump(mode="json"), context=load.context) == ocean


def test_the_bathymetry_is_hashed_and_travels_with_the_scenario(load, tmp_path):
    ocean = load("'A' 0.0", "'A*' 0.0", bty="'L'\n2\n0 100\n2.5 60\n")
    assert set(load.context["files"]) == {"site.env", "site.bty"}
    (tmp_path / "site.bty").unlink()
    assert pickle.loads(pickle.dumps(ocean)).complete(None).depth == ((0, 100), (2500, 60))


def test_attenuation_is_converted(load):
    assert load("'CVW'", "'CVF'").complete(None).attenuation == pytest.approx(0.5 * 1.6)


def test_a_spline_is_followed(load):
    profile, depth = load("'CVW'", "'SVW'").profile, np.linspace(0, 100, 501)
    lines = np.interp(depth, profile.depth, profile.mean)
    np.testing.assert_allclose(lines, CubicSpline(*PROFILE.T)(depth), atol=0.01)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("'A' 0.0\n100.0 1600.0 0.0 1.8 0.5 /", "'V' 0.0", "vacuum bottom"),
        ("'CVW'", "'CRW'", "rigid surface"),
        ("1600.0 0.0", "1600.0 300.0", "shear in the seabed"),
        ("'CVW'", "'CVM'", "db_per_meter"),
        ("'A' 0.0", "'A' 0.5", "roughness"),
        ("'A' 0.0", "'A*' 0.0", r"needs site\.bty"),
        ("'A'\n0", "'AG X'\n0", "line source"),
        ("1.8 0.5", "0.2 0.5", "seabed density"),
        ("0.5 /\n1\n", "0.5 /\n1400.0 20000\n0.0\n1\n", "KRAKEN"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(load, old, new, message):
    with pytest.raises(ValidationError, match=message):
        load(old, new)


def test_an_arlpy_environment_becomes_tables():
    env = uwapm.create_env2d(
        depth=[[0, 100], [3000, 60]],
        soundspeed=PROFILE,
        soundspeed_interp="linear",
        rx_range=[500, 2000],
    )
    assert from_arlpy(env) == {
        "ocean": {"depth": PROFILE[:, 0].tolist(), "sound_speed": PROFILE[:, 1].tolist()},
        "seabed": {
            "depth": [[0, 100], [3000, 60]],
            "sound_speed": 1600,
            "density": 1600,
            "attenuation": 0.1,
        },
        "source": {"depth": 5},
        "receiver": {"depth": 10, "range": 500},
        "sweep": {"receiver.range": [500, 2000]},
    }


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("bottom_roughness", 0.2, "bottom_roughness"),
        ("surface", [[0, 0], [1000, 0.5]], "uneven surface"),
        ("tx_directionality", [[-90, 0], [90, -3]], "tx_directionality"),
        ("soundspeed", pd.DataFrame(1500, [0, 9, 18, 30], [0, 1000]), "changes with range"),
    ],
)
def test_arlpy_features_that_cannot_be_honoured_are_refused(key, value, message):
    with pytest.raises(InputError, match=message):
        from_arlpy(uwapm.create_env2d(**{key: value}))
