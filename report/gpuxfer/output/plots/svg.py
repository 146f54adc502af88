"""Paints a picture as SVG. Every check does this, so it loads no plotting library."""

from html import escape

from gpuxfer.output.plots.picture import PAPER, WIDTH, Discs, Mark, Path, Picture, Stroke, Text

_ANCHORS = {0: "", 0.5: ' text-anchor="middle"', 1: ' text-anchor="end"'}


def image_of(picture: Picture) -> bytes:
    height = round(picture.height)
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="DejaVu Sans, Verdana, sans-serif" '
        f'stroke-linejoin="round">\n<rect width="{WIDTH}" height="{height}" fill="{PAPER}"/>'
    )
    return "\n".join([head, *map(_element, picture.marks), "</svg>\n"]).encode()


def _element(mark: Mark) -> str:
    if isinstance(mark, Text):
        look = _ANCHORS[mark.anchor] + ' font-weight="bold"' * mark.bold
        return (
            f'<text x="{mark.x:.1f}" y="{mark.baseline:.1f}" font-size="{mark.size}" '
            f'fill="{mark.colour}"{look}>{escape(mark.text, quote=False)}</text>'
        )
    if isinstance(mark, Discs):  # Each is a line of no length with round ends.
        return (
            f'<path d="{"".join(_path([centre]) + "h0" for centre in mark.centres)}" '
            f'stroke="{mark.colour}" stroke-width="{2 * mark.radius}" stroke-linecap="round"/>'
        )
    if isinstance(mark, Stroke):
        dashes = f' stroke-dasharray="{" ".join(map(str, mark.dashes))}"' * bool(mark.dashes)
        return (
            f'<path d="{"".join(dict.fromkeys(map(_path, mark.paths)))}" fill="none" '
            f'stroke="{mark.colour}" stroke-width="{mark.width}"{dashes}/>'
        )
    look = f' stroke="{mark.edge}" stroke-width="{mark.width}"' * bool(mark.edge)
    look += f' opacity="{mark.opacity}"' * (mark.opacity < 1)
    return f'<path d="{"z".join(map(_path, mark.paths))}z" fill="{mark.fill}"{look}/>'


def _path(points: Path) -> str:
    return "M" + " ".join([f"{x:.1f},{y:.1f}" for x, y in points])
