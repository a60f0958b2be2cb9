"""The targets of speed and memory, in float32 on one thread. It fails if one is missed."""

import sys
from dataclasses import replace

from refimpl.bench import report, suites


def targets(results):
    """What was measured, its value, and the most that it may be."""
    for suite, found in results.suites:
        rows = report.rows_of(suite, found)
        if suite.name == "headline":
            yield "geometric mean", report.geometric_mean([row.ratio() for row in rows]), 1.25
            yield from ((row.name, row.ratio(), 5) for row in rows)
        if suite.name == "scaling":
            for row in rows:
                scratch = replace(row, times=10).measurement.scratch_bytes
                yield f"{row.name}: scratch, MB", scratch / 1e6, 100


def main():
    names = sys.argv[1:] or ["headline", "scaling"]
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
