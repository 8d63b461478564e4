import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec.structs import replace

from reberth.events.spec import StorageSpec
from reberth.services.agent.slots.media import Media
from tests.agent.slots.hosts import beat, check_formatting_at_once, check_life, kind
from tests.ceph import running_ceph
from tests.servers import free_port
from tests.waiting import until

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def ceph(tmp_path_factory):
    with running_ceph(tmp_path_factory.mktemp("ceph"), "127.0.0.1", free_port()) as made:
        yield made


@pytest.fixture
def spec(ceph, request):
    return StorageSpec(rbd=f"rbd/{request.node.name}", ceph_user="libvirt", ceph_conf=ceph.conf)


def test_life(ceph, spec):
    check_life(spec)
    assert json.loads(ceph.run("rbd", "info", spec.rbd, "--format=json"))["features"] == [
        "layering"
    ]


def test_formatting_at_once(spec):
    check_formatting_at_once(spec)


def test_an_image_in_a_namespace(ceph, media, spec):
    ceph.run("rbd", "namespace", "create", "rbd/acme")
    spec = replace(spec, rbd="rbd/acme/slots")
    assert media.perform(beat(spec, format=True)) == "clean"
    assert ceph.run("rbd", "ls", "rbd/acme").split() == ["slots"]


def test_what_is_not_there_is_named(media, spec, tmp_path):
    assert kind(media.perform(beat(replace(spec, rbd="none/slots"), format=True))) == "missing"
    fault = media.perform(beat(replace(spec, ceph_conf=str(tmp_path / "none.conf"))))
    assert fault.kind == "unreadable" and "none.conf" in fault.detail
    fault = media.perform(beat(replace(spec, ceph_user="stranger")))
    assert fault.kind == "unreadable" and "client.stranger" in fault.detail


def test_exclusive_lock_is_refused_whenever_it_is_turned_on(ceph, media, spec):
    assert media.perform(beat(spec, format=True)) == "clean"
    ceph.run("rbd", "feature", "enable", spec.rbd, "exclusive-lock")
    fault = media.perform(beat(spec))
    assert fault.kind == "foreign" and "exclusive-lock" in fault.detail


def test_caching_for_the_whole_ceph_pool_is_overridden_or_refused(ceph, media, spec):
    ceph.run("ceph", "osd", "pool", "create", "cached", "1")
    ceph.run("rbd", "config", "pool", "set", "cached", "rbd_cache", "true")
    check_life(replace(spec, rbd="cached/ours"))
    ceph.run("rbd", "create", "--size=64M", "--image-shared", "cached/theirs")
    fault = media.perform(beat(replace(spec, rbd="cached/theirs"), format=True))
    assert fault.kind == "foreign" and "rbd_cache" in fault.detail


def test_an_image_with_data_is_refused(ceph, media, spec, tmp_path):
    (tmp_path / "disk").write_bytes(bytes(65 * 2**20) + b"EFI PART")
    ceph.run("rbd", "import", "--image-shared", tmp_path / "disk", spec.rbd)
    (tmp_path / "disk").unlink()
    assert kind(media.perform(beat(spec, format=True))) == "foreign"


def test_a_renamed_image_is_not_followed(ceph, media, spec):
    assert media.perform(beat(spec, format=True)) == "clean"
    ceph.run("rbd", "rename", spec.rbd, "rbd/aside")
    assert kind(media.perform(beat(spec))) == "blank"
    ceph.run("rbd", "rename", "rbd/aside", spec.rbd)
    assert media.perform(beat(spec)) == "clean"


def test_a_blocklisted_client_is_replaced(ceph, media, spec):
    assert media.perform(beat(spec, format=True)) == "clean"
    (watcher,) = json.loads(ceph.run("rbd", "status", spec.rbd, "--format=json"))["watchers"]
    ceph.run("ceph", "osd", "blocklist", "add", watcher["address"])
    until(lambda: kind(media.perform(beat(spec))) == "unreadable", "the blocklist to bite")
    assert media.perform(beat(spec)) == "clean"


def test_a_ceph_that_hangs_holds_up_nothing_else(ceph, media, spec, tmp_path):
    assert media.perform(beat(spec, format=True)) == "clean"
    with ThreadPoolExecutor() as threads, closing(Media(patience=1)) as impatient:
        ceph.osd.send_signal(signal.SIGSTOP)
        try:
            hung = threads.submit(media.perform, beat(spec))
            assert kind(media.perform(beat(StorageSpec(str(tmp_path))))) == "blank"
            assert kind(impatient.perform(beat(spec))) == "unreadable"
            media.close()
            assert not hung.done()
        finally:
            ceph.osd.send_signal(signal.SIGCONT)
        assert hung.result() == "clean"
