"""The table of every known test, the most useful first."""

from collections.abc import Iterator

from chipqa.core.text import counted
from chipqa.store.artifact import Artifact, Profile
from chipqa.training.report.markup import Html, fill, section, table

_OPEN_ROWS = 20  # the others are a click away
LOW_CPK = 1.33  # the usual least for a capable process
_HEADINGS = [
    *("Rank", "Test", "Unit", "Role", "Low limit", "High limit", "Cpk"),
    *("Failures caught", "Weight in the fit"),
]
_CAPTION = (
    "The most useful first. A failure counts for the first test whose limit it breaks. The weight "
    "is the test's share of what the fit gains in log loss. Cpk is of the good chips, and is "
    f"marked below {LOW_CPK}. The ranking does not say which tests could be dropped: under stop "
    "on fail every catch looks unique, and a test that caught nothing here may on the next wafer."
)


def full_name(test: Profile) -> str:
    """An STDF test's name is its number, and its title says what it measures."""
    return test.name if test.title in (None, "", test.name) else f"{test.name} {test.title}"


def weights(artifact: Artifact) -> dict[str, float]:
    """Each fitted test's share of the fit's gain, the largest first."""
    gains = {rank.test: rank.gain for rank in artifact.ranking if rank.gain is not None}
    total = sum(gains.values()) or 1.0
    return {test: gains[test] / total for test in sorted(gains, key=lambda test: -gains[test])}


def ranking_section(artifact: Artifact) -> Html:
    rows = list(_rows(artifact))
    tables = [_table(rows[:_OPEN_ROWS])]
    if rest := rows[_OPEN_ROWS:]:
        summary = counted(len(rest), "more test")
        tables.append(fill("<details><summary>{}</summary>{}</details>", summary, _table(rest)))
    return section("Tests", _CAPTION, *tables, wide=True)


def _table(rows: list[list[str]]) -> Html:
    return table(_HEADINGS, rows, "figures ranking")


def _rows(artifact: Artifact) -> Iterator[list[str]]:
    shares, most_caught = weights(artifact), max(rank.caught for rank in artifact.ranking)
    for place, rank in enumerate(artifact.ranking, 1):
        at = artifact.model.positions[rank.test]
        test, limits, share = artifact.profiles[at], artifact.limits[at], shares.get(rank.test)
        bounds = ["" if limit is None else f"{limit:.10g}" for limit in (limits.low, limits.high)]
        yield [
            f"{place:,}",
            full_name(test),
            test.unit or "",
            "fitted" if share is not None else "required" if limits.required else "optional",
            *bounds,
            _cpk(rank.cpk),
            _bar(f"{rank.caught:,}", rank.caught / (most_caught or 1)) if any(bounds) else "",
            "" if share is None else _bar(f"{share:.1%}", share),
        ]


def _cpk(cpk: float | None) -> str:
    if cpk is None:
        return ""
    text = f"{cpk:.2f}" if abs(cpk) < 100 else f"{cpk:.3g}"
    return fill("<mark>{}</mark>", text) if cpk < LOW_CPK else text


def _bar(text: str, length: float) -> str:
    percent = round(100 * length)
    return fill('<span class="bar" style="--to: {}%">{}</span>', percent, text) if percent else text
