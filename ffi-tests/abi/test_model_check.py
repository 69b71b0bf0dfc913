"""Seeded random sequences of calls, valid and not, checked against a model of the handles."""

import ctypes as c
import random
from dataclasses import dataclass

import numpy as np
import pytest
from support.harness import isolated
from support.library import Client, int64s, pointers, raw

INVALID_ARGUMENT, FAILED_PRECONDITION, OUT_OF_RANGE = 3, 9, 11
# The larger runs on XLA's threads, so its results are often still in flight.
SIZES = [4, 50_000]
FREE = {
    "client": "FreeClient", "buffer": "PjRtBufferFree", "program": "ExecutableFree",
    "future": "FreeFuture",
}  # fmt: skip


def subtraction(size):
    array = f"tensor<{size}xi32>"
    return f"""func.func @main(%x: {array} {{tf.aliasing_output = 0 : i32}}, %y: {array}) -> {array} {{
      %0 = stablehlo.subtract %x, %y : {array}
      return %0 : {array} }}""".encode()


@dataclass(eq=False)
class Thing:
    kind: str
    handle: int | None
    owner: Client | None = None
    size: int = 0
    # A buffer's contents, until it is donated.
    value: np.ndarray | None = None


class Model:
    def __init__(self, seed):
        self.chance, self.data = random.Random(seed), np.random.default_rng(seed)
        self.things = [Thing("null", None), Thing("foreign", id(self))]
        self.outcomes = set()

    def pick(self, kind, fits=lambda _: True):
        """Mostly a handle that fits, and sometimes any at all."""
        same = [thing for thing in self.things if thing.kind == kind]
        pools = [[thing for thing in same if fits(thing)], same, self.things]
        return self.chance.choice(self.chance.choices(pools, [16, 2, 1])[0] or self.things)

    def call(self, name, *arguments, faults):
        """`faults` pairs each way to be wrong with its code. Says whether the call was valid."""
        result = getattr(raw, name)(*arguments)
        code, allowed = raw.ReactantLastErrorCode(), {code for wrong, code in faults if wrong}
        message = raw.ReactantLastError() and c.string_at(raw.ReactantLastError())
        assert code in (allowed or {0}) and bool(message) == bool(code), (name, allowed, message)
        assert not (code and result)
        self.outcomes.add((name, code))
        self.result = result
        return code == 0

    def make_client(self):
        if sum(thing.kind == "client" for thing in self.things) < 2:
            client = Client()
            self.things.append(Thing("client", client.handle, client))

    def compile(self):
        client, size = self.pick("client"), self.chance.choice(SIZES)
        code, is_cut = subtraction(size), self.chance.random() < 0.1
        arguments = client.handle, code, len(code) - 5 * is_cut, None, 0
        faults = [(client.kind != "client", INVALID_ARGUMENT), (is_cut, 2), (is_cut, 3)]
        if self.call("ReactantCompile", *arguments, faults=faults):
            self.things.append(Thing("program", self.result, client.owner, size))

    def upload(self):
        client, size = self.pick("client"), self.chance.choice(SIZES)
        value = self.data.integers(-99, 99, size, np.int32)
        device = client.owner and client.owner.device
        arguments = client.handle, value.ctypes.data, 4, 1, int64s([size]), device
        if self.call("ArrayFromHostBuffer", *arguments, faults=wrong(client, "client")):
            self.things.append(Thing("buffer", self.result, client.owner, size, value))

    def download(self):
        buffer, value = self.pick("buffer"), np.empty(max(SIZES), np.int32)
        if self.call("BufferToHost", buffer.handle, value.ctypes.data, faults=unusable(buffer)):
            np.testing.assert_array_equal(value[: buffer.size], buffer.value)

    def write(self):
        buffer = self.pick("buffer")
        client = self.pick("client", lambda client: client.owner is buffer.owner)
        # The buffer's own client will do even once it is freed.
        is_foreign = not buffer.owner or client.handle != buffer.owner.handle
        at, part = self.chance.choice([0, 2, 3, 49_999]), self.data.integers(0, 9, 2, np.int32)
        faults = [(is_foreign, INVALID_ARGUMENT), (at + 2 > buffer.size, OUT_OF_RANGE)]
        faults += unusable(buffer)
        arguments = client.handle, buffer.handle, part.ctypes.data, 4 * at, 8, None
        if self.call("CopyToBuffer", *arguments, faults=faults):
            buffer.value[at : at + 2] = part

    def copy(self):
        buffer, client = self.pick("buffer"), self.pick("client")
        device = client.owner.device if client.kind == "client" else client.handle
        faults = wrong(client, "client") + unusable(buffer)
        if self.call("CopyBufferToDevice", buffer.handle, device, faults=faults):
            copied = Thing("buffer", self.result, client.owner, buffer.size, buffer.value.copy())
            self.things.append(copied)

    def execute(self):
        program, donate = self.pick("program"), self.chance.random() < 0.3

        def fits(buffer):
            return buffer.owner is program.owner and buffer.size == program.size

        x, y = self.pick("buffer", fits), self.pick("buffer", fits)
        faults = wrong(program, "program") + unusable(x) + unusable(y)
        faults.append((not (fits(x) and fits(y)), INVALID_ARGUMENT))
        result, future, flags = pointers([None]), pointers([None]), bytes([donate, donate])
        arguments = program.handle, 2, pointers([x.handle, y.handle]), flags, 1, result
        if self.call("XLAExecute", *arguments, c.byref(c.c_uint8()), future, faults=faults):
            self.things.append(Thing("buffer", result[0], x.owner, x.size, x.value - y.value))
            self.things.append(Thing("future", future[0]))
            x.value = None if donate else x.value

    def wait(self):
        future = self.pick("future")
        if self.call("FutureAwait", future.handle, faults=wrong(future, "future")):
            assert raw.FutureIsReady(future.handle)

    def free(self):
        kind = self.chance.choices(list(FREE), [1, 25, 4, 10])[0]
        thing, before = self.pick(kind), raw.ReactantLastErrorCode()
        getattr(raw, FREE[kind])(thing.handle)
        assert raw.ReactantLastErrorCode() == before
        if thing.kind == kind:
            thing.kind, thing.value = "freed", None


def wrong(thing, kind):
    return [(thing.kind != kind, INVALID_ARGUMENT)]


def unusable(buffer):
    is_donated = buffer.kind == "buffer" and buffer.value is None
    return [*wrong(buffer, "buffer"), (is_donated, FAILED_PRECONDITION)]


@pytest.mark.parametrize("seed", range(3))
@isolated(timeout=300)
def test_random_calls(seed):
    model = Model(seed)
    weights = {
        model.make_client: 1, model.compile: 1, model.upload: 3, model.download: 4, model.write: 3,
        model.copy: 1, model.execute: 8, model.wait: 1, model.free: 10,
    }  # fmt: skip
    for step in model.chance.choices(list(weights), list(weights.values()), k=4000):
        step()
    for name in ["BufferToHost", "CopyToBuffer", "CopyBufferToDevice", "XLAExecute"]:
        assert {(name, 0), (name, INVALID_ARGUMENT), (name, FAILED_PRECONDITION)} <= model.outcomes
