from reberth.services.agent.drivers.libvirt.convergence import Convergence
from reberth.services.agent.drivers.libvirt.virsh import DomainJob

GIB = 2**30


def given_up_at(passes):
    """Each pass is its size in GiB and the throttle, and is sent at 1 GiB/s."""
    copy, now = Convergence(), 0
    for number, (size, throttle) in enumerate(passes, 1):
        for left in range(size, 0, -1):
            job = DomainJob(
                "out", sent=now * GIB, left=left * GIB, passes=number, throttle=throttle
            )
            copy.note(now, job)
            if copy.is_hopeless:
                return number
            now += 1
    return None


def test_a_copy_is_given_up_only_once_the_throttle_has_nothing_left():
    rising = [(8, min(10 * (number // 2), 99)) for number in range(40)]
    assert given_up_at(rising[:24]) is None
    assert given_up_at(rising) == 26


def test_a_copy_that_shrinks_slowly_goes_on():
    assert given_up_at([(size, 0) for size in range(30, 0, -1)]) is None


def test_a_long_first_pass_and_a_short_burst_are_not_hopeless():
    assert given_up_at([(1000, 0)]) is None
    assert given_up_at([(1, 0)] * 15) is None


def after_ten_seconds(speed, dirtied):
    copy = Convergence()
    for now in range(11):
        sent = now * speed * GIB
        copy.note(now, DomainJob("out", sent=sent, left=60 * GIB - sent, dirtied=dirtied * GIB))
    return copy


def test_the_estimate_allows_for_what_the_guest_writes():
    assert after_ten_seconds(speed=2, dirtied=0).ends_in == 20
    assert after_ten_seconds(speed=2, dirtied=1).ends_in == 40
    assert after_ten_seconds(speed=2, dirtied=2).ends_in is None


def test_a_destination_that_takes_nothing_is_not_the_guests_fault():
    stalled = after_ten_seconds(speed=0, dirtied=1)
    assert (stalled.is_flowing, stalled.is_hopeless, stalled.ends_in) == (False, False, None)
