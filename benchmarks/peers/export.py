"""Writes each NAME.model.json here as a peer needs it. Run in that peer's environment."""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
from limited import Limited
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures


def estimator(file):
    model = json.loads(file.read_text())
    limits, features = model["limits"], model["regression"]["features"]
    theta, degree = np.array(model["regression"]["theta"]), features["degree"]
    fitted = [limits["tests"].index(test) for test in features["tests"]]
    steps = [PolynomialFeatures(degree, include_bias=False)] if degree > 1 else []
    pipeline = make_pipeline(*steps, LogisticRegression())
    pipeline.fit(np.eye(2, len(fitted)), [0, 1])
    pipeline[-1].intercept_, pipeline[-1].coef_ = theta[:1], theta[None, 1:]
    if np.isinf(limits["high"]).all():
        return pipeline
    return Limited(np.array(limits["low"]), np.array(limits["high"]), np.array(fitted), pipeline)


if sys.argv[1] == "mlserver":
    for file in Path().glob("*.model.json"):
        name = file.name.partition(".")[0]
        (folder := Path("mlserver", name)).mkdir(parents=True)
        joblib.dump(estimator(file), folder / "model.joblib")
        settings = {"name": name, "implementation": "mlserver_sklearn.SKLearnModel"}
        settings["parameters"] = {"uri": str(folder.resolve() / "model.joblib")}
        (folder / "model-settings.json").write_text(json.dumps(settings))
else:
    from skl2onnx import to_onnx

    pipeline = estimator(Path("two.model.json"))
    joblib.dump(pipeline, "fastapi.joblib")
    graph = to_onnx(pipeline, np.eye(2, dtype=np.float32), options={"zipmap": False})
    Path("model.onnx").write_bytes(graph.SerializeToString())
