from types import SimpleNamespace

from reberth.events.spec import StorageSpec
from reberth.services.agent.drivers.libvirt import disk_storage


def test_a_look_that_ends_meanwhile_is_not_taken_for_one_that_found_nothing(tmp_path, monkeypatch):
    (tmp_path / "disk").touch()
    looks = []

    def thread(target, args, daemon):
        """Both looks end once the second has begun."""
        looks.append(lambda: target(*args))
        return SimpleNamespace(start=lambda: len(looks) == 2 and [look() for look in looks])

    monkeypatch.setattr(disk_storage, "threading", SimpleNamespace(Thread=thread))
    xml = f"<domain><devices><disk><source file='{tmp_path}/disk'/></disk></devices></domain>"
    storage = {"near": StorageSpec(path=str(tmp_path))}
    assert disk_storage.DiskStorage(None, lambda: None).of(xml, storage) == ("near",)
