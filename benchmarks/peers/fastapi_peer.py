"""The service as it is usually written, on scikit-learn or onnxruntime (the variable RUNTIME)."""

import os

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

if os.environ["RUNTIME"] == "onnx":
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession("model.onnx", options)

    def probabilities(rows):
        return session.run(["probabilities"], {"X": np.array(rows, np.float32)})[0][:, 1].tolist()
else:
    import joblib

    pipeline = joblib.load("fastapi.joblib")

    def probabilities(rows):
        return pipeline.predict_proba(np.array(rows))[:, 1].tolist()


class Scores(BaseModel):
    test1: float
    test2: float


class Chip(BaseModel):
    scores: Scores
    chip_id: str | None = None
    lot: str | None = None


class Batch(BaseModel):
    chips: list[Chip]


class Result(BaseModel):
    decision: str
    probability: float
    chip_id: str | None


class Results(BaseModel):
    results: list[Result]


def decide(chips):
    found = probabilities([(chip.scores.test1, chip.scores.test2) for chip in chips])
    return [
        Result(decision="accept" if p >= 0.5 else "reject", probability=p, chip_id=chip.chip_id)
        for chip, p in zip(chips, found, strict=True)
    ]


app = FastAPI()


# async, and with declared return types: FastAPI's fastest ordinary form.
@app.post("/predict")
async def predict(chip: Chip) -> Result:
    return decide([chip])[0]


@app.post("/predict/batch")
async def predict_batch(batch: Batch) -> Results:
    return Results(results=decide(batch.chips))
