"""Write the guide's simulated files into the working folder: python examples/simulate.py"""

from pathlib import Path

import numpy as np

from chipqa.training.simulation import SimulatedLot, datalog, lot_with_defects

PAST_LOTS, NEW_LOT = (1, 2, 3, 4), 5


def simulated(number: int) -> SimulatedLot:
    return lot_with_defects(number, wafers=3, kinds=("correlation", "leak", "neighbours"))[0]


def with_a_dirty_probe(lot: SimulatedLot, wafer: str) -> SimulatedLot:
    """Every tenth die of the wafer fails the first test, `contact`, and the tester stops there."""
    dies = np.flatnonzero(lot.identity["wafer"] == wafer)[::10]
    lot.scores[dies], lot.passed[dies] = np.nan, False
    lot.scores[dies, 0] = -1.5
    return lot


def write(name: str, text: str) -> None:
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    returns = ["lot,wafer,chip_id"]
    for lot in map(simulated, PAST_LOTS):
        write(f"past/{lot.name}.csv", datalog(lot))
        columns = [lot.identity[field] for field in ("lot", "wafer", "chip_id")]
        returns += map(",".join, np.transpose(columns)[lot.passed & ~lot.survives])
    lot = with_a_dirty_probe(simulated(NEW_LOT), wafer="2")
    write(f"today/{lot.name}.csv", datalog(lot))
    write("returns.csv", "\n".join([*returns, ""]))
    print("Wrote simulated lots to past/ and today/, and returns.csv.")
