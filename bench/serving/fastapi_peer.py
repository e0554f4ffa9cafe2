"""ONNX Runtime behind FastAPI, twice.

`tuned` is written for speed: no validation, no thread pool, and orjson. `plain` is written as
FastAPI's tutorial has it, with a pydantic body and a function that runs on the thread pool.
"""

import os
from typing import Any

import numpy as np
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(os.environ["PEER_MODEL"], options)
names = [output.name for output in session.get_outputs()]
tuned = FastAPI(openapi_url=None)
plain = FastAPI()


@tuned.post("/v2/models/tiny/infer")
async def infer(request: Request) -> Response:
    feeds = {
        given["name"]: np.array(given["data"], np.float32).reshape(given["shape"])
        for given in orjson.loads(await request.body())["inputs"]
    }
    outputs = [
        {"name": name, "datatype": "FP32", "shape": array.shape, "data": array.ravel()}
        for name, array in zip(names, session.run(names, feeds), strict=True)
    ]
    reply = {"model_name": "tiny", "outputs": outputs}
    return Response(
        orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json"
    )


class Tensor(BaseModel):
    name: str
    datatype: str
    shape: list[int]
    data: list[float]


class Body(BaseModel):
    inputs: list[Tensor]


@plain.post("/v2/models/tiny/infer")
def infer_plainly(body: Body) -> dict[str, Any]:
    feeds = {t.name: np.array(t.data, np.float32).reshape(t.shape) for t in body.inputs}
    outputs = [
        Tensor(name=name, datatype="FP32", shape=array.shape, data=array.ravel().tolist())
        for name, array in zip(names, session.run(names, feeds), strict=True)
    ]
    return {"model_name": "tiny", "outputs": outputs}
