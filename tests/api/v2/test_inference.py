import json

import numpy as np
import pytest
import tritonclient.http as triton
from scipy.special import expit
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.artifacts import disc_model, model_of, publish
from tests.serving import Server, in_process

INFER = "/v2/models/default/infer"
SCORES = np.array([[0.25, 0.5], [1, 0.5], [9, 0], [np.nan, 0]])
REASONS = ["above_threshold", "below_threshold", "out_of_range", "no_measurement"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("v2")
    version = publish(folder / "model_artifacts", disc_model())
    with Server(folder) as server:
        server.version = version
        yield server


@pytest.fixture
def triton_client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def triton_input(name, values, binary=True):
    made = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return made.set_data_from_numpy(values, binary_data=binary)


def test_triton_client_reads_health_and_metadata(triton_client, server):
    assert triton_client.is_server_live()
    assert triton_client.is_server_ready()
    assert triton_client.is_model_ready("default", server.version)
    assert not triton_client.is_model_ready("other")
    assert "binary_tensor_data" in triton_client.get_server_metadata()["extensions"]
    metadata = triton_client.get_model_metadata("default")
    assert metadata["versions"] == [server.version]
    assert [tensor["name"] for tensor in metadata["inputs"]] == ["test1", "test2"]
    with pytest.raises(InferenceServerException, match="no model named 'other'"):
        triton_client.get_model_metadata("other")


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("as_matrix", [True, False])
def test_triton_client_infers(triton_client, server, binary, dtype, as_matrix):
    scores = SCORES.astype(dtype)
    lot = f"µ{binary}{dtype}{as_matrix}"
    named = {"input-0": scores} if as_matrix else {"test2": scores[:, 1], "test1": scores[:, :1]}
    named |= {"chip_id": np.array(list("abcd"), object), "x": np.arange(4, dtype=np.int16)}
    named |= {"lot": np.array([lot.encode()] * 4, object), "spare": np.full(4, 7.0)}
    outputs = [triton.InferRequestedOutput(n, False) for n in ("reason", "accept", "probability")]
    result = triton_client.infer(
        "default",
        [
            triton_input(name, values, binary)
            for name, values in named.items()
            if name != "spare" or not as_matrix
        ],
        model_version=server.version,
        outputs=None if binary else outputs,
        request_id="r1",
        request_compression_algorithm="gzip" if as_matrix else None,
    )
    assert result.get_response()["id"] == "r1"
    assert result.as_numpy("accept").tolist() == [True, False, False, False]
    assert result.as_numpy("reason").astype(str).tolist() == REASONS
    np.testing.assert_allclose(result.as_numpy("probability"), expit([0.75, -3, np.nan, np.nan]))
    first = server.http.get("/decisions", params={"lot": lot}).json()["decisions"][-1]
    assert (first["chip_id"], first["x"]) == ("a", 0)
    assert first["scores"] == {"test1": 0.25, "test2": 0.5} | ({} if as_matrix else {"spare": 7})


def tensor(name, data, datatype="FP64", shape=None):
    return {"name": name, "datatype": datatype, "shape": shape or [len(data)], "data": data}


TESTS = [tensor("test1", [0.25]), tensor("test2", [0.5])]


@pytest.mark.anyio
async def test_nested_rows_whole_numbers_and_kserves_extra_field(client):
    inputs = [tensor("scores", [[0, 0], [1, 0]], "INT32", [2, 2])]
    body = {"model_name": "default", "inputs": inputs, "outputs": [{"name": "accept"}]}
    assert (await client.post(INFER, json=body)).json()["outputs"] == [
        {"name": "accept", "datatype": "BOOL", "shape": [2], "data": [True, False]}
    ]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (TESTS[:1], "no input for test2"),
        (TESTS + TESTS, "same name"),
        ([TESTS[0], tensor("test2", [1, 2])], "test2: the shape must be [1]"),
        ([TESTS[0], tensor("test2", [True])], "list of numbers"),
        ([TESTS[0], tensor("test2", ["0.5"])], "list of numbers"),
        ([TESTS[0], tensor("test2", ["0.5"], "BYTES")], "test2: scores must be numbers"),
        ([TESTS[0], tensor("test2", [True], "BOOL")], "test2: scores must be numbers"),
        ([tensor("scores", [1, 2, 3], shape=[1, 3])], "[chips, 2]"),
        ([tensor("scores", [1, 2])], "[chips, 2]"),
        ([tensor("scores", [1, 2, 3], shape=[2, 2])], "do not fill"),
        ([tensor("scores", [[1], [2, 3, 4]], shape=[2, 2])], "rows do not have"),
        ([tensor("scores", [], shape=[100_001, 2])], "100,000 chips"),
        ([tensor("scores", [], shape=[9, 10**18])], "8,000,000 values"),
        ([*TESTS, tensor("chip_id", ["x" * 129], "BYTES")], "chip_id"),
        ([*TESTS, tensor("serial", ["a"], "BYTES")], "serial: the inputs besides scores are"),
        ([*TESTS, tensor("ChipID", [1], "INT64")], "ChipID: the inputs besides scores are"),
        ([*TESTS, tensor("chip_id", ["a", "b"], "BYTES")], "chip_id"),
    ],
)
async def test_bad_inputs(client, inputs, cause):
    response = await client.post(INFER, json={"inputs": inputs})
    assert response.status_code in (400, 413)
    assert cause in response.json()["error"]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("datatype", "size", "tail", "cause"),
    [
        ("FP64", 8, b"1234", "needs that many bytes"),
        ("FP64", 7, b"1234567", "do not fit"),
        ("INT8", 1, b"12", "belong to no input"),
        ("BYTES", 5, b"\x09\0\0\0a", "do not fit"),
        ("BYTES", 2, b"\x01\0", "do not fit"),
        ("BYTES", 5, b"\x01\0\0\0\xb5", "not UTF-8"),
    ],
)
async def test_bad_binary(client, datatype, size, tail, cause):
    lot = {"name": "lot", "datatype": datatype, "shape": [1]}
    head = json.dumps({"inputs": [*TESTS, lot | {"parameters": {"binary_data_size": size}}]})
    headers = {"inference-header-content-length": str(len(head))}
    response = await client.post(INFER, content=head.encode() + tail, headers=headers)
    assert (response.status_code, cause in response.json()["error"]) == (400, True)


@pytest.mark.anyio
async def test_another_tests_column_does_not_pass_for_a_one_test_models_matrix(tmp_path):
    publish(tmp_path, model_of([0, 1], ["vref"], 1))
    async with in_process(tmp_path) as client:
        for name, status in (("input_leakage", 400), ("scores", 200), ("vref", 200)):
            body = {"inputs": [tensor(name, [1], shape=[1, 1])]}
            assert (await client.post(INFER, json=body)).status_code == status


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("text", "repeated"),
    [('"data"', '"data" :[9],'), ('"name"', '"name":"x",'), ('"inputs"', '"inputs":[],')],
)
async def test_a_repeated_key_is_refused(client, text, repeated):
    body = json.dumps({"inputs": TESTS}).replace(text, repeated + text, 1)
    assert (await client.post(INFER, content=body)).status_code == 400


@pytest.mark.anyio
async def test_unknown_routes_answer_in_the_protocols_shape(client):
    assert (await client.get("/v2/nothing")).json() == {"error": "Not Found"}
    assert (await client.get(INFER)).json() == {"error": "this route takes POST"}
