import pickle

import numpy as np
import pytest

from mcsim.errors import InputError, RunError
from mcsim.ocean import Member, Ocean, Receiver, Seabed, Uncertain
from mcsim.propagation import Auto, Bellhop, Modes, Parabolic, Site, toolbox
from mcsim.propagation.engine import SolverError
from tests.propagation.sites import EVEN, MEAN, SAND, make_site, responses, whale_call

SHORT = {"depth": [-0.3, 2, 55], "sound_speed": [1511, 1510, 1488]}


def test_a_profile_is_cut_or_extended_to_the_water():
    cut, extended = (make_site(Auto(), SHORT, depth=d).medium(MEAN).profile for d in (40, 58))
    np.testing.assert_allclose(cut, [[0, 1510.87], [2, 1510], [40, 1494.23]], atol=0.01)
    np.testing.assert_allclose(extended[-2:], [[55, 1488], [58, 1488.048]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ocean": SHORT, "depth": 300}, "ends at 55 m but the water is 300 m"),
        ({"ocean": {"depth": [30, 73], "sound_speed": [1500, 1490]}}, "starts at 30 m"),
        ({"source": 80}, "source.depth = 80 m, below the seabed.*73 m"),
        ({"source": 0}, "not below the surface"),
        ({"source": None, "density": None}, "seabed.density, source.depth are missing"),
        ({"depth": {"mean": 40, "uniform": 8}}, "receiver.depth = 35 m.*at most 32 m"),
        ({"depth": [[0, 73], [2000, 0]], "receivers": [(40, 1000)]}, "at most 36.5 m"),
        ({"depth": [[0, 73], [2, 60]]}, "ends at a range of 2 m"),
        ({"depth": [[0, 73], [500, 0], [1000, 73]]}, "reaches the surface"),
    ],
)
def test_tables_that_do_not_fit_together_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        make_site(Auto(), **changes)


def test_an_uncertain_ocean_must_say_how_many_draws():
    seabed = Seabed(**SAND | {"density": {"mean": 1800, "normal": 50}})
    with pytest.raises(InputError, match=r"ocean\.draws is missing"):
        Site(Ocean(**EVEN), seabed, Auto(), 5.0, (Receiver(depth=5, range=50),)).check(2000)


def test_the_stored_draws_are_the_ones_that_are_solved():
    site = make_site(
        Auto(),
        {"sound_speed": {"mean": 1500, "normal": 3}},
        Uncertain(mean=40, normal=10),
        depth={"mean": 70, "uniform": 5},
    )
    for index in range(200):
        member = Member(3, "draw", index)
        drawn, medium = site.drawn(member), pickle.loads(pickle.dumps(site)).medium(member)
        assert 0 < drawn["source.depth"] == medium.source_depth < medium.deepest
        assert drawn["seabed.depth"] == medium.deepest
        assert (medium.profile[:, 1] == drawn["ocean.sound_speed"]).all()


@pytest.mark.parametrize("engine", [Bellhop(), Modes(), Parabolic()], ids=lambda e: e.engine)
def test_ranges_two_centimetres_apart_differ_by_their_delay(engine):
    site = make_site(engine, EVEN, receivers=[(35, 750.04), (35, 750), (35, 750.02)])
    far, near, middle = responses(site, whale_call(), np.arange(100.0, 150, 5))
    for first, second in ((near, middle), (middle, far)):
        turn = np.angle(np.vdot(second, first))
        assert turn == pytest.approx(2 * np.pi * 122 * 0.02 / 1500, rel=0.15)


@pytest.mark.parametrize("engine", [Bellhop(), Modes()], ids=lambda e: e.engine)
def test_a_solver_failure_names_the_draw_and_quotes_the_solver(engine, monkeypatch):
    site, emission = make_site(engine, EVEN), whale_call()
    tuning = site.tune(emission, 0)

    def fail(model, case):
        raise SolverError("it broke")

    monkeypatch.setattr(toolbox, "run", fail)
    with pytest.raises(RunError, match=r"draw 3.*it broke"):
        site.channels(Member(0, "draw", 3), emission, tuning)
