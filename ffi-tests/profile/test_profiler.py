import contextlib
import ctypes as c
import gzip
import json
import os
import platform
import re
import socket
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from jax.profiler import ProfileData
from support.harness import DATA, OLD_PLUGIN, build, isolated, run
from support.library import COMMAND, Client, Failure, download, lib, raw, take_bytes, take_text

DOUBLE = """module @double {
  func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
    %0 = stablehlo.add %x, %x : tensor<4xf32>
    return %0 : tensor<4xf32>
  }
}"""
FOUR = np.ones(4, np.float32)


@c.CFUNCTYPE(c.c_bool, c.c_void_p, c.c_void_p, c.c_int32)
def nap(_inputs, _outputs, _backend):
    time.sleep(0.05)
    return True


# The addition makes it too large to run inside the call that launches it.
NAP = f"""module @nap {{
  func.func @main(%x: tensor<9999xf32>) -> tensor<f32> {{
    %0 = stablehlo.add %x, %x : tensor<9999xf32>
    %1 = stablehlo.custom_call @reactant_julia_callback(%0) {{api_version = 4 : i32,
      backend_config = {{callback_ptr = {c.cast(nap, c.c_void_p).value} : i64}}}}
      : (tensor<9999xf32>) -> tensor<f32>
    return %1 : tensor<f32>
  }}
}}"""


def strings(texts):
    return (c.c_char_p * len(texts))(*map(os.fsencode, texts))


@contextlib.contextmanager
def profile(folder, level=2, **settings):
    session = lib.CreateProfilerSession(
        1, level, strings(settings), strings(settings.values()), len(settings)
    )
    try:
        yield session
        lib.ProfilerSessionCollectData(session, bytes(folder))
    finally:
        raw.ProfilerSessionDelete(session)


@contextlib.contextmanager
def activity(name, level=1):
    started = lib.ProfilerActivityStart(name.encode(), level)
    yield
    raw.ProfilerActivityEnd(started)


def xspace(folder):
    [file] = folder.glob("plugins/profile/*/*.xplane.pb")
    return file


def trace(folder):
    """The events of the newest run's trace, each with the name of its `track`."""
    file = max(folder.glob("plugins/profile/*/*.trace.json.gz"))
    events = json.loads(gzip.decompress(file.read_bytes()))["traceEvents"]
    names = {(e["pid"], e.get("tid")): e["args"]["name"] for e in events if e["ph"] == "M"}
    return [{**e, "track": names[e["pid"], e["tid"]]} for e in events if e["ph"] == "X"]


def named(events, name):
    return [event for event in events if event["name"] == name]


def end(event):
    return round(event["ts"] + event["dur"], 4)


def encloses(outer, inner):
    return outer["ts"] <= inner["ts"] and end(inner) <= end(outer)


def xprof(files, tool, **options):
    arguments = []
    for kind, array in [(bool, c.c_bool), (int, c.c_int), (str, None)]:
        chosen = {key: value for key, value in options.items() if type(value) is kind}
        values = (array * len(chosen))(*chosen.values()) if array else strings(chosen.values())
        arguments += [strings(chosen), values, len(chosen)]
    data, size, flag, error = outputs = c.c_void_p(), c.c_int64(), c.c_bool(), c.c_void_p()
    status = raw.XSpaceToToolsData(
        strings(files), len(files), tool.encode(), *arguments, *map(c.byref, outputs)
    )
    assert status == raw.ReactantLastErrorCode()
    assert (bool(error), bool(data), flag.value) == (status != 0, status == 0, status == 0)
    if status:
        raise ValueError(take_text(error.value))
    return take_bytes(data.value, size.value)


