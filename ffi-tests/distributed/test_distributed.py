"""Jobs of several processes on loopback, among them jaxlib's."""

import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.gpu import Failed, Process
from support.harness import build, run
from support.library import Failure, lib, raw

# Short, but long enough for a process on a busy machine to be heard.
HEARTBEAT = 4
LARGE = "bytes(range(256)) * 20_000"


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def start(stand_ins):
    """Starts a process of each kind that is named."""
    processes = []

    def start(*kinds, **env):
        nodes = [Process(f"distributed.{kind}", **stand_ins, **env) for kind in kinds]
        processes.extend(nodes)
        on_all(nodes, "'its imports are done'")
        return nodes

    yield start
    for process in processes:
        process.kill()


def on_all(nodes, expression):
    """Evaluates it on all nodes at once, with each one's number in place of `#`."""
    for number, node in enumerate(nodes):
        node.send(expression.replace("#", str(number)))
    return [node.answer() for node in nodes]


def join(nodes, address, heartbeat=100, **options):
    nodes[0](f"serve({address!r}, {len(nodes)}, heartbeat={heartbeat}, **{options})")
    on_all(nodes, f"connect({address!r}, #, heartbeat={heartbeat})")


def fails(node, message, expression=None):
    with pytest.raises(Failed, match=message):
        node(expression) if expression else node.answer()


def test_four_plugins_exchange_keys(start, address):
    nodes = start(*["ours"] * 4)
    join(nodes, address)
    for number, record in enumerate(on_all(nodes, "make_client(#, 4)")):
        assert (record["node_id"], record["num_nodes"]) == (f"int {number}", "int 4")
        assert [record[f"topology/{n}"] for n in range(4)] == [f"from {n}" for n in range(4)]
    assert on_all(nodes, "free_all()") == [None] * 4
    assert [node.finish() for node in nodes] == [0] * 4


def test_the_example(stand_ins, address, tmp_path):
    program = build("../examples/many_nodes.c", tmp_path)
    with ThreadPoolExecutor(3) as pool:
        nodes = [pool.submit(run, program, address, n, 3, env=stand_ins) for n in (2, 1, 0)]
    assert [node.result().stdout[:10] for node in nodes] == [f"node {n} has" for n in (2, 1, 0)]


def test_a_lone_client_joins_a_job_for_ifrt(start, address):
    nodes = start("ours", "ours")
    join(nodes, address)
    for number, record in enumerate(on_all(nodes, "make_ifrt_client(#, 2)")):
        assert (record["node_id"], record["memory_fraction"]) == (f"int {number}", "float 0.5")
        assert record[f"topology/{1 - number}"] == f"from {1 - number}"


@pytest.mark.parametrize("victim, how", [(2, "SIGKILL"), (0, "SIGKILL"), (0, "SIGSTOP")])
def test_losing_one_of_four_fails_the_others_cleanly(start, address, victim, how):
    nodes = start(*["ours"] * 4)
    join(nodes, address, HEARTBEAT)
    on_all(nodes, "make_client(#, 4)")
    others = [node for number, node in enumerate(nodes) if number != victim]
    future = others[1]("start_endless_program()")
    waits = ["get('never')", f"lib.FutureAwait({future})", "shutdown()"]
    for node, wait in zip(others, waits, strict=True):
        node.send(wait)

    nodes[victim].child.send_signal(getattr(signal, how))
    for node in others:
        fails(node, f"node {victim} ")
    for node in others:
        fails(node, f"node {victim} ", "shutdown()")
        fails(node, f"job has failed: .*node {victim} ", "start_endless_program()")
    on_all(others, "free_all()")
    assert [node.finish() for node in others] == [0] * 3


