"""The bar chart of docs/reference/performance.md."""

from collections.abc import Mapping

BARS = {
    "by_hand": ("Hand-written PySpark", "#8a94a6"),
    "spark": ("medallion-assets on Spark", "#2e8b6a"),
    "floor": ("Convert and write, no rules", "#8a94a6"),
    "sail": ("medallion-assets on Sail", "#2e8b6a"),
}


def draw(seconds: Mapping[str, float], rows: int) -> str:
    scale = 380 / max(seconds[name] for name in BARS)
    parts = [f'<text x="16" y="28" font-weight="600">{rows:,} rows to silver, quarantine and counts</text>']
    for position, (name, (label, colour)) in enumerate(BARS.items()):
        y, width = 46 + 32 * position, round(seconds[name] * scale)
        parts.append(f'<text x="216" y="{y + 16}" text-anchor="end">{label}</text>')
        parts.append(f'<rect x="226" y="{y}" width="{width}" height="22" rx="2" fill="{colour}"/>')
        parts.append(f'<text x="{234 + width}" y="{y + 16}">{seconds[name]:.1f} s</text>')
    frame = 'xmlns="http://www.w3.org/2000/svg" width="680" height="184" font-family="sans-serif" font-size="14"'
    return "\n".join(
        [f'<svg {frame} fill="#1d2433">', '<rect width="680" height="184" fill="#fff"/>', *parts, "</svg>\n"]
    )
