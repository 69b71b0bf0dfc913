// One node of a job on GPUs. Run it on every machine, as: many_nodes HOST:PORT NODE NODES
#include <reactant_extra.h>
#include <stdio.h>
#include <stdlib.h>

static void fail(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

int main(int argc, char **argv) {
  if (argc != 4) fail("give node 0's address, this node's number and the number of nodes");
  ReactantThrowError = fail;
  const char *address = argv[1];
  int node = atoi(argv[2]), nodes = atoi(argv[3]);

  // Each -1 chooses a default timeout.
  DistributedRuntimeService *service =
      node == 0 ? GetDistributedRuntimeService(address, nodes, -1, -1, -1) : NULL;
  HeldDistributedRuntimeClient *job =
      GetDistributedRuntimeClient(address, node, -1, -1, -1, -1, true);
  distributed_runtime_client_connect(job);

  const char *error;
  PjRtClient *client = MakeGPUClient(node, nodes, NULL, 0, 0.75, true, "gpu", &error, job);
  if (!client) fail(error);
  printf("node %d has %d of %d GPUs\n", node, ClientNumAddressableDevices(client),
         ClientNumDevices(client));

  FreeClient(client);
  distributed_runtime_client_shutdown(job);
  free_distributed_runtime_client(job);
  free_distributed_runtime_service(service);
}
