"""One SVG: a panel of bars for each table."""

import html
from collections.abc import Iterator, Sequence

from .figures import Table
from .report import label, number
from .subject import BASELINE, POSTERNS

COLUMNS = 2
PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH = 450, 160, 220
LINE, HEADING, MARGIN = 19, 46, 14
OURS, THEIRS, INK = "#1f6feb", "#a8b1bb", "#24292f"
# A bar is cut off at this many times the median one, so that the close contests stay legible.
SCALE_MOST = 4


def _text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{html.escape(content)}</text>'


def _panel(table: Table) -> Iterator[str]:
    subjects = sorted(set(table.samples) - {BASELINE}, key=table.median)
    medians = [table.median(subject) for subject in subjects]
    full = min(medians[-1], SCALE_MOST * medians[(len(medians) - 1) // 2])
    yield _text(0, HEADING - 22, f"{table.title.replace('`', '')} ({table.unit})",
                'font-weight="600" font-size="13"')
    for place, (subject, median) in enumerate(zip(subjects, medians)):
        top = HEADING - 12 + place * LINE
        width = BAR_WIDTH * min(median / full, 1)
        ours = subject in POSTERNS
        yield _text(LABEL_WIDTH - 8, top + 11, label(subject), 'text-anchor="end"')
        yield (f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.1f}" height="14" '
               f'fill="{OURS if ours else THEIRS}"/>')
        if median > full:
            yield (f'<path d="M{LABEL_WIDTH + BAR_WIDTH - 22} {top + 15}l6 -16" stroke="#fff" '
                   'stroke-width="5"/>')
        yield _text(LABEL_WIDTH + width + 6, top + 11, number(median))


def draw(tables: Sequence[Table]) -> str:
    parts, top = [], 0
    for first in range(0, len(tables), COLUMNS):
        band = tables[first:first + COLUMNS]
        for column, table in enumerate(band):
            parts += [f'<g transform="translate({MARGIN + column * PANEL_WIDTH} {top})">',
                      *_panel(table), "</g>"]
        top += HEADING - 8 + LINE * max(len(set(table.samples) - {BASELINE}) for table in band)
    parts.append(_text(MARGIN, top + 20, "Medians. Shorter is better. A broken bar is cut off."))
    width, height = COLUMNS * PANEL_WIDTH + MARGIN, top + 20 + MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}" role="img">',
        "<title>What Postern and other proxies spend on the same work</title>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>', *parts, "</svg>\n"])
