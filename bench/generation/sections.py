"""How each section of the benchmark is measured."""

import itertools
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import sacrebleu

from bench.generation.checking import check_outputs
from bench.generation.engines import PRECISIONS, Beamd, Engine, start_beamd, start_peer
from bench.generation.machine import THREADS
from bench.generation.models import BART, ENCODER_DECODERS, FLAN_T5_SMALL, GPT2, NLLB, T5_SMALL
from bench.generation.results import Piece, Result, Results, fastest_peer, request_seconds
from bench.generation.roofline import measure_limits
from bench.generation.tuning import Settings, Use, best_settings
from bench.generation.work import Input, Job, Search
from tests.conformance.cache import cached

LEAST_TURNS = 2  # of a peer that sits out, since its first may be slow
ARRIVAL_LOAD = 0.7
QUALITY_SENTENCES = 300
SCALING = [(beams, 32) for beams in (1, 2, 4, 8, 16, 32)] + [(4, n) for n in (50, 100, 200, 500)]

SECTION_MODELS = {
    "beams": [*ENCODER_DECODERS, GPT2],
    "greedy": [T5_SMALL, GPT2],
    "arrivals": ENCODER_DECODERS,
    "scaling": [T5_SMALL],
    "streaming": [T5_SMALL, FLAN_T5_SMALL, BART],
    "loading": [BART],
    "quality": [T5_SMALL, FLAN_T5_SMALL],
}
RACES = ["beams", "greedy"]


def pieces_of(section: str) -> list[Piece]:
    found = []
    for model, precision in itertools.product(SECTION_MODELS[section], PRECISIONS):
        if section in RACES:
            found += [Piece(section, model, precision, n) for n in (1, model.many_clients)]
        elif section in ("arrivals", "quality"):
            # The peers are too slow for enough arrivals at the large models in fp32.
            if precision == "int8" or (section == "arrivals" and not model.large):
                found.append(Piece(section, model, precision, model.many_clients))
        else:
            found.append(Piece(section, model, precision))
    return found


def use_of(piece: Piece, peer: str) -> Use:
    is_lone_gpt2 = piece.model is GPT2 and piece.clients == 1
    tuned_on = NLLB if piece.model.large else GPT2 if is_lone_gpt2 else T5_SMALL
    return Use(peer, piece.precision, piece.clients > 1, tuned_on)


def settings_for(piece: Piece, engine: str) -> Settings:
    return {} if engine == "beamd" else best_settings(use_of(piece, engine))


def _start(piece: Piece, engine: str) -> AbstractContextManager[Engine]:
    if engine == "beamd":
        return start_beamd(piece.model, piece.precision)
    return start_peer(engine, piece.model, piece.precision, settings_for(piece, engine))


def race_job(piece: Piece) -> Job:
    count = max(2 * piece.clients, 6 if piece.model.large else 20)
    job = piece.model.job(count, piece.clients)
    return (
        replace(job, search=replace(job.search, num_beams=1)) if piece.section == "greedy" else job
    )


def _first_text(beamd: Beamd, given: Input, search: Search) -> tuple[float, float]:
    """When the first text arrives, and when the stream ends."""
    start = time.perf_counter()
    events = beamd.server.stream("model", beamd.body(given, search))
    times = [time.perf_counter() - start for event in events if event["text_output"]]
    end = time.perf_counter() - start
    return min(times, default=end), end


