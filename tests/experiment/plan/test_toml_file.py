import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyxphi.errors import InputError
from pyxphi.experiment.plan.placeholders import fill, fill_words
from pyxphi.experiment.plan.toml_file import SETTINGS, load_plan, parse_plan
from pyxphi.experiment.records import Timing
from pyxphi.experiment.search.schedule import schedule_for

PLAN = '''
system = "Zürich"
command = """
mpirun -n {ranks} solver --size={n} \\
    --name 'two words' {flags}"""
[static]
n = 20
ranks = [1, 2]
[space]
threads = [1, 2]
flags = [[], ["--lj", 3]]
[env]
OMP_NUM_THREADS = "{threads}"
'''


def parsed(text):
    return parse_plan(tomllib.loads(text))


def test_a_plan_gives_arguments_and_variables_and_has_the_papers_times():
    plan = parsed(PLAN)
    values = {"n": 20, "ranks": 2, "threads": 1, "flags": ["--lj", "3"]}
    start = ["mpirun", "-n", "2", "solver", "--size=20", "--name", "two words"]
    assert plan.words(values) == [*start, "--lj", "3"]
    assert plan.words(values | {"flags": []}) == start
    assert plan.variables(values) == {
        "OMP_NUM_THREADS": "1",
        "PYXPHI_IDLE_BEFORE_S": "20.0",
        "PYXPHI_IDLE_AFTER_S": "10.0",
    }
    assert plan.timing == Timing(idle_before_s=20, idle_after_s=10, cooldown_s=60)
    assert plan.static == {"n": [20], "ranks": [1, 2]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_plan_saved_on_windows_is_the_same_plan(tmp_path, encoding):
    path = tmp_path / "plan.toml"
    path.write_text(PLAN, encoding=encoding, newline="\r\n")
    assert load_plan(path) == parsed(PLAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAN.encode("cp1252"), "line 2 is not UTF-8; save the plan as UTF-8"),
        (b'command = "C:\\solver"', r"not valid TOML.*line 1.*backslash"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
        (b"a = " + b"1" * 5000, "not valid TOML"),
        (b"#" * (2 << 20), "the limit is 1 MiB"),
    ],
    ids=["legacy encoding", "backslash", "nesting", "digits", "size"],
)
def test_an_unreadable_file_names_the_cause(tmp_path, content, message):
    path = tmp_path / "plan.toml"
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_plan(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("repeats = 2", "command is missing"),
        ('command = "a"\nrepeat = 2', "no key 'repeat'; did you mean repeats?"),
        ('command = "a"\nrepeats = 0', "repeats cannot be 0: use a whole number from 1"),
        ('command = "a"\nrepeats = true', "repeats cannot be True"),
        ('command = "a"\ncooldown_s = 2', "no key 'cooldown_s'; move it into [timing]"),
        ('command = "a"\n[timing]\nrepeats = 2', "'timing.repeats'; move it above the first table"),
        ('command = "a"\n[space]\nrepeats = 2', "space.repeats would change nothing; move it"),
        ('command = "a"\n[timing]\ncooldown_s = -1', "timing.cooldown_s cannot be -1"),
        ('command = "a"\n[timing]\nidle_after_s = nan', "timing.idle_after_s cannot be nan"),
        ('command = "a"\nspace = 3', "space cannot be 3: write it as a table"),
        ('command = "a {cor}"\n[space]\ncore = [1]', "which is no parameter; did you mean core?"),
        ('command = "a"\n[env]\nX = "{y}"', "env.X has {y}, which is no parameter"),
        ('command = "a"\n[space]\nx = [1, 2]', "space.x would change nothing; put {x} in"),
        ('command = "a {x}"\n[space]\nx = []', "space.x cannot be []: list at least one"),
        ('command = "a {x}"\n[space]\nx = [1, 1.0]', "list 1.0 once"),
        ('command = "a {x}"\n[space]\nx = [inf]', "use a finite number"),
        ('command = "a {x}"\n[space]\nx = ["\\u0000"]', "remove the NUL"),
        ('command = "a {x}"\n[space]\nx = [1]\n[static]\nx = [2]', "x is in both"),
        ('command = "a -{x}"\n[space]\nx = [["b"]]', "let {x} be a word of its own"),
        ('command = "a {x*2}"\n[space]\nx = ["b"]', "multiplies x"),
        ('command = "a"\n[static]\nnodes = [0]', "static.nodes cannot be 0"),
        ('command = "a"\n[space]\nhost_frequency_ghz = [2400]', "2400: use a number from 0.1"),
        ('command = "a"\n[controls]\ngpu_power_cap = 1', "did you mean gpu_power_cap_w?"),
        ('command = "a"\n[controls]\nthreads = 1', "'controls.threads'; use host_frequency_ghz,"),
        ('command = "a"\n[controls]\ngpu_power_cap_w = [99.5]', "99.5: use a whole number from 1"),
        ('command = "a"\n[controls]\ngpu_clock_mhz = "900"', "gpu_clock_mhz cannot be '900'"),
        ('command = "a"\n[controls]\nhost_power_cap_w = 0', "host_power_cap_w cannot be 0"),
        ('command = "a"\ngpu_clock_mhz = 900', "no key 'gpu_clock_mhz'; move it into [controls]"),
        ('command = "a"\n[space]\ngpu_clock_mhz = [9]', "change nothing; move it into [controls]"),
        ('command = "a"\nstatic.gpu_clock_mhz = 90\ncontrols.gpu_clock_mhz = 90', "is in both"),
        ('command = "a | tee log"', "no shell runs it, so | would be an argument"),
        ('command = "a >log"', "no shell runs it, so >log would be an argument"),
        ('command = "X=1 a"', "move X=1 into the [env] table"),
        ('command = "a \'b"', "no closing quotation"),
        ('command = "a"\nhosts = ["-oProxyCommand=x"]', "use a list of host names"),
        ('command = "a"\n[env]\nPYXPHI_OUTPUT = "x"', "env.PYXPHI_OUTPUT is set by the sweep"),
        ('command = "a"\n[env]\nPYXPHI_CLOCK = "{c}"\n[space]\nc = "x"', "CLOCK cannot be 'x'"),
    ],
)  # fmt: skip
def test_a_fault_gets_its_key_and_remedy(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parsed(text)


def test_a_knob_is_a_searched_parameter_that_may_fill_a_placeholder():
    controls = {"gpu_power_cap_w": [150, 250], "host_frequency_ghz": 1.6}
    plan = parse_plan({"command": "a {gpu_power_cap_w}", "controls": controls})
    assert plan.knobs == plan.space == {"gpu_power_cap_w": [150, 250], "host_frequency_ghz": [1.6]}
    assert plan.words({"gpu_power_cap_w": 150}) == ["a", "150"]


def test_outside_controls_only_the_frequency_is_set():
    static = {"host_frequency_ghz": [1.2, 1.6], "host_power_cap_w": "a label"}
    space = {"gpu_power_cap_w": ["low", 99.5]}
    plan = parse_plan({"command": "a {gpu_power_cap_w}", "static": static, "space": space})
    assert plan.knobs == {"host_frequency_ghz": [1.2, 1.6]}


def test_a_quoted_operator_is_an_argument():
    assert parsed("command = \"a '|' 'x > y'\"").command == ["a", "|", "x > y"]


def test_an_absurd_grid_is_refused_without_being_built():
    space = {f"p{n}": list(range(100)) for n in range(12)}
    with pytest.raises(InputError, match=r"make 1(,000){8} configurations"):
        parse_plan({"command": "a", "space": space})
    plan = parse_plan({"command": "a {x}", "repeats": 10_000, "space": {"x": list(range(50))}})
    with pytest.raises(InputError, match=r"500,000 executions.*--search model"):
        schedule_for(plan, "grid")


@pytest.mark.parametrize(
    ("word", "filled"),
    [
        ("{a*b}", "6"),
        ("{ a * 10 }x{f*3}", "20x0.3"),
        ("{on}", "true"),
        ("{{a}}={a}", "{a}=2"),
        ('{"k": {"n": {a}}}', '{"k": {"n": 2}}'),
        ("x{3}{}", "x{3}{}"),
    ],
)
def test_placeholders(word, filled):
    assert fill(word, {"a": 2, "b": 3, "f": 0.1, "on": True}) == filled


AWKWARD_TEXTS = st.text("{}xy*2 $'\"\\;\n\0力", max_size=12)


@given(AWKWARD_TEXTS)
def test_any_value_stays_one_unchanged_argument(text):
    assert fill_words(["{x}", "--x={x}"], {"x": text, "y": 1}) == [text, f"--x={text}"]


SCALARS = st.sampled_from(["a {x}", "{x*x}", "{"]) | AWKWARD_TEXTS | st.integers() | st.floats()
TABLES = ("static", "space", "controls", "env", "timing")
KEYS = st.sampled_from([*SETTINGS, *TABLES, "x", "nodes", "timeout_s", "gpu_clock_mhz"])
VALUES = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(KEYS, v), max_leaves=5)


@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_document_is_a_plan_or_an_input_error(document):
    try:
        plan = parse_plan({"command": "a {x}", "space": {"x": [1]}} | document)
    except InputError:
        return
    words = plan.words({name: levels[0] for name, levels in plan.parameters.items()})
    assert all(isinstance(word, str) and "\0" not in word for word in words)
