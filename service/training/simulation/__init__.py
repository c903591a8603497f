"""Simulated chips, for the demos and the benchmarks."""

from service.training.simulation.files import burn_in_results, datalog
from service.training.simulation.two_tests import simulated_chips, true_probability
from service.training.simulation.wafers import SimulatedLot, simulated_lot, training_chips

__all__ = [
    "SimulatedLot",
    "burn_in_results",
    "datalog",
    "simulated_chips",
    "simulated_lot",
    "training_chips",
    "true_probability",
]
