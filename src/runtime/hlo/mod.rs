//! What a program was compiled to.

use std::sync::Arc;

use super::Executable;

/// An executable's optimized HLO. Making one reads nothing: Reactant.jl asks after every compile.
pub struct Module {
    pub executable: Arc<Executable>,
}

impl Module {
    pub fn of(executable: Arc<Executable>) -> Arc<Self> {
        Arc::new(Self { executable })
    }
}
