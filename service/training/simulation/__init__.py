"""Simulated chips, for the demos and the benchmarks."""

from service.training.simulation.two_tests import simulated_chips, true_probability
from service.training.simulation.wafers import SimulatedLot, simulated_lot, training_chips

__all__ = ["SimulatedLot", "simulated_chips", "simulated_lot", "training_chips", "true_probability"]
