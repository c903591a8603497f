"""The table of every known test, the most useful first."""

from collections.abc import Iterator

from chipqa.store.artifact import Artifact, Profile, Rank
from chipqa.training.evaluation import part_average_loss
from chipqa.training.report.markup import Html, fill, section, table
from chipqa.training.summary import part_average_rows

LOW_CPK = 1.33  # the usual least for a capable process
_HEADINGS = [
    *("Rank", "Test", "Unit", "Role", "Low limit", "High limit", "Cpk"),
    *("Failures caught", "Weight in the fit"),
]
_CAPTION = (
    "The most useful first. A failure counts for the first test whose limit it breaks, or for the "
    "one that failed it without a reading. The weight is the test's share of what the fit gains in "
    "log loss. Cpk is of all readings, failing ones too, unless those are over 10 sigma out, as an "
    "open is. It uses their overall standard deviation (some call that Ppk), names its side, and "
    f"is marked below {LOW_CPK}. A limit of 0 that readings cannot cross has none. The ranking "
    "does not say which tests could be dropped: under stop on fail every catch looks unique, and a "
    "test that caught nothing here may on the next wafer."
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
    return section(
        "Tests", _CAPTION, table(_HEADINGS, _rows(artifact), "figures ranking"), wide=True
    )


def part_average_sections(artifact: Artifact) -> Iterator[Html]:
    if cost := artifact.part_average:
        caption = (
            f"Together they reject {part_average_loss(cost, artifact.evaluation)}, each held "
            "out. A chip that breaks several counts for each. No limit lies beyond the spec."
        )
        headings = ["Test", "Low limit", "High limit", "Overkill", "Against the formula"]
        limits = table(headings, part_average_rows(artifact, cost), "figures names")
        yield section("Part average limits", caption, limits, wide=True)


def _rows(artifact: Artifact) -> Iterator[list[str]]:
    shares, most_caught = weights(artifact), max(rank.caught for rank in artifact.ranking)
    for place, rank in enumerate(artifact.ranking, 1):
        at = artifact.model.positions[rank.test]
        test, share = artifact.profiles[at], shares.get(rank.test)
        sides = test.low_limit, test.high_limit
        bounds = ["" if limit is None else f"{limit:.10g}" for limit in sides]
        need = "required" if artifact.limits.required[at] else "optional"
        caught = _bar(f"{rank.caught:,}", rank.caught / (most_caught or 1))
        yield [
            f"{place:,}",
            full_name(test),
            test.unit or "",
            need if share is None else "fitted",
            *bounds,
            _cpk(rank),
            caught if rank.caught or any(bounds) else "",
            "" if share is None else _bar(f"{share:.1%}", share),
        ]


def _cpk(rank: Rank) -> str:
    if (cpk := rank.cpk) is None:
        return ""
    text = f"{cpk:z.2f}" if abs(cpk) < 100 else f"{cpk:.3g}"
    figure = fill("<mark>{}</mark>", text) if cpk < LOW_CPK else text
    return fill('{} <small class="side">{}</small>', figure, rank.cpk_side)


def _bar(text: str, length: float) -> str:
    width = round(100 * length)
    return fill('<span class="bar" style="--to: {}%">{}</span>', width, text) if width else text
