from support.harness import build, run


def test_a_million_calls_and_a_thousand_clients(tmp_path):
    printed = run(build("abi/stress.c", tmp_path), 1_000_000, 1000, timeout=500).stdout
    print(printed)
    rounds = [map(int, line.split()) for line in printed.splitlines()]
    calls, clients, resident_kib, heap_kib, threads, descriptors = zip(*rounds, strict=True)
    assert calls[-1] >= 1_000_000 and clients[-1] == 1000
    # The first round warms up. One byte for each later call would show.
    assert heap_kib[-1] - heap_kib[0] < 700
    assert resident_kib[-1] < resident_kib[0] * 1.15
    assert max(threads) <= 0 and set(descriptors) == {0}
