import copy
import json
import random
import tomllib

import msgspec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reberth.events import spec
from reberth.services.poolfile import validate, write
from reberth.services.poolfile.diff import diff
from reberth.services.poolfile.load import load, parse
from reberth.services.poolfile.problems import InvalidPool
from tests.poolfile.test_load import EXAMPLES

names = st.text("abZ09_.:-", min_size=1, max_size=8)
texts = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.text("'\"\\\n\r\t a")
durations = st.integers(1000, 10**12).map(lambda microseconds: microseconds / 10**6)
counts = st.integers(0, 9) | st.just("infinity")
ops = st.builds(spec.OpSpec, timeout=durations, max_fail_ignore=counts, max_fail_restart=counts)
resources = st.builds(
    spec.ResourceSpec,
    driver=st.just("process"),
    command=st.lists(texts, min_size=1, max_size=3).map(tuple),
    memory=st.integers(0, 2**32),
    needs=st.dictionaries(names, st.integers(0, 9), max_size=2),
    priority=st.integers(-5, 5),
    ops=st.dictionaries(st.sampled_from(["start", "monitor"]), ops | st.just(spec.OpSpec())),
)


@st.composite
def pools(draw):
    hosts = draw(st.dictionaries(names, st.builds(spec.HostSpec), min_size=1, max_size=2))
    members = draw(st.dictionaries(names, resources, min_size=1, max_size=2))
    options = {"hosts": dict.fromkeys(hosts, 2)}
    rule = spec.RuleSpec("location", tuple(members), comment=draw(texts), options=options)
    end = draw(st.integers(0, 4 * 10**12))
    lease = spec.LeaseSpec(("a/b",), tuple(hosts), end=end // 1000 + end % 1000 / 1000)
    return spec.PoolSpec(spec.Settings(), hosts, members, {draw(names): rule}, {"l": lease})


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(pools())
def test_what_is_written_reads_back_the_same(pool):
    assert validate.problems(pool) == []
    assert parse(tomllib.loads(write.toml(pool)), None) == pool
    assert parse(json.loads(json.dumps(write.document(pool))), None) == pool


JUNK = [
    None,
    True,
    False,
    -1,
    0,
    2**70,
    1.5,
    float("nan"),
    "",
    "x",
    "\x1b[2J",
    "\ud800",
    "<",
    "db1",
]
JUNK += [[], [[]], [None], ["x", 1], {}, {"\x1b": {}}, {"all": 1}, {"watchdog": None}]


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def test_a_damaged_file_loads_to_a_storable_spec_or_is_refused_in_printable_words():
    chance, outcomes = random.Random(1), set()
    originals = [load(path) for path in EXAMPLES]
    for _ in range(1500):
        original = chance.choice(originals)
        document = copy.deepcopy(write.document(original))
        for holder, key in chance.sample(list(slots(document)), chance.randint(1, 3)):
            holder[key] = copy.deepcopy(chance.choice(JUNK))
        try:
            pool = parse(document, None)
        except InvalidPool as refusal:
            outcomes.add("refused")
            assert all(str(problem).isprintable() for problem in refusal.problems)
        else:
            outcomes.add("loaded")
            assert msgspec.json.decode(msgspec.json.encode(pool), type=spec.PoolSpec) == pool
            assert parse(tomllib.loads(write.toml(pool)), None) == pool
            assert bool(diff(original, pool)) == (original != pool)
    assert outcomes == {"refused", "loaded"}
