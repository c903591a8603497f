"""Good chips against bad ones on the tests that matter, as inline SVG, which is quick to write."""

from collections.abc import Iterator

from chipqa.store.artifact import Artifact, Histogram, Profile, Rank
from chipqa.training.report.markup import Html, each, fill, joined, legend, section
from chipqa.training.report.plot_style import BAD, GOOD, round_ticks
from chipqa.training.report.ranking import LOW_CPK, full_name, weights

_MOST_TESTS, _MOST_FITTED, _MOST_INCAPABLE = 12, 6, 3
_LEAST_WEIGHT = 0.01

# In the picture's own units. The end bars stand apart, outside of _LEFT and _RIGHT.
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _GAP = 320, 150, 26, 294, 9
_TOP, _AXIS, _BOTTOM = 16, 82, 132


def histograms_section(artifact: Artifact) -> Html:
    ranks, shares = _tests_that_matter(artifact), weights(artifact)
    which = "The tests that catch most failures, weigh most in the fit, or have a low Cpk."
    if not ranks:
        ranks, which = artifact.ranking[:_MOST_TESTS], "The first tests of the ranking."
    caption = (
        f"{which} Good chips rise from the axis and bad chips hang below it, each kind to its own "
        "scale. The bars set apart at the ends hold all the chips beyond the axis. A chip that "
        "never reached a test is not in its histogram."
    )
    cards = []
    for rank in ranks:
        at = artifact.model.positions[rank.test]
        cards.append(_card(artifact.profiles[at], rank, shares.get(rank.test)))
    key = legend([(GOOD, "good chips"), (BAD, "bad chips")])
    grid = fill('<div class="histograms">{}</div>', joined(cards))
    return section("Histograms", caption, key, grid, wide=True)


def _tests_that_matter(artifact: Artifact) -> list[Rank]:
    """The tests to draw, by rank, with room for the fit's leading ones and the lowest Cpks."""
    weighty = [test for test, share in weights(artifact).items() if share >= _LEAST_WEIGHT]
    useful = [rank.test for rank in artifact.ranking if rank.caught or rank.test in weighty]
    cpks = sorted((rank.cpk, rank.test) for rank in artifact.ranking if rank.cpk is not None)
    incapable = [test for cpk, test in cpks[:_MOST_INCAPABLE] if cpk < LOW_CPK]
    chosen = list(dict.fromkeys(weighty[:_MOST_FITTED] + incapable + useful))[:_MOST_TESTS]
    return [rank for rank in artifact.ranking if rank.test in chosen]


def _card(test: Profile, rank: Rank, weight: float | None) -> Html:
    histogram, name = test.histogram, full_name(test) + (f" ({test.unit})" if test.unit else "")
    assert histogram  # only artifacts of format 1 lack it
    facts = [f"{sum(histogram.good):,} good, {sum(histogram.bad):,} bad"]
    facts += [f"catches {rank.caught:,}"] if rank.caught else []
    facts += [f"weight {weight:.0%}"] if weight and weight >= _LEAST_WEIGHT else []
    if rank.cpk is not None and rank.cpk < LOW_CPK:
        facts.append(f"Cpk {rank.cpk:z.2f}, {rank.cpk_side} side")
    shapes = [
        _bars(histogram.good, _TOP - _AXIS, GOOD),
        _bars(histogram.bad, _BOTTOM - _AXIS, BAD),
        fill('<path class="axis" d="M{} {}H{}"/>', _LEFT, _AXIS, _RIGHT),
        _ticks(histogram),
        *_limit_marks(histogram, test),
    ]
    return fill(
        "<figure><figcaption><b>{0}</b>{1}</figcaption>"
        '<svg role="img" aria-label="Histogram of {0}" viewBox="0 0 {2} {3}">{4}</svg></figure>',
        *(name, "; ".join(facts), _WIDTH, _HEIGHT, joined(shapes)),
    )


def _bars(counts: list[int], tallest: int, colour: str) -> Html:
    """One chip is always tall enough to see."""
    step, most = (_RIGHT - _LEFT) / (len(counts) - 2), max(counts)
    lefts = [_LEFT + step * bar for bar in range(-1, len(counts) - 1)]
    lefts[0], lefts[-1] = lefts[0] - _GAP, lefts[-1] + _GAP
    outline = "".join(
        f"M{left:.1f} {_AXIS}v{tallest * max(count / most, 0.03):.1f}h{step - 0.7:.1f}V{_AXIS}"
        for left, count in zip(lefts, counts, strict=True)
        if count
    )
    return fill('<path fill="{}" d="{}"/>', colour, outline)


def _ticks(histogram: Histogram) -> Html:
    ticks = round_ticks(histogram.low, histogram.high)
    return each(
        '<path class="axis" d="M{0} {1}v4"/><text x="{0}" y="{2}">{3}</text>',
        ((_x(histogram, value), _BOTTOM, _HEIGHT - 3, label) for value, label in ticks.items()),
    )


def _limit_marks(histogram: Histogram, test: Profile) -> Iterator[Html]:
    """A limit that is off the axis has no line, and its label points to where it is."""
    sides = ("low", test.low_limit, 0, "start"), ("high", test.high_limit, _WIDTH, "end")
    for side, limit, corner, anchor in sides:
        if limit is None:
            continue
        label = f"{side} limit {limit:.10g}"
        if limit < histogram.low:
            label = f"← {label}"
        elif limit > histogram.high:
            label = f"{label} →"
        else:
            yield fill('<path class="limit" d="M{} {}V{}"/>', _x(histogram, limit), _TOP, _BOTTOM)
        yield fill('<text x="{}" y="11" class="{}">{}</text>', corner, anchor, label)


def _x(histogram: Histogram, score: float) -> float:
    along = (score - histogram.low) / ((histogram.high - histogram.low) or 1.0)
    return round(_LEFT + along * (_RIGHT - _LEFT), 1)
