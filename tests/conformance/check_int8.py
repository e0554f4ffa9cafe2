"""Each checkpoint's int8 translations stay as close to its fp32 ones as the benchmarks say."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

import sacrebleu

from bench.generation.models import FLAN_T5_SMALL, T5_SMALL, Model
from tests.conformance.serving import serve

SENTENCES = 300
# Instruction sets round differently: flan-t5-small has 78.0 with VNNI, and 77.6 with AVX2.
LEAST_CHRF = {T5_SMALL: 94.0, FLAN_T5_SMALL: 77.5}


def translate(model: Model, precision: str) -> list[str]:
    job = model.job(SENTENCES)
    parameters = job.search.parameters() | {"split": "none"}
    bodies = [{"text_input": x.text, "parameters": parameters} for x in job.inputs]
    with (
        serve(f"model={model.checkpoint()}", "--precision", precision) as server,
        ThreadPoolExecutor(model.many_clients) as clients,
    ):
        replies = clients.map(lambda body: server.generate("model", body), bodies)
        outputs = [reply["sequences"][0]["token_ids"] for reply in replies]
    return model.tokenizer().decode_batch(outputs)


def check(model: Model) -> bool:
    chrf = sacrebleu.corpus_chrf(translate(model, "int8"), [translate(model, "fp32")]).score
    print(f"{model.name}: chrF {chrf:.2f}, and at least {LEAST_CHRF[model]} is needed")
    return chrf >= LEAST_CHRF[model]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true", help="skip it")
    if parser.parse_args().sample:
        print("skipped: the figures are of all the sentences, which take minutes")
        return 0
    passed = [check(model) for model in LEAST_CHRF]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
