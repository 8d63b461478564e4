from typing import get_args

from reberth.events.jobs import JobKind
from reberth.workers.jobs.table import JOBS
from reberth.workers.queues import QUEUES


def test_every_kind_of_job_has_its_function():
    assert set(JOBS) == set(get_args(JobKind))


def test_every_kind_of_job_has_one_queue():
    queued = [kind for lane in QUEUES.values() for kind in lane.kinds]
    assert sorted(queued) == sorted(get_args(JobKind))
