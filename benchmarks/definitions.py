"""The large pool of `scale` at a tenth of its size, with domain XML of the usual 8 KB.

The targets are those of the whole size, and a tenth of them where the cost must grow with it.
"""

from benchmarks import Row, _domains, scale


def measure():
    found = scale.run(100, 5_000, 5, min(scale.QUIET, 30), _domains.xml)
    for work, measured, target, unit in (
        ("100 hosts and 5,000 VMs of 8 KB: controller at rest", found.cores, 0.02, "cores"),
        ("its peak memory", found.megabytes, 60, "MB"),
        ("Redis's peak memory", found.redis_megabytes, 50, "MB"),
        ("the longest call in Redis", found.longest_call * 1000, 50, "ms"),
        ("the first `apply`", found.first_apply, 2, "s"),
        ("a change to one VM", found.one_change, 0.5, "s"),
        ("lose 5 hosts: first proof to the last start ordered", found.recovery, 2, "s"),
    ):
        yield Row(work, f"{measured:.3g} {unit}", f"{target} {unit}", measured <= target)
