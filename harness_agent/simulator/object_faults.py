"""Faults that befall one object, to plant in any clip."""

from harness_agent.simulator.faults import Fault

OBJECT_FAULTS: dict[str, Fault] = {}
