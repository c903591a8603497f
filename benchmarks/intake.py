"""What taking in files costs the others: python -m benchmarks.intake [--postgres]

It times a station's answers while a file of 500,000 chips is ingested into the same log, and the
CPU of a watcher that has nothing to do among 20,000 logged files. All chips are simulated. It
needs Linux.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.artifacts import disc_model, publish
from tests.postgres import Postgres, find_programs
from tests.serving import CHIPQA, GOOD, Server

CHIPS, FILES, IDLE_SECONDS = 500_000, 20_000, 30


def write(path, lot, chips, first=0):
    scores = np.random.default_rng(first).normal(0, 0.2, (chips, 2)).tolist()
    rows = (f"{lot},SN{n:08},{a:.5f},{b:.5f}\n" for n, (a, b) in enumerate(scores, first))
    path.write_text("lot,chip_id,test1,test2\n" + "".join(rows))


def stations(folder, url, environment):
    """The station sends other chips of the file's lot."""
    write(folder / "large.csv", "L1", CHIPS)
    with Server(folder, decision_log=url) as server:
        statuses, seconds, started = Counter(), [], time.monotonic()
        command = [*CHIPQA, "ingest", "large.csv"]
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=sys.stderr) as ingest:
            while ingest.poll() is None:
                chip, sent = GOOD | {"lot": "L1", "chip_id": len(seconds)}, time.monotonic()
                statuses[server.http.post("/predict", json=chip).status_code] += 1
                seconds.append(time.monotonic() - sent)
        assert ingest.returncode == 0
    print(
        f"The file took {time.monotonic() - started:.0f} s. A station's answers meanwhile: "
        f"{dict(statuses)}; the slowest took {max(seconds):.2f} s."
    )


def idle_watcher(folder, environment):
    (folder / "in").mkdir()
    for number in range(FILES):
        write(folder / "in" / f"{number}.csv", f"M{number // 25}", 2, CHIPS + 2 * number)
    options = {"cwd": folder, "env": environment, "stdout": subprocess.DEVNULL}
    subprocess.run([*CHIPQA, "ingest", "in"], check=True, **options)
    with subprocess.Popen([*CHIPQA, "ingest", "in", "--watch", "--maps", "maps"], **options) as own:

        def cpu():
            fields = Path(f"/proc/{own.pid}/stat").read_text().split()
            return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

        try:
            time.sleep(IDLE_SECONDS)
            starting = cpu()
            time.sleep(IDLE_SECONDS)
            share = (cpu() - starting) / IDLE_SECONDS
        finally:
            own.terminate()
    print(f"A watcher over {FILES:,} files idles at {share:.1%} of a core, after {starting:.0f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--no-watcher", action="store_true", help="which takes some minutes")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        url = f"sqlite:///{folder}/log"
        if options.postgres:
            url = stack.enter_context(Postgres(find_programs(), on_disk=True)).new_database()
        publish(folder / "model_artifacts", disc_model())
        environment = os.environ | {"CHIPQA_DECISION_LOG": url}
        stations(folder, url, environment)
        if not options.no_watcher:
            idle_watcher(folder, environment)


if __name__ == "__main__":
    main()
