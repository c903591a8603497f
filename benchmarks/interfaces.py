"""Every feature, through each interface that has it: python -m benchmarks.interfaces ../shared/data

The small input is a real product, `mosfet_lots_2`. The large one is simulated STDF. A command is
timed from its start to its exit, a page until its last answer has come, and a call or a request the
second time that it is made, unless it changes the log. It needs Linux and Chromium.
"""

import argparse
import io
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

import chipqa
from benchmarks.reading import write_stdf
from tests.serving import CHIPQA, Server

INTERFACES = "Command", "Python", "HTTP", "Console"
AXES = '[wafer]\nx_grows = "right"\ny_grows = "up"\nflat = "down"\n'


def small(data):
    *past, today = sorted((data / "mosfet_lots_2").iterdir())
    for folder, files in ("past", past), ("today", [today]):
        for file in files:
            shutil.copy(file, folder)
    Path("axes.toml").write_text(AXES)
    return {"accept": 1, "layout": "axes.toml"}


def large(_):
    """A lot of 25 wafers, each with 4,900 dies of 120 tests."""
    for folder, lot, numbers in ("past", "P", range(100, 106)), ("today", "L", range(1, 26)):
        for number in numbers:
            write_stdf(Path(folder, f"{number}.stdf"), 4_900, 120, True, (lot, number))
    return {}


class Timer:
    def __init__(self):
        self.seconds = defaultdict(dict)

    def once(self, feature, interface, work):
        started = time.perf_counter()
        result = work()
        self.seconds[feature][interface] = time.perf_counter() - started
        print(feature, interface, f"{self.seconds[feature][interface]:.2f}", file=sys.stderr)
        return result

    def command(self, feature, *words):
        def run():
            done = subprocess.run([*CHIPQA, *map(str, words)], capture_output=True, text=True)
            assert done.returncode in (0, 1), done.stderr  # 1 is for a hold

        self.once(feature, "Command", run)

    def call(self, feature, work, interface="Python"):
        work()
        return self.once(feature, interface, work)


def on_files(timer, reading):
    flags = [word for name, value in reading.items() for word in (f"--{name}", value)]
    today = sorted(Path("today").iterdir())
    timer.command("Inspect a file", "inspect", today[0], *flags)
    timer.command("Train, with screens", "train", "past", "--screen=0.005", "--promote", *flags)

    def train():
        model = chipqa.train("past", dpat=6, screen=0.005, **reading)
        return model, model.save("model_artifacts")

    other, _ = timer.once("Train, with screens", "Python", train)
    model = chipqa.load("model_artifacts")
    timer.command("Decide a lot", "score", *today)
    timer.call("Decide a lot", lambda: model.decide("today"))
    timer.command("Screen a lot, with maps", "screen", "today", "--maps=screened")
    timer.call("Screen a lot, with maps", lambda: model.screening("today").write_maps("screened"))
    data = [f"--data={file}" for file in today]
    timer.command("Compare on files", "models", "compare", "live", other.version, *data)
    timer.call("Compare on files", lambda: chipqa.compare(model, other, "today"))
    timer.command("Ingest a lot, with maps", "ingest", "today", "--maps=maps")
    with chipqa.open_log("other.db", create=True) as log:
        timer.once("Ingest a lot, with maps", "Python", lambda: log.ingest("today", maps="other"))
    return model, other


