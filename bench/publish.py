"""python3 -m bench.publish: puts the tables in build/bench into docs/performance.md, and draws its plot."""

import re
import subprocess
from pathlib import Path
from typing import Iterator

from support.node import BUILD

PAGE = Path(__file__).resolve().parents[1] / "docs/performance.md"
BLOCK = re.compile(r"<!-- (\w+): generated -->\n(.*?)<!-- end -->", re.DOTALL)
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


def renew(block: "re.Match[str]") -> str:
    """A benchmark that has not been run keeps its table."""
    result = BUILD / "bench" / f"{block[1]}.md"
    if not result.exists():
        return block[0]
    return f"<!-- {block[1]}: generated -->\n{result.read_text()}<!-- end -->"


def points(page: str) -> Iterator[str]:
    for name, table in BLOCK.findall(page):
        for measure, peer, ratio, error, target in TARGETED_ROW.findall(table) if name in PLOTTED else ():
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
