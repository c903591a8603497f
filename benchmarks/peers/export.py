"""Writes the model in theta.json as the peers need it. Run in a peer's environment."""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

theta = np.array(json.loads(Path("theta.json").read_text()))
pipeline = make_pipeline(PolynomialFeatures(6, include_bias=False), LogisticRegression())
pipeline.fit(np.eye(2), [0, 1])
pipeline[-1].intercept_, pipeline[-1].coef_ = theta[:1], theta[None, 1:]
joblib.dump(pipeline, f"{sys.argv[1]}.joblib")

if sys.argv[1] == "fastapi":
    from skl2onnx import to_onnx

    graph = to_onnx(pipeline, np.eye(2, dtype=np.float32), options={"zipmap": False})
    Path("model.onnx").write_bytes(graph.SerializeToString())
