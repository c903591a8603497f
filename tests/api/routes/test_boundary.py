import numpy as np
import pytest
from scipy.special import expit

from tests.artifacts import model_of, publish
from tests.serving import in_process

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("query", "size"), [("", 100), pytest.param("resolution=500", 500, marks=pytest.mark.slow)]
)
async def test_the_contour_of_a_disc_is_its_circle(client, query, size):
    plane = (await client.get(f"/boundary?{query}")).json()
    assert plane["x"] == {"test": "test1", "values": pytest.approx(np.linspace(-1, 1, size))}
    assert np.shape(plane["probability"]) == np.shape(plane["accept"]) == (size, size)
    (circle,) = plane["contours"]
    np.testing.assert_allclose(np.linalg.norm(circle, axis=1), np.sqrt(0.5), atol=1e-3)


async def test_rows_go_by_y_and_other_tests_are_held(tmp_path):
    publish(tmp_path, model_of([0, 1, 2, 4], ["a", "b:c", "d"], 1))
    async with in_process(tmp_path) as client:
        query = "x=d&y=a&resolution=2&y_min=0&y_max=3"
        assert (await client.get(f"/boundary?{query}")).json()["fixed"] == {"b:c": 0}
        plane = (await client.get(f"/boundary?{query}&fixed=b:c:0.5")).json()
    assert plane["probability"] == [pytest.approx(expit([-3, 5])), [None, None]]
    assert plane["accept"] == [[False, True], [False, False]]


async def test_a_model_of_one_test_gives_one_row(tmp_path):
    publish(tmp_path, model_of([0, 1], ["a"], 1))
    async with in_process(tmp_path) as client:
        plane = (await client.get("/boundary?resolution=4")).json()
    assert (plane["y"]["test"], plane["accept"]) == (None, [[False, False, True, True]])


@pytest.mark.parametrize(
    "query",
    [
        *("resolution=1", "resolution=501", "x=vdd", "y=test1&x=test1", "x_min=2", "y_max=nan"),
        *("x_max=inf", "fixed=test1:0", "fixed=", "test3=0"),
    ],
)
async def test_a_bad_parameter_is_named(client, query):
    response = await client.get(f"/boundary?{query}")
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"] == ["query", query.partition("=")[0]]
