import os
import signal

import pytest
from support.faults import build_fake
from support.gpu import build_stand_ins
from support.library import Client, raw
from support.mesh import shared_mesh

pytest.register_assert_rewrite("support.buffer_cases")

os.environ["TPU_SKIP_MDS_QUERY"] = "1"
os.environ["JAX_PLATFORMS"] = "cpu"
# A shell starts a background job with it ignored, which children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["REACTANT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def client():
    client = Client()
    yield client
    raw.FreeClient(client.handle)


@pytest.fixture(scope="module")
def fake(tmp_path_factory):
    return build_fake(tmp_path_factory.mktemp("fake"))


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    return build_stand_ins(tmp_path_factory.mktemp("cuda"))


@pytest.fixture
def mesh():
    return shared_mesh()