@pytest.mark.parametrize("server", ["ours", "jaxlibs"])
def test_keys_pass_between_us_and_jaxlib(start, address, server):
    nodes = start(server, "jaxlibs" if server == "ours" else "ours")
    (ours, jax), number = (nodes, 0) if server == "ours" else (nodes[::-1], 1)
    join(nodes, address, HEARTBEAT)
    jax(f"job.key_value_set('topology/{1 - number}', 'from jaxlib')")
    assert ours(f"make_client({number}, 2)")[f"topology/{1 - number}"] == "from jaxlib"
    assert jax(f"job.blocking_key_value_get('topology/{number}', 9000)") == f"from {number}"

    ours.send(f"get('/large//in') == {LARGE}")
    jax(f"job.key_value_set_bytes('large/in', {LARGE})")
    assert ours.answer()
    ours(f"put('out', {LARGE}), put('empty', b'')")
    assert jax(f"job.blocking_key_value_get_bytes('out', 9000) == {LARGE}")
    assert ours("try_get('empty')") == b""
    fails(ours, "code 5", "try_get('absent')")
    fails(ours, "code 6", "put('out', b'again')")
    fails(ours, 'code 4: .*"absent"', "get('absent', 50)")

    time.sleep(HEARTBEAT + 1)
    on_all(nodes, "shutdown()")
    fails(ours, "not connected", "try_get('out')")
    assert [node.finish() for node in nodes] == [0, 0]


def test_jaxlib_uses_the_rest_of_our_service(start, address):
    server, a, b = start("ours", "jaxlibs", "jaxlibs")
    server(f"serve({address!r}, 2)")
    on_all([a, b], f"connect({address!r}, #)")

    a("job.key_value_set('d/x', '1'), job.key_value_set('d/e/y', '2'), job.key_value_set('d0', '')")
    fails(b, "ALREADY_EXISTS", "job.key_value_set('d/x', '3')")
    b("job.key_value_set('d/x', '3', allow_overwrite=True)")
    assert b("job.key_value_dir_get('d/')") == [("d/e/y", "2"), ("d/x", "3")]
    assert b("job.key_value_increment('d/x', 4), job.key_value_increment('n', -2)") == (7, -2)
    fails(b, "FAILED_PRECONDITION", "job.key_value_increment('d0', 1)")
    b("job.key_value_delete('d')")
    fails(a, "NOT_FOUND", "job.key_value_try_get('d/e/y')")
    assert a("job.key_value_try_get('d0')") == ""

    for _ in range(2):
        on_all([a, b], "job.wait_at_barrier('step', 9000)")
    a("job.wait_at_barrier('alone', 9000, [0])")
    for node in a, b:
        fails(node, "DEADLINE_EXCEEDED.*node 1 did not reach", "job.wait_at_barrier('step', 50)")
    on_all([a, b], "job.wait_at_barrier('step', 9000)")
    fails(a, "there is no node 5", "job.wait_at_barrier('odd', 50, [0, 5])")
    assert on_all([a, b], "sorted(job.get_live_nodes([0, 1]))") == [[0, 1]] * 2

    on_all([a, b], "shutdown()")
    server("lib.distributed_runtime_service_shutdown(service)")
    assert [node.finish() for node in (server, a, b)] == [0] * 3


def test_jaxlibs_service_tells_us_of_a_dead_node(start, address):
    nodes = start("jaxlibs", "ours", "ours")
    server = nodes.pop(0)
    server(f"serve({address!r}, 2, {HEARTBEAT})")
    on_all(nodes, f"connect({address!r}, #, heartbeat={HEARTBEAT})")
    on_all(nodes, "make_client(#, 2)")
    nodes[1].kill()
    fails(nodes[0], r"stopped sending heartbeats\):\n.*1\n", "get('never')")
    assert nodes[0].finish() == 0


def test_a_recoverable_job_goes_on_and_takes_a_node_back(start, address):
    server, a, b, again = start("ours", "jaxlibs", "ours", "jaxlibs")
    server(f"serve({address!r}, 2, {HEARTBEAT}, recoverable=True)")
    on_all([a, b], f"connect({address!r}, #, heartbeat={HEARTBEAT})")
    b.kill()
    assert a("list(job.get_live_nodes([0, 1]))") == [0]
    again(f"connect({address!r}, 1, heartbeat={HEARTBEAT})")
    assert on_all([a, again], "sorted(job.get_live_nodes([0, 1]))") == [[0, 1]] * 2
    a("shutdown()")


