"""ONNX Runtime behind FastAPI, written for speed: no validation, no thread pool, orjson."""

import os

import numpy as np
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(os.environ["PEER_MODEL"], options)
names = [output.name for output in session.get_outputs()]
app = FastAPI(openapi_url=None)


@app.post("/v2/models/tiny/infer")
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
