"""The targets of speed and memory, in float32 on one thread. It fails if one is missed."""

import sys
from dataclasses import replace

from refimpl.bench import report, suites


def targets(results):
    """What was measured, its value, and the most that it may be."""
    for suite, found in results.suites:
        rows = report.rows_of(suite, found)
        if suite.name == "headline":
            yield "geometric mean", report.geometric_mean([row.ratio() for row in rows]), 0.85
        for row in rows:
            if suite.name == "scaling":
                large = replace(row, times=10)
                yield f"{row.name}: growth", large.over(row), 12
                yield f"{row.name}: scratch, MB", large.measurement.scratch_bytes / 1e6, 100
            elif row.ratio():
                most = 1.7 if row.name.startswith("Conv") else 3 if suite.name == "networks" else 4
                yield row.name, row.ratio(), most


def main():
    names = sys.argv[1:] or ["headline", "shapes", "layers", "networks", "scaling"]
    results = suites.run(suites.choose(names, dtypes=["float32"], threads=[1]))
    print(report.markdown(results))
    if results.wrong or not results.machine["pytorch"]:
        return 1
    missed = [(what, value, most) for what, value, most in targets(results) if value > most]
    for what, value, most in missed:
        print(f"MISSED  {what}: {value:.2f}, but the target is {most}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