@pytest.mark.parametrize("server", ["ours", "jaxlibs"])
def test_a_missing_node_is_named(start, address, server):
    service, node = start(server, "ours")
    service(f"serve({address!r}, 3)")
    fails(node, "nodes 0, 2 did not connect within 2s", f"connect({address!r}, 1, timeout=2)")


def test_nodes_may_start_before_the_service_whatever_the_proxy(start, address):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        names = ["http_proxy", "https_proxy", "grpc_proxy", "all_proxy"]
        settings = {name: url for name in names + [name.upper() for name in names]}
        first, second = start("ours", "ours", **settings, no_proxy="", NO_PROXY="")
        fails(second, f"cannot reach .*node 0 at {address}", f"connect({address!r}, 1, timeout=1)")
        second.send(f"connect({address!r}, 1, compress=False)")
        first(f"serve({address!r}, 2), connect({address!r}, 0)")
        second.answer()
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_wrong_node_ids(start, address):
    first, second = start("ours", "ours")
    first(f"serve({address!r}, 1), connect({address!r}, 0)")
    fails(second, "there is no node 1: the service has 1", f"connect({address!r}, 1)")
    fails(second, "node 1 is not connected", "make_client(1, 2)")
    fails(first, "the distributed client is that of node 0", "make_client(1, 2)")
    fails(first, "has connected already", "lib.distributed_runtime_client_connect(job)")
    fails(second, "node 0 joined twice", f"connect({address!r}, 0)")
    fails(first, "node 0 joined twice", "shutdown()")


def listeners(port):
    """The local addresses, in the kernel's hexadecimal, that listen on the port."""
    lines = [line.split() for name in ("tcp", "tcp6") for line in open(f"/proc/net/{name}")]
    return [f[1].split(":")[0] for f in lines if f[1].endswith(f":{port:04X}") and f[3] == "0A"]


def test_the_service_listens_only_where_it_is_told(address):
    port = int(address.split(":")[1])
    for stop in lib.distributed_runtime_service_shutdown, raw.free_distributed_runtime_service:
        service = lib.GetDistributedRuntimeService(address.encode(), 1, -1, -1, -1)
        assert listeners(port) == ["0100007F"]
        with pytest.raises(Failure, match=f"cannot listen on {address}: Address already in use"):
            lib.GetDistributedRuntimeService(address.encode(), 1, -1, -1, -1)
        stop(service)
        assert listeners(port) == []
        raw.free_distributed_runtime_service(service)


def test_the_service_outlasts_a_stranger(start, address):
    (node,) = start("ours")
    node(f"serve({address!r}, 1)")
    host, port = address.split(":")
    for greeting in b"GET / HTTP/1.1\r\n\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\xff" * 99:
        with socket.create_connection((host, int(port))) as stranger:
            stranger.sendall(greeting)
    node(f"connect({address!r}, 0), shutdown()")


@pytest.mark.parametrize(
    "bad", ["", "127.0.0.1", ":80", "127.0.0.1:99999", "a@127.0.0.1:1", "::1:1"]
)
def test_bad_addresses(bad):
    with pytest.raises(Failure, match="is not host:port"):
        lib.GetDistributedRuntimeClient(bad.encode(), 0, -1, -1, -1, -1, True)


def test_bad_arguments(address):
    with pytest.raises(Failure, match="num_nodes must be from 1"):
        lib.GetDistributedRuntimeService(address.encode(), 0, -1, -1, -1)
    with pytest.raises(Failure, match="options is NULL"):
        lib.GetDistributedRuntimeClientWithOptions(address.encode(), None)
    with pytest.raises(Failure, match="no collectives between processes"):
        lib.MakeCPUClient(1, 1)