def test_our_spans(client, tmp_path):
    program = f"{DOUBLE} // {uuid.uuid4()}"
    with profile(tmp_path), activity("all"):
        client.compile(program)
        client.call(client.compile(program), FOUR)
    events = trace(tmp_path)
    [fresh, cached], [everything] = named(events, "compile"), named(events, "all")
    assert all(encloses(everything, event) for event in events)
    [compiling], [storing], [loading] = (
        named(events, name) for name in ("XLA compile", "cache store", "cache load")
    )
    assert encloses(fresh, compiling) and encloses(fresh, storing) and encloses(cached, loading)
    [up], [execute], [down] = (named(events, name) for name in ("upload", "execute", "download"))
    assert up["args"] == down["args"] == {"bytes": 16, "device": "cpu:0"}
    assert execute["args"]["program"] == "double"
    assert end(up) <= execute["ts"] and end(execute) <= down["ts"]

    # XLA's own reader finds the same in the XSpace.
    host = ProfileData.from_file(str(xspace(tmp_path))).find_plane_with_name("/host:CPU")
    theirs = [(e.name, e.start_ns, e.duration_ns) for line in host.lines for e in line.events]
    assert theirs == [(e["name"], round(e["ts"] * 1e3), round(e["dur"] * 1e3)) for e in events]


def test_a_queued_execution_spans_its_own_run(client, tmp_path):
    executable, argument = client.compile(NAP), client.upload(np.ones(9999, np.float32))
    with profile(tmp_path):
        results = [client.execute(executable, [argument])[0][0] for _ in range(3)]
        download(results[-1])
    events = trace(tmp_path)
    executions, callbacks = named(events, "execute"), named(events, "callback")
    assert [event["track"] for event in executions] == ["Device cpu:0"] * 3
    assert len(named(events, "launch")) == len(callbacks) == 3
    for execution, callback in zip(executions, sorted(callbacks, key=end), strict=True):
        assert callback["args"]["handler"] == "reactant_julia_callback"
        assert callback["dur"] >= 50_000 and end(callback) <= end(execution)
    assert encloses(executions[0], min(callbacks, key=end))
    assert end(executions[0]) <= executions[1]["ts"] and end(executions[1]) <= executions[2]["ts"]


def test_activities(tmp_path):
    assert lib.ProfilerActivityStart(b"no profile runs", 1) == 0
    with profile(tmp_path / "earlier"):
        stale = lib.ProfilerActivityStart(b"stale", 1)
    awkward = 'quote " slash \\ line \n é #1'
    with profile(tmp_path):
        never_ended = lib.ProfilerActivityStart(b"never ended", 1)
        for wrong in (stale, 0, -1, never_ended + 99):
            raw.ProfilerActivityEnd(wrong)
        with activity("step#n=3,rate=0.5,size=(2, 3)#"), activity("fine", 3), activity(awkward, 2):
            pass
        moved = lib.ProfilerActivityStart(b"moved", 1)
        thread = threading.Thread(target=raw.ProfilerActivityEnd, args=[moved])
        thread.start()
        thread.join()
    events = trace(tmp_path)
    assert [event["name"] for event in events] == ["never ended", "step", awkward, "moved"]
    assert events[1]["args"] == {"n": 3, "rate": 0.5, "size": "(2, 3)"}
    assert end(events[-1]) < end(events[0])