def on_the_log(timer, log, http, model, other):
    lot = log.lots()[0]["lot"]
    ready = [wafer for wafer in log.wafers(lot) if wafer["state"] == "released"]
    first, second, third = (w["wafer"] for w in sorted(ready, key=lambda w: -w["screened"])[:3])
    wafer, test = {"lot": lot, "wafer": first}, model.artifact.model.tests[0]
    dies = log.dies(**wafer)["dies"]
    outlier = next(at for at, reason in enumerate(dies["reason"]) if reason == "outlier")
    die = wafer | {"x": dies["x"][outlier], "y": dies["y"][outlier]}
    for feature, method, path, command, query in (
        ("The lots", log.lots, "/lots", (), {}),
        ("A lot's wafers", log.wafers, "/wafers", (), {"lot": lot}),
        ("A lot's summary", log.summary, "/summary", (), {"lot": lot, "by": "wafer"}),
        ("A histogram", log.histogram, "/histogram", (), {"lot": lot, "test": test}),
        ("Every test's Cpk", log.capability, "/capability", (), {"lot": lot}),
        ("The alarms", log.alarms, "/alarms", (), {}),
        ("1,000 decisions", log.decisions, "/decisions", (), {"limit": 1_000}),
        ("A wafer's dies", log.dies, "/wafer-map", (), wafer | {"test": test}),
        ("The holds", log.holds, "/holds", ("holds", "list"), {}),
        ("A lot's history", log.history, "/history", ("history",), {"lot": lot}),
        ("Trace a die", log.trace, "/trace", ("trace",), die),
    ):
        timer.call(feature, lambda: method(**query))  # noqa: B023
        timer.call(feature, lambda: http.get(path, params=query).raise_for_status(), "HTTP")  # noqa: B023
        if command:
            timer.command(feature, *command, *(f"--{key}={value}" for key, value in query.items()))

    def post(feature, path, body):
        timer.once(feature, "HTTP", lambda: http.post(path, json=body).raise_for_status())

    timer.call("A map", lambda: log.wafer_map(**wafer))
    as_sinf = wafer | {"format": "sinf"}
    timer.call("A map", lambda: http.get("/wafer-map", params=as_sinf).raise_for_status(), "HTTP")
    timer.once("Screen a logged lot", "Python", lambda: log.screen(lot))
    post("Screen a logged lot", "/screen", {"lot": lot})

    place, ink = [die["x"], die["y"]], {"action": "ink", "reason": "Scratch", "lot": lot}
    flags = f"--lot={lot}", f"--wafer={first}", "--die={},{}".format(*place), "--reason=Scratch"
    timer.command("Ink a die", "dispose", "ink", *flags)
    timer.once("Ink a die", "Python", lambda: log.dispose(**ink, wafer=second, dies=[place]))
    post("Ink a die", "/dispositions", ink | {"wafer": third, "dies": [place]})

    def outcomes(stage):
        """All the lot's accepted dies pass, but for every 500th."""
        table = model.screen("today").to_pylist()
        accepted = [row for row in table if row["decision"] == "accept"][:100_000]
        return [
            {name: row[name] for name in ("lot", "wafer", "x", "y")}
            | {"good": n % 500 > 0, "stage": stage}
            for n, row in enumerate(accepted)
        ]

    rows = [
        "{lot},{wafer},{x},{y},{0}".format("pass" if o["good"] else "fail", **o)
        for o in outcomes("")
    ]
    Path("outcomes.csv").write_text("\n".join(["lot,wafer,x,y,result", *rows, ""]))
    timer.command("A lot's outcomes", "outcomes", "add", "outcomes.csv", "--stage=1")
    timer.once("A lot's outcomes", "Python", lambda: log.add_outcomes("outcomes.csv", stage=2))
    post("A lot's outcomes", "/outcomes", {"outcomes": outcomes("3")})

    timer.command("Compare on the log", "models", "compare", "live", other.version)
    timer.call("Compare on the log", lambda: log.compare(model.artifact, other.artifact))
    timer.command("Train from the log", "train", "--from-log")
    timer.command("Export as CSV", "decisions", "export", "--wide", "--output=log.csv")
    timer.once("Export as CSV", "Python", lambda: log.export(io.BytesIO(), wide=True))
    timer.command("Export as Parquet", "decisions", "export", "--wide", "--output=log.parquet")
    timer.once(
        "Export as Parquet", "Python", lambda: log.export(io.BytesIO(), "parquet", wide=True)
    )
    timer.command("Back up", "decisions", "backup", "one.db")
    timer.once("Back up", "Python", lambda: log.back_up("two.db"))
    return wafer


def in_the_console(timer, url, wafer):
    views = {
        "The lots": "",
        "A lot's summary": "lot={lot}".format(**wafer),
        "A wafer's dies": "lot={lot}&wafer={wafer}".format(**wafer),
    }
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for feature, view in views.items():
            page, answered = browser.new_page(), []
            page.on("requestfinished", lambda _: answered.append(time.perf_counter()))  # noqa: B023
            started = time.perf_counter()
            page.goto(f"{url}/#{view}", wait_until="networkidle", timeout=120_000)
            timer.seconds[feature]["Console"] = answered[-1] - started
            page.close()


def measure(prepare, data):
    timer = Timer()
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in "past", "today":
            Path(name).mkdir()
        model, other = on_files(timer, prepare(data))
        with chipqa.open_log() as log, Server(Path(folder)) as server:
            server.http.timeout = 300
            in_the_console(timer, server.url, on_the_log(timer, log, server.http, model, other))
    return timer.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    data = parser.parse_args().data
    sizes = [measure(prepare, data) for prepare in (small, large)]
    print("| Seconds: small, large |", " | ".join(INTERFACES), "|")
    print("| --- |" + " --- |" * len(INTERFACES))
    for feature, own in sizes[0].items():
        cells = (
            ", ".join(f"{size[feature][name]:.2f}" for size in sizes) if name in own else ""
            for name in INTERFACES
        )
        print(f"| {feature} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
