"""One bar a case: how near dtf and its peer come to the machine's limit."""

from .bench import Json

WIDTH, LEFT, FULL, ROW = 720, 130, 430, 26  # pixels; FULL is the limit's
COLOURS = {"dtf": "#1f6fd0", "TensorFlow": "#e8890c", "PyTorch": "#a0a7b0"}


def label(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{" " if attributes else ""}{attributes}>{text}</text>'


def bar(x: float, y: float, width: float, who: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{max(width, 1):.0f}" height="9" fill="{COLOURS[who]}"/>'


def draw(groups: dict[str, dict[str, Json]]) -> str:
    most = max(1, *(max(c["rate"], c["peer_rate"]) / c["limit"] for cases in groups.values() for c in cases.values()))
    full, right, y = FULL / most, 'text-anchor="end"', 46
    marks = [label(10, 22, "Steps a second, as a share of the machine's limit", 'font-size="15" font-weight="bold"')]
    for x, who in zip((470, 530, 635), COLOURS, strict=True):
        marks += [bar(x, 13, 12, who), label(x + 17, 22, who)]
    grid = []
    for title, cases in groups.items():
        marks += [label(10, y + 6, title, 'font-weight="bold"'), label(WIDTH - 10, y + 6, "dtf over its peer", right)]
        y += 16
        for quarter in range(5):
            x = LEFT + full * quarter / 4
            grid.append(f'<path d="M{x:.0f} {y - 3}v{ROW * len(cases)}" stroke="#d8dce0"/>')
        for name, case in cases.items():
            marks += [
                label(LEFT - 8, y + 14, name, right),
                bar(LEFT, y, full * case["rate"] / case["limit"], "dtf"),
                bar(LEFT, y + 10, full * case["peer_rate"] / case["limit"], case["peer"]),
                label(WIDTH - 10, y + 14, f"{case['rate'] / case['peer_rate']:.3g}&#215;", right),
            ]
            y += ROW
        y += 14
    marks += [label(LEFT + full * n / 4, y, f"{25 * n}%", 'text-anchor="middle"') for n in range(5)]
    frame = f'width="{WIDTH}" height="{y + 12}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} font-family="sans-serif" font-size="12" fill="#222">'
    return "\n".join([head, f'<rect {frame} fill="#fff"/>', *grid, *marks, "</svg>\n"])
