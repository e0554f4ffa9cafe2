"""Times generation in beamd, over HTTP, beside its peers. docs/benchmarks.md gives the method.

Results are kept, so a run that is stopped goes on where it left off, and `--engines beamd`
compares with the peers' stored results. A whole run writes the page of its instruction set in
bench/results, and its summary in docs/benchmarks.md. After a part, --publish does so.
"""

import argparse
import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from bench.generation import publishing
from bench.generation.checking import WrongOutput, reference_outputs
from bench.generation.engines import PRECISIONS, converted
from bench.generation.machine import hold_to_avx2
from bench.generation.models import FLAN_T5_SMALL, MODELS, T5_SMALL
from bench.generation.page import page_of
from bench.generation.results import Piece, Results
from bench.generation.roofline import sizes
from bench.generation.sections import RACES, SECTION_MODELS, Measurer, pieces_of, race_job, use_of
from bench.generation.tables import NAMES, Tables
from bench.generation.tuning import best_settings, trial_job

UNFINISHED = 75
SUBSETS: dict[str, Sequence[object]] = {
    "sections": list(SECTION_MODELS),
    "models": list(MODELS),
    "precisions": PRECISIONS,
    "engines": list(NAMES),
    "clients": [1, 4, 16],
}
SAMPLE = {
    "sections": ["beams"],
    "models": [T5_SMALL.name, FLAN_T5_SMALL.name],
    "engines": [name for name in NAMES if name != "transformers"],
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    for name, choices in SUBSETS.items():
        kind = int if name == "clients" else str
        add(f"--{name}", nargs="+", type=kind, choices=choices, default=choices, help="only these")
    add("--sample", action="store_true", help="ten minutes: four beams on the two small T5s")
    add("--avx2", action="store_true", help="hold every engine to AVX2")
    add("--turns", type=int, default=5)
    add("--within", type=float, default=math.inf, help="two turns for a peer over this x the best")
    add("--seconds", type=float, help=f"start nothing after this long, and exit with {UNFINISHED}")
    add("--again", action="store_true", help="measure even what has a result")
    add("--convert", action="store_true", help="do only what needs no quiet machine")
    add("--prepare", action="store_true", help="do only that, and tune the peers")
    add("--publish", action="store_true", help="only write the page, from all that is kept")
    add("--replace", action="store_true", help="even over more results, or another machine's")
    add("--results", type=Path, default=Path("build/bench/generation"))
    if parser.parse_args().sample:
        parser.set_defaults(**SAMPLE)
    return parser.parse_args()


def chosen_pieces(arguments: argparse.Namespace) -> list[Piece]:
    return [
        piece
        for section in arguments.sections
        for piece in pieces_of(section)
        if piece.model.name in arguments.models
        and piece.precision in arguments.precisions
        and piece.clients in arguments.clients
    ]


def prepare(piece: Piece, engine: str, tunes: bool) -> None:
    sizes(piece.model)
    if piece.section in RACES:
        reference_outputs(piece.model, race_job(piece))
    if engine == "beamd":
        return
    converted(engine, piece.model, piece.precision)
    use = use_of(piece, engine)
    reference_outputs(use.model, trial_job(use))
    if tunes:
        best_settings(use)


def run(arguments: argparse.Namespace, measurer: Measurer, pieces: list[Piece]) -> int:
    """Gives the exit status."""
    began = time.monotonic()
    status = 0
    for piece in pieces:
        engines = [name for name in measurer.engines_of(piece) if name in arguments.engines]
        if not engines or (measurer.results.has(piece, engines) and not arguments.again):
            continue
        start = time.monotonic()
        if arguments.seconds and start - began > arguments.seconds:
            return UNFINISHED
        for engine in engines:
            prepare(piece, engine, tunes=not arguments.convert)
        if arguments.convert or arguments.prepare:
            continue
        try:
            measurer.results.write(piece, measurer.measure(piece, engines))
            print(f"{piece.name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
        except WrongOutput as problem:
            print(f"{piece.name} has no result: {problem}", file=sys.stderr)
            status = 1
    return status


def publish(results: Results, replaces: bool) -> int:
    tables = Tables(results, [piece for section in SECTION_MODELS for piece in pieces_of(section)])
    if not replaces and (loss := publishing.what_would_be_lost(tables)):
        print(f"Nothing was written: {loss}. Use --publish --replace.", file=sys.stderr)
        return 1
    publishing.write(tables)
    return 0


def main() -> int:
    arguments = parse_arguments()
    if arguments.avx2:
        hold_to_avx2()
    measurer = Measurer(Results(arguments.results), arguments.turns, arguments.within)
    if arguments.publish:
        return publish(measurer.results, arguments.replace)
    pieces = chosen_pieces(arguments)
    status = run(arguments, measurer, pieces)
    if arguments.convert or arguments.prepare:
        return status

    is_whole = all(getattr(arguments, name) == choices for name, choices in SUBSETS.items())
    if status == 0 and is_whole:
        return publish(measurer.results, arguments.replace)
    print(page_of(Tables(measurer.results, pieces).all()))
    return status


if __name__ == "__main__":
    sys.exit(main())