def test_threads_have_their_own_tracks(client, tmp_path):
    executable, together = client.compile(DOUBLE), threading.Barrier(4)

    def work():
        for _ in range(50):
            with activity("call"):
                client.call(executable, FOUR)
        together.wait()

    with profile(tmp_path):
        threads = [threading.Thread(target=work) for _ in range(4)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    events = trace(tmp_path)
    assert len(named(events, "execute")) == 200
    tracks = [int(event["track"].split("/")[-1]) for event in named(events, "call")]
    assert sorted(tracks) == sorted([thread.native_id for thread in threads] * 50)


def test_level_zero_records_nothing(client, tmp_path):
    with profile(tmp_path, level=0), activity("hidden"):
        client.run(DOUBLE, FOUR)
    assert trace(tmp_path) == []


def test_no_profile_is_lost(tmp_path):
    (tmp_path / "file").touch()
    with profile(tmp_path) as session:
        with activity("first"), pytest.raises(Failure, match="another profile is running"):
            lib.CreateProfilerSession(1, 2, None, None, 0)
        with pytest.raises(Failure, match=r"cannot save the profile in .*file"):
            lib.ProfilerSessionCollectData(session, bytes(tmp_path / "file"))
    for name in ("first", "second", "third"):
        assert [event["name"] for event in trace(tmp_path)] == [name]
        with profile(tmp_path), activity({"first": "second"}.get(name, "third")):
            pass
    assert len(list(tmp_path.glob("plugins/profile/*/*.xplane.pb"))) == 4


@pytest.fixture(scope="module")
def steps(client, tmp_path_factory):
    """A profile as Reactant's @profile takes it."""
    folder, executable = tmp_path_factory.mktemp("steps"), client.compile(NAP)
    with profile(folder):
        for step in range(1, 4):
            with activity(f"bench#step_num={step},_r=1#"):
                client.call(executable, np.ones(9999, np.float32))
    return folder


def test_xprof_shows_the_events(steps, capfd):
    lib.InitializeXProfStubs(b"127.0.0.1:1")
    lib.StartGrpcServer(1)
    view = json.loads(
        xprof([xspace(steps)], "trace_viewer@", resolution="0", use_saved_result=False)
    )
    names = [event["name"] for event in view["traceEvents"] if event.get("ph") == "X"]
    assert [names.count(name) for name in ("upload", "execute", "callback", "download")] == [3] * 4
    assert b"graph_viewer" in xprof([xspace(steps)], "tool_names")
    # XLA numbers the programs, and xprof has made a file of each.
    module = next(steps.rglob("nap(*).hlo_proto.pb")).name.partition(".")[0]
    hlo = xprof([xspace(steps)], "graph_viewer", module_name=module, type="long_txt")
    assert b"reactant_julia_callback" in hlo
    assert capfd.readouterr() == ("", "")


def test_the_cpu_plugin_adds_each_operation(steps):
    assert any("hlo_op" in event.get("args", {}) for event in trace(steps))


def test_xprof_finds_the_step_times(steps):
    table = json.loads(xprof([xspace(steps)], "overview_page"))[1]
    column = [column["id"] for column in table["cols"]].index("stepTimeMs")
    expected = [event["dur"] / 1e3 for event in named(trace(steps), "bench")]
    assert [row["c"][column]["v"] for row in table["rows"]] == pytest.approx(expected, rel=0.01)


def test_xprof_errors(steps, tmp_path, monkeypatch):
    (tmp_path / "bad.xplane.pb").write_bytes(b"not a profile")
    for message, files, tool in [
        ("no_such_tool", [xspace(steps)], "no_such_tool"),
        ("cannot read .*missing", [tmp_path / "missing"], "overview_page"),
        ("cannot make .*bad.xplane.pb", [tmp_path / "bad.xplane.pb"], "overview_page"),
        ("no profile", [], "overview_page"),
    ]:
        with pytest.raises(ValueError, match=message):
            xprof(files, tool)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with pytest.raises(ValueError, match="reactant-extra install xprof"):
        xprof([xspace(steps)], "overview_page")


CAPTURE = """
import ctypes as c, sys
library, address, folder = sys.argv[1:]
trace = c.CDLL(library).Trace
trace.restype = c.c_char_p
sys.exit(trace(address.encode(), folder.encode(), b"", False, 300, 1, *[None] * 5, 0))
"""


def test_xprof_captures_from_the_server(client, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(Failure, match=f"cannot listen on 127.0.0.1:{port}"):
            lib.ProfilerServerStart(port)
    server, executable = lib.ProfilerServerStart(port), client.compile(DOUBLE)
    [library] = (DATA / platform.machine()).glob("xprof-2.24.4/**/*.so")
    command = sys.executable, "-c", CAPTURE, library, f"127.0.0.1:{port}", tmp_path
    with ThreadPoolExecutor() as pool:
        capturing = pool.submit(run, *command)
        while not capturing.done():
            client.call(executable, FOUR)
            time.sleep(0.001)
        capturing.result()
    assert named(trace(tmp_path), "execute")
    assert b"execute" in xprof([xspace(tmp_path)], "trace_viewer")

    raw.ProfilerServerStop(server)
    raw.ProfilerServerStop(lib.ProfilerServerStart(port))


def test_a_plugins_events_join_ours(tmp_path):
    flags = "-shared", "-fPIC", f'-DREAL_PLUGIN="{OLD_PLUGIN}"'
    with_plugin(
        plugin=build("profile/profiling_plugin.c", tmp_path, *flags, link=False), folder=tmp_path
    )


@isolated()
def with_plugin(plugin, folder):
    os.environ["REACTANT_CPU_PLUGIN"] = str(plugin)
    os.dup2(os.open(folder / "calls", os.O_CREAT | os.O_WRONLY), 1)
    client = Client()
    with profile(folder / "refused"):
        client.upload(FOUR)
    assert named(trace(folder / "refused"), "upload")
    assert b"no permission to trace" in xspace(folder / "refused").read_bytes()

    os.environ["PLUGIN_XSPACE"] = str(folder / "theirs")
    with profile(folder, counters="all"), activity("step"):
        planes = [
            f"""planes {{ name: "{plane}"
              lines {{ id: {threading.get_native_id()} name: "Stream" timestamp_ns: {time.time_ns()}
                events {{ metadata_id: 1 offset_ps: 5000 duration_ps: 7000
                  stats {{ metadata_id: 1 ref_value: 2 }} }} }}
              event_metadata {{ key: 1 value {{ id: 1 name: "{name}" }} }}
              stat_metadata {{ key: 1 value {{ id: 1 name: "hlo_op" }} }}
              stat_metadata {{ key: 2 value {{ id: 2 name: "fusion" }} }} }}"""
            for plane, name in [("/host:CUPTI", "cuLaunchKernel"), ("/device:GPU:0", "kernel")]
        ]
        (folder / "theirs").write_bytes(
            ProfileData.text_proto_to_serialized_xspace("".join(planes))
        )
        time.sleep(0.01)
    step, launch, kernel = trace(folder)
    assert (launch["name"], launch["track"]) == ("cuLaunchKernel", step["track"])
    assert (kernel["name"], kernel["track"], kernel["dur"]) == ("kernel", "Stream", 0.007)
    assert launch["args"] == kernel["args"] == {"hlo_op": "fusion"}
    assert encloses(step, launch) and encloses(step, kernel)

    _, *refused, options, start, stop, collect, destroy = (
        (folder / "calls").read_text().split("\n")[:-1]
    )
    assert refused == ["start", "destroy"]
    assert (start, stop, collect, destroy) == ("start", "stop", "collect", "destroy")
    assert re.search(b"(?s)counters.*all", bytes.fromhex(options))


def test_run_command_times_and_traces(tmp_path):
    donating = DOUBLE.replace("tensor<4xf32>)", "tensor<4xf32> {tf.aliasing_output = 0 : i32})")
    (tmp_path / "double.mlir").write_text(donating)
    np.save(tmp_path / "x.npy", FOUR)
    plain = run(COMMAND, "run", "double.mlir", "x.npy", cwd=tmp_path)
    timed = run(COMMAND, "run", "--time=5", "--trace", "out", "double.mlir", "x.npy", cwd=tmp_path)
    assert (timed.stdout, plain.stderr) == (plain.stdout, "")
    assert re.search(r"5 runs: median [\d.]+.s, least", timed.stderr)
    assert str(xspace(tmp_path / "out").relative_to(tmp_path)) in timed.stderr
    events = trace(tmp_path / "out")
    assert [len(named(events, name)) for name in ("compile", "execute", "run")] == [1, 6, 5]
