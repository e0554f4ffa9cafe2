"""Draws the README's chart. It has no background, and its colours suit light and dark pages."""

from bench.generation.results import Piece, Result, fastest_peer, request_seconds
from bench.generation.tables import NAMES, speedup

WIDTH = 860
LABEL_WIDTH = 150
PANEL_WIDTH = 355
LONGEST_BAR = 185
TOP = 78
ROW_HEIGHT = 46
BAR_HEIGHT = 15
OURS = "#2f81f7"
THEIRS = "#8b949e"
INK = "#737d88"


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{text}</text>'


def _bars(x: int, y: int, result: Result) -> list[str]:
    """Each pair has its own scale, since the models differ a hundredfold."""
    peer = fastest_peer(result)
    rates = {engine: 1 / request_seconds(result[engine]) for engine in ("beamd", peer)}
    shapes = []
    for engine, rate in rates.items():
        ours = engine == "beamd"
        length = LONGEST_BAR * rate / max(rates.values())
        figure = f"{rate:.{1 if rate >= 10 else 2}f}"
        label = f"{figure} beamd, {speedup(result):.1f}×" if ours else f"{figure} {NAMES[peer]}"
        shapes += [
            f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{BAR_HEIGHT}" rx="2" '
            f'fill="{OURS if ours else THEIRS}"/>',
            _text(x + length + 6, y + 12, label, f'fill="{OURS}" font-weight="600"' * ours),
        ]
        y += BAR_HEIGHT + 2
    return shapes


def draw(measured: list[tuple[Piece, Result]]) -> str:
    """Throughput under load, beside the fastest peer's."""
    loaded = [(piece, result) for piece, result in measured if piece.clients > 1]
    models = list(dict.fromkeys(piece.model for piece, _ in loaded))
    panels = {"fp32": LABEL_WIDTH, "int8": LABEL_WIDTH + PANEL_WIDTH}
    height = TOP + ROW_HEIGHT * len(models)
    title = "Requests a second with 4 beams, beside the fastest peer"
    heading = 'font-size="14" font-weight="600"'

    shapes = [_text(4, 24, title, 'font-size="17" font-weight="600"')]
    shapes += [_text(x, TOP - 14, precision, heading) for precision, x in panels.items()]
    for row, model in enumerate(models):
        y = TOP + ROW_HEIGHT * row
        note = f"{model.many_clients} clients" + ("" if model.hub_id else ", random weights")
        shapes += [_text(4, y + 13, model.name, heading), _text(4, y + 28, note, 'font-size="10"')]
    for piece, result in loaded:
        y = TOP + ROW_HEIGHT * models.index(piece.model)
        shapes += _bars(panels[piece.precision], y, result)

    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" fill="{INK}" font-size="13" '
        'font-family="Helvetica, Arial, sans-serif">'
    )
    return "\n".join([opening, f"<title>{title}</title>", *shapes, "</svg>\n"])
