"""Times generation in beamd, over HTTP, beside its peers. docs/benchmarks.md gives the method.

Results are kept, so a run that is stopped goes on where it left off, and `--engines beamd`
compares with the peers' stored results. Once all are there, bench/results/generation.md, the
summary in docs/benchmarks.md and docs/speed.svg are written anew.
"""

import argparse
import sys
import time
from pathlib import Path

from bench.generation import chart
from bench.generation.engines import PRECISIONS, converted
from bench.generation.models import MODELS
from bench.generation.page import PAGE
from bench.generation.results import Piece, Results
from bench.generation.roofline import sizes
from bench.generation.sections import SECTION_MODELS, Measurer, pieces_of, settings_for
from bench.generation.tables import NAMES, Tables, rewrite
from bench.report import publish

UNFINISHED = 75


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    subsets = {
        "--sections": list(SECTION_MODELS),
        "--models": list(MODELS),
        "--precisions": PRECISIONS,
        "--engines": list(NAMES),
    }
    for flag, choices in subsets.items():
        add(flag, nargs="+", choices=choices, default=choices, help="measure only these")
    add("--clients", nargs="+", type=int, default=[1, 4, 16], help="measure only these")
    add("--rounds", type=int, default=2, help="turns for each engine; half as many under AVX2")
    add("--seconds", type=float, help=f"start nothing after this long, and exit with {UNFINISHED}")
    add("--again", action="store_true", help="measure even what has a result")
    add("--prepare", action="store_true", help="only convert the models and tune the peers")
    add("--publish", action="store_true", help="only write the pages, from the results so far")
    add("--results", type=Path, default=Path("build/bench/generation"))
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


def prepare(piece: Piece, engine: str) -> None:
    sizes(piece.model)
    if engine != "beamd":
        converted(engine, piece.model, piece.precision)
        settings_for(piece, engine)


def run(arguments: argparse.Namespace, measurer: Measurer) -> None:
    began = time.monotonic()

    def stop_if_late() -> None:
        if arguments.seconds and time.monotonic() - began > arguments.seconds:
            sys.exit(UNFINISHED)

    for piece in chosen_pieces(arguments):
        engines = [name for name in measurer.engines_of(piece) if name in arguments.engines]
        if not engines or (measurer.results.has(piece, engines) and not arguments.again):
            continue
        for engine in engines:
            stop_if_late()
            prepare(piece, engine)
        if not arguments.prepare:
            start = time.monotonic()
            measurer.results.write(piece, measurer.measure(piece, engines))
            print(f"{piece.name}: {time.monotonic() - start:.0f} s", file=sys.stderr)


def is_complete(measurer: Measurer) -> bool:
    pieces = (piece for section in SECTION_MODELS for piece in pieces_of(section))
    return all(measurer.results.has(piece, measurer.engines_of(piece)) for piece in pieces)


def main() -> None:
    arguments = parse_arguments()
    measurer = Measurer(Results(arguments.results), arguments.rounds)
    if not arguments.publish:
        run(arguments, measurer)
    if arguments.prepare:
        return

    tables = Tables(measurer.results)
    texts = tables.all()
    if arguments.publish or is_complete(measurer):
        publish("generation", PAGE.format(**texts))
        overview = {name: texts[name] for name in ("summary", "machine_used")}
        rewrite(Path("docs/benchmarks.md"), overview)
        Path("docs/speed.svg").write_text(chart.draw(tables.measured("beams")))
    else:
        for name, text in texts.items():
            if text.count("\n") > 1:
                print(f"\n## {name}\n\n{text}")


if __name__ == "__main__":
    main()