@dataclass
class Measurer:
    results: Results
    turns: int
    within: float  # a peer that is slower than this, beside the fastest, gets the least turns

    def measure(self, piece: Piece, engines: list[str]) -> Result:
        if piece.section in RACES:
            return self.race(piece, engines)
        if piece.section == "arrivals":
            return self.arrivals(piece, engines)
        return {engine: getattr(self, piece.section)(piece, engine) for engine in engines}

    def engines_of(self, piece: Piece) -> list[str]:
        if piece.section != "arrivals":
            return piece.engines
        race = self.results.read(replace(piece, section="beams"))
        return ["beamd", fastest_peer(race)] if race.keys() - {"beamd"} else []

    def _due(self, result: Result) -> list[str]:
        """The engines that have turns left. transformers is no contender, and has one."""
        times = {name: found["seconds"] for name, found in result.items()}
        medians = (median(turns) for name, turns in times.items() if turns and name != "beamd")
        limit = self.within * min(medians, default=math.inf)

        def turns_of(name: str) -> int:
            if name == "transformers":
                return 1
            contends = name == "beamd" or min(times[name], default=0) <= limit
            return self.turns if contends else min(LEAST_TURNS, self.turns)

        return [name for name in result if len(times[name]) < turns_of(name)]

    def race(self, piece: Piece, engines: list[str]) -> Result:
        job = race_job(piece)
        result: Result = {
            name: {"seconds": [], "settings": settings_for(piece, name)} for name in engines
        }
        if "beamd" in engines:
            result["beamd"]["limits"] = measure_limits(piece.model, piece.precision)

        def start(name: str) -> Engine:
            engine = stack.enter_context(_start(piece, name))
            engine.run(job.warm_up())
            return engine

        with ExitStack() as stack:
            with ThreadPoolExecutor(THREADS) as starters:
                running = dict(zip(engines, starters.map(start, engines), strict=True))
            while due := self._due(result):
                for name in due:
                    outcome = running[name].run(job)
                    likeness = check_outputs(
                        name, piece.model, piece.precision, job, outcome.outputs
                    )
                    result[name]["seconds"].append(outcome.seconds)
                    result[name] |= {
                        "outputs": outcome.outputs,
                        "likeness": likeness,
                        "memory": running[name].memory(),
                    }

        work = {"beams": job.search.num_beams, "input_tokens": [len(x.ids) for x in job.inputs]}
        return {name: found | work for name, found in result.items()}

    def arrivals(self, piece: Piece, engines: list[str]) -> Result:
        race = self.results.read(replace(piece, section="beams"))
        rate = ARRIVAL_LOAD / request_seconds(race[fastest_peer(race)])
        count = 20 if piece.model.large else 60
        # Given their number, the times of a Poisson process are uniform.
        rng = random.Random(0)
        times = sorted(rng.uniform(0, count / rate) for _ in range(count))
        job = replace(piece.model.job(count, piece.clients), arrivals=times)

        result = {}
        for name in engines:
            with _start(piece, name) as engine:
                engine.run(job.warm_up())
                result[name] = {"rate": rate, "latencies": engine.run(job).latencies}
        return result

    def scaling(self, piece: Piece, _: str) -> dict[str, Any]:
        ids = [token for given in piece.model.job(60).inputs for token in given.ids[:-1]]
        points = []
        with start_beamd(piece.model, piece.precision) as beamd:
            for beams, tokens in SCALING:
                job = Job([Input(ids[:tokens])], Search(num_beams=beams).of_length(tokens))
                seconds = median(beamd.run(job).seconds for _ in range(self.turns))
                points.append({"beams": beams, "tokens": tokens, "seconds": seconds})
        return {"points": points, "limits": measure_limits(piece.model, piece.precision)}

    def streaming(self, piece: Piece, _: str) -> dict[str, Any]:
        job = piece.model.job(6 if piece.model.large else 20)
        with start_beamd(piece.model, piece.precision) as beamd:
            beamd.run(job.warm_up())
            return {"times": [_first_text(beamd, given, job.search) for given in job.inputs]}

    def loading(self, piece: Piece, name: str) -> dict[str, Any]:
        def load() -> dict[str, Any]:
            with _start(piece, name) as engine:
                memory = {"peak": engine.memory("VmHWM"), "held": engine.memory()}
                return {"seconds": engine.load_seconds} | memory

        loads = sorted((load() for _ in range(self.turns)), key=lambda found: found["seconds"])
        return loads[len(loads) // 2]

    def quality(self, piece: Piece, name: str) -> dict[str, Any]:
        """Every engine is scored against beamd's fp32 text, which is that of transformers."""
        job = piece.model.job(QUALITY_SENTENCES, piece.clients)
        tokenizer = piece.model.tokenizer()

        def translate(engine_name: str, precision: str) -> list[str]:
            with _start(replace(piece, precision=precision), engine_name) as engine:
                return tokenizer.decode_batch(engine.run(job).outputs)

        key = ["fp32 text", piece.model.name, vars(job.search), [x.ids for x in job.inputs]]
        exact = cached(key, lambda: translate("beamd", "fp32"))
        texts = translate(name, piece.precision)
        return {
            "chrf": sacrebleu.corpus_chrf(texts, [exact]).score,
            "same": sum(text == wanted for text, wanted in zip(texts, exact, strict=True)),
            "sentences": len(texts),
        }
