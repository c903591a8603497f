"""Simulated chips, for the demos and the benchmarks."""

from chipqa.training.simulation.defects import DEFECTS, lot_with_defects
from chipqa.training.simulation.two_tests import simulated_chips, true_probability
from chipqa.training.simulation.wafers import (
    SimulatedLot,
    burn_in_results,
    datalog,
    simulated_lot,
    training_chips,
)
