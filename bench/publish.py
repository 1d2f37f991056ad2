"""python3 -m bench.publish: puts the tables in build/bench into docs/performance.md, and draws its plot."""

import re
import subprocess
from pathlib import Path
from typing import Iterator

from bench.report import Cells, table
from support.node import BUILD

PAGE = Path(__file__).resolve().parents[1] / "docs/performance.md"
BLOCK = re.compile(r"<!-- (\w+): generated -->\n(.*?)<!-- end -->", re.DOTALL)
PV_COLUMNS = 6
PVH_CAPTION = " As PVH: "
PLOTTED = ("start", "runtime", "idm")
TARGETED_ROW = re.compile(r"^\| (.+?) +\| (.+?) +\|.*\| ([\d.]+) ± ([\d.]+) +\| ([\d.]+): \w+ +\|",
                          re.MULTILINE)
PLOT = """set terminal svg size 900, {height} font "sans,12" background "white" noenhanced
set logscale x 2
set xlabel "Hedge's time over its peer's; lower is better"
set yrange [{count} - 0.5:-0.5]
set grid
set key above
plot $rows using 2:0:3:ytic(1) with xerrorbars pt 7 lc "#1f6f43" title "measured, with its standard error", \\
     $rows using 4:0 with points pt 2 lc "#b3261e" title "target"
"""


def read_cells(text: str) -> Cells:
    lines = [line for line in text.splitlines() if line.startswith("| ") and not line.startswith("| --")]
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in lines]


def identify(line: list[str]) -> tuple[str, str]:
    """The pool's size is a result, though it stands in a name."""
    return re.sub(r"\d+ MiB in all", "", line[0]), line[1]


def pvh_cell(line: list[str]) -> str:
    _, _, ours, _, ratio, verdict = line
    return ours and f"{ours}: {ratio}{verdict.partition(':')[2]}"


def renew(block: "re.Match[str]") -> str:
    """What has not been run keeps its figures: the table, or its column for PVH."""
    name, published = block[1], block[2]
    as_pv, as_pvh = (BUILD / "bench" / f"{title}.md" for title in (name, f"{name}-pvh"))
    text = as_pv.read_text() if as_pv.exists() else published
    caption = text.splitlines()[0].partition(PVH_CAPTION)[0]
    if as_pvh.exists():
        pvh_caption = as_pvh.read_text().splitlines()[0]
        column = {identify(line): pvh_cell(line) for line in read_cells(as_pvh.read_text())[1:]}
    else:
        pvh_caption = published.splitlines()[0].partition(PVH_CAPTION)[2] or published.splitlines()[0]
        column = {identify(line): line[-1] for line in read_cells(published)[1:] if len(line) > PV_COLUMNS}
    head, *lines = (line[:PV_COLUMNS] for line in read_cells(text))
    if column:
        head.append("As PVH")
        lines = [[*line, column.get(identify(line), "")] for line in lines]
        caption += "" if pvh_caption == caption else PVH_CAPTION + pvh_caption
    return f"<!-- {name}: generated -->\n{caption}\n\n{table([head, *lines])}\n<!-- end -->"


def points(page: str) -> Iterator[str]:
    for name, text in BLOCK.findall(page):
        for measure, peer, ratio, error, target in TARGETED_ROW.findall(text) if name in PLOTTED else ():
            if not measure.startswith("idle"):
                yield f'"{measure.split(", with")[0]} / {peer}" {ratio} {error} {target}\n'


def main() -> None:
    page = BLOCK.sub(renew, PAGE.read_text())
    PAGE.write_text(page)
    rows = list(points(page))
    script = f"$rows <<END\n{''.join(rows)}END\n" + PLOT.format(count=len(rows), height=110 + 24 * len(rows))
    picture = subprocess.run(["gnuplot"], input=script.encode(), stdout=subprocess.PIPE, check=True).stdout
    PAGE.with_suffix(".svg").write_bytes(picture)


if __name__ == "__main__":
    main()
