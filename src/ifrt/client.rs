//! From a client of one process to one of a whole job.

use std::sync::Arc;

use crate::distributed::Node;
use crate::error::Result;
use crate::pjrt::Value;
use crate::runtime::Client;

impl Client {
    /// Whether it needs nothing more to use the devices of all of `node`'s job.
    pub fn spans(&self, node: &Node) -> bool {
        node.count == 1 || self.node.count == node.count
    }

    /// A plugin learns of other nodes only while it makes a client. So this makes a new one, with
    /// the same options.
    pub fn remake_for(self: Arc<Self>, node: &Node) -> Result<Arc<Self>> {
        if self.is_cpu {
            bail!(
                Unimplemented,
                "a CPU client cannot span {} nodes: the CPU plugin has no collectives between processes",
                node.count
            );
        }
        let (plugin, mut options) = (self.plugin, self.options.clone());
        // libtpu reads these from the machine, and refuses them as options.
        if self.platform != "tpu" {
            for (name, value) in [("node_id", node.id), ("num_nodes", node.count)] {
                options.retain(|(other, _)| other != name);
                options.push((name.into(), Value::Integer(value.into())));
            }
        }
        // It may hold the devices for itself alone.
        drop(self);
        Self::for_node(plugin, &options, node)
    }
}
