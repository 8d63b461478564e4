"""Learn which needs each host lacks, without asking every host about every VM.

Most needs are names in a few places: disks in a directory, volumes in a storage pool, secrets.
Every host gives a digest of each place, and one host for each digest lists it. A host has what
its listing shows. It is asked about all else, so a listing that is wrong only by omission is safe.
"""

import glob
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile

from reberth.events.commands import Inspect
from reberth.events.orders import Need, digest_of_listing
from reberth.events.reports import Inspected
from reberth.services.onboarding.needs import Answers, judged

WORTH_A_LISTING = 8  # Needs in one place.

Needs = Mapping[str, Need]  # By key.
Place = tuple[str, str]  # What a `listing` names.
AskAll = Callable[[Sequence[Inspect]], dict[str, Inspected]]  # No host is in two questions.


def check(ask: AskAll, hosts: Sequence[str], needs: Needs) -> Answers:
    places = _places(needs)
    placed = {key for names in places.values() for key in names.values()}
    first = {key: need for key, need in needs.items() if key not in placed}
    digests = {f"place {n}": Need("digest", place) for n, place in enumerate(places)}
    answers = judged(first | digests, ask([Inspect(hosts=tuple(hosts), needs=first | digests)]))

    alike: dict[tuple[Place, str], list[str]] = defaultdict(list)
    for host, answer in answers.sound.items():
        for key, place in zip(digests, places, strict=True):
            alike[place, "".join(answer.lacks.pop(key, ()))].append(host)
    shown = _listings(ask, alike)
    left: dict[str, list[str]] = defaultdict(list)
    for (place, digest), group in alike.items():
        names = shown.get((place, digest), frozenset())
        if keys := [key for name, key in places[place].items() if name not in names]:
            for host in group:
                left[host] += keys

    for question, replies in _ask_each(ask, left, needs):
        more = judged(question.needs, replies)
        answers.unsound.update(more.unsound)
        for host in question.hosts:
            if host in more.sound:
                answers.sound[host].lacks.update(more.sound[host].lacks)
            else:
                del answers.sound[host]
    return answers


def _listings(
    ask: AskAll, alike: Mapping[tuple[Place, str], list[str]]
) -> dict[tuple[Place, str], frozenset[str]]:
    """Each goes by its own digest, so one that has changed meanwhile speaks for no host."""
    needs, wanted = {}, defaultdict(list)
    for n, ((place, _), (host, *others)) in enumerate(alike.items()):
        if others:
            needs[str(n)] = Need("listing", place)
            wanted[host].append(str(n))
    found = {}
    for question, replies in _ask_each(ask, wanted, needs):
        for answer in judged(question.needs, replies).sound.values():
            for key, names in answer.lacks.items():
                kind, where = needs[key].names
                found[(kind, where), digest_of_listing(names)] = frozenset(names)
    return found


def _ask_each(
    ask: AskAll, keys: Mapping[str, list[str]], needs: Needs
) -> Iterator[tuple[Inspect, dict[str, Inspected]]]:
    groups = defaultdict(list)
    for host, own in keys.items():
        groups[tuple(sorted(own))].append(host)
    questions = [
        Inspect(hosts=tuple(hosts), needs={key: needs[key] for key in own})
        for own, hosts in groups.items()
    ]
    replies = ask(questions)
    for question in questions:
        yield question, {host: replies[host] for host in question.hosts if host in replies}


def _places(needs: Needs) -> dict[Place, dict[str, str]]:
    """The key of each need, by the name that a listing would show for it."""
    places: dict[Place, dict[str, str]] = defaultdict(dict)
    paths = {}
    for key, need in needs.items():
        if need.kind == "disk":
            paths[need.names[0]] = key
        elif need.kind == "volume":
            places["volume", need.names[0]][need.names[1]] = key
        elif need.kind == "secret":
            places["secret", ""][need.names[0]] = key
    # Disks lie side by side, or in a directory for each VM.
    for depth in (1, 2):
        folders = defaultdict(list)
        for path in paths:
            folders[path.rsplit("/", depth)[0], path.count("/")].append(path)
        for (folder, _), some in folders.items():
            if len(some) >= WORTH_A_LISTING and folder.strip("/"):
                places["disk", _pattern(some)] |= {path: paths.pop(path) for path in some}
    return {place: names for place, names in places.items() if len(names) >= WORTH_A_LISTING}


def _pattern(paths: list[str]) -> str:
    """A narrow one, so that a host's own devices or lock files do not set it apart."""
    levels = zip(*(path.split("/") for path in paths), strict=True)
    return "/".join(map(_covering, levels))


def _covering(names: Sequence[str]) -> str:
    if len(set(names)) == 1:
        return glob.escape(names[0])
    start = _shared_start(names)
    end = _shared_start([name.removeprefix(start)[::-1] for name in names])[::-1]
    return f"{glob.escape(start)}*{glob.escape(end)}"


def _shared_start(names: Sequence[str]) -> str:
    columns = map(set[str], zip(*names, strict=False))
    return "".join(column.pop() for column in takewhile(lambda each: len(each) == 1, columns))
