"""The conformance kit: python -m tests.benchmarks.conformance [PART...]

The parts are time, faults and alarms. It exits with 1 if a target is missed.
"""

import sys
import time

import refimpl
from refimpl.conformance.cases import elements
from refimpl.faults import FAULTS
from tests.support.backends import PLANTED, of_fault, right


def whole_run():
    wall, cpu = time.perf_counter(), time.process_time()
    report = refimpl.conform("numpy")
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(
        f"{len(report.outcomes):,} cases in float32: {wall:.0f} s ({cpu:.0f} s of CPU). Target: 120"
    )
    return report.passed and wall < 120


def faults():
    catalogue = {name: (fault.layer, of_fault(fault)) for name, fault in FAULTS.items()}
    others = {name: (layer, backend) for name, (layer, _, backend) in PLANTED.items()}
    met = True
    for title, backends in (("the catalogue", catalogue), ("others", others)):
        sizes = {}
        for name, (layer, backend) in backends.items():
            failures = refimpl.conform(backend, [layer]).failures
            sizes[name] = max((elements(each.case) for each in failures), default=None)
            found = ", ".join(
                f"{elements(f.case)} {f.convention or f.cause}".strip() for f in failures
            )
            print(f"  {name}: {found or 'MISSED'}", flush=True)
        caught = [size for size in sizes.values() if size is not None]
        print(f"{title}: {len(caught)} of {len(sizes)} caught, in at most {max(caught)} elements")
        met &= len(caught) == len(sizes) and (backends is others or max(caught) <= 200)
    return met


def alarms():
    report = refimpl.conform(right, dtypes="all", seed=1)
    print(report)
    return report.passed


if __name__ == "__main__":
    parts = {"time": whole_run, "faults": faults, "alarms": alarms}
    results = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(results))
