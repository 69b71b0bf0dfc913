"""One node of a job, on jaxlib. Tests drive it through `gpu.Process`."""

from jaxlib import _jax

service = job = None


def serve(address, nodes, heartbeat=100):
    global service
    service = _jax.get_distributed_runtime_service(address, nodes, heartbeat_timeout=heartbeat)


def connect(address, node, timeout=60, heartbeat=100):
    global job
    job = _jax.get_distributed_runtime_client(
        address, node, init_timeout=timeout, heartbeat_timeout=heartbeat, use_compression=True
    )
    job.connect()


def shutdown():
    job.shutdown()
