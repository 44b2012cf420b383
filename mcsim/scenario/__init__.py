"""The scenario file: its schema, its sweep and its validation."""

from mcsim.scenario.loading import ScenarioLike, load
from mcsim.scenario.scenario import Scenario, Survey
from mcsim.scenario.setting import Setting, Trials

__all__ = ["Scenario", "ScenarioLike", "Setting", "Survey", "Trials", "load"]
