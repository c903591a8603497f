import pytest

from service.training.report.page import report
from tests.training.chips import AUTO, chips_of, ring, trained


@pytest.mark.parametrize(
    ("count", "tests", "options", "pictures"),
    [(120, 2, AUTO, 6), (60, 1, {"regularization": 0.0, "degree": None}, 6), (3, 4, {}, 4)],
)
def test_the_report_has_its_pictures_and_needs_no_other_file(count, tests, options, pictures):
    scores, good, _ = ring(count, tests)
    good[:2] = True, False
    page = report("line", chips_of(scores, good), trained(scores, good, **options))
    assert page.count("src=") == page.count('src="data:image/svg+xml') == pictures
    assert "href" not in page
