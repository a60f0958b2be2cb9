from refimpl.bench import measuring


def measure(workload, **settings):
    """On one thread."""
    suite = measuring.Suite("mine", "Mine", [workload], threads=[1], **settings)
    return measuring.measure(workload, suite, suite.dtypes[0], 1)
