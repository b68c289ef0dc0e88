import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyxphi.counters import catalogue, perf
from pyxphi.counters.perf_names import GENERIC_EVENTS, RAW, PerfEvent, generic_event
from pyxphi.counters.plan import plan_counting
from tests.support.counting import need_libpfm, only_x86
from tests.support.launch import PYTHON, run

ENCODE = """
import json, sys
from pyxphi.counters.libpfm import native_event
print(json.dumps([(e := native_event(name)) and [e.type, e.config] for name in sys.argv[1:]]))
"""


def libpfm_encodings(names, **env):
    need_libpfm()
    return json.loads(run(PYTHON, "-c", ENCODE, *names, env=env).stdout)


def native_terms(cpu):
    terms = (term for terms in catalogue.CPUS[cpu].values() for term in terms)
    return {term.name: [RAW, term.config] for term in terms if term.config is not None}


@only_x86
@pytest.mark.parametrize("cpu", ["snb", "ivb", "knc"])
def test_the_papers_cpus_match_libpfms_forced_pmus(cpu):
    expected = native_terms(cpu)
    assert libpfm_encodings(expected, LIBPFM_FORCE_PMU=cpu) == list(expected.values())


@only_x86
def test_every_catalogued_encoding_is_libpfms():
    expected = {f"{cpu}::{n}": e for cpu in catalogue.CPUS for n, e in native_terms(cpu).items()}
    found = libpfm_encodings(expected, LIBPFM_ENCODE_INACTIVE=1)
    assert dict(zip(expected, found, strict=True)) == expected


def test_generic_encodings_are_libpfms():
    names = ["cycles", "instructions", "branch-misses", "ref-cycles", "task-clock", "page-faults"]
    names += ["cache-misses", "major-faults", "llc-load-misses", "l1-dcache-stores"]
    found = libpfm_encodings([f"perf::{name}" for name in names])
    assert found == [[GENERIC_EVENTS[name].type, GENERIC_EVENTS[name].config] for name in names]


@pytest.mark.parametrize(
    ("cpu", "events"),
    [
        ("snb_ep", "CPU_CLK_UNHALTED:THREAD_P MEM_LOAD_UOPS_MISC_RETIRED:LLC_MISS"),
        ("ivb_ep", "CPU_CLK_UNHALTED:THREAD_P MEM_LOAD_UOPS_RETIRED:L3_MISS"),
        ("knc", "CPU_CLK_UNHALTED L2_DATA_READ_MISS_MEM_FILL VPU_ELEMENTS_ACTIVE"),
    ],
)
def test_groups_pick_the_papers_events(cpu, events):
    assert set(events.split()) <= set(catalogue.expand_groups(["memory", "vector"], cpu))
    assert set(events.split()) <= set(catalogue.expand_groups(["auto"], cpu))


def test_a_group_that_the_cpu_lacks_keeps_its_name_and_gives_a_reason(monkeypatch):
    monkeypatch.setenv("LIBPFM_FORCE_PMU", "hsw")
    (event,) = plan_counting(["flops"]).events
    assert event.name == "flops"
    assert "hsw" in event.reason


@pytest.mark.parametrize(
    ("vendor", "family", "model", "cpu"),
    [
        ("GenuineIntel", 6, 45, "snb_ep"),
        ("GenuineIntel", 11, 1, "knc"),
        ("GenuineIntel", 6, 151, "intel"),
        ("AuthenticAMD", 25, 1, "amd64_fam19h_zen3"),
        ("AuthenticAMD", 25, 17, "amd64_fam19h_zen4"),
        ("AuthenticAMD", 23, 1, "generic"),
    ],
)
def test_the_cpu_is_told_from_cpuinfo(vendor, family, model, cpu):
    text = f"processor\t: 0\nvendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\n"
    assert catalogue.cpu_from_cpuinfo(text) == cpu


def test_spellings_and_modifiers():
    for name in ("perf::TASK-CLOCK", "PERF_COUNT_SW_TASK_CLOCK", "task-clock:u"):
        assert generic_event(name) == GENERIC_EVENTS["task-clock"]
    assert generic_event("r412e:k") == PerfEvent(RAW, 0x412E, counts_user=False, counts_kernel=True)
    assert generic_event("cycles:p") is None


def test_context_switches_are_never_counted_where_they_would_read_zero():
    assert generic_event("perf::CONTEXT-SWITCHES").counts_kernel
    assert "perf_event_paranoid=1" in perf.explain_refusal(2, counts_kernel=True).remedy
    assert "perf_event_paranoid=2" in perf.explain_refusal(3, counts_kernel=False).remedy
    assert "CAP_PERFMON" in perf.explain_refusal(2, counts_kernel=False).remedy


@settings(max_examples=30)
@given(st.text(min_size=1) | st.from_regex(r"(perf::)?(r[0-9a-f]{1,18}|cs)(:[uk=01]{0,3}){0,2}"))
def test_any_name_is_counted_or_has_a_reason(name):
    plan = plan_counting([name], backend="perf")
    slots = {slot for group in plan.groups for slot in group.slots}
    assert slots == {slot for slot, event in enumerate(plan.events) if not event.reason}


def test_events_past_the_limit_are_refused():
    events = plan_counting([f"nonsense{i}" for i in range(64)] + ["faults"], backend="perf").events
    assert "at most 64" in events[-1].reason
