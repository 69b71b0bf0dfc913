//! Which functions an operation leads to.

use std::collections::HashMap;

use crate::compiler::mlir::symbols::{enclosing_function, symbol};
use crate::compiler::mlir::*;

/// A module's functions, by the module that holds each and its name.
pub struct Functions(HashMap<(MlirOperation, String), MlirOperation>);

impl Functions {
    pub fn of(module: MlirOperation) -> Self {
        let functions = module.descendants().into_iter().filter(|op| op.name() == "func.func");
        Self(functions.filter_map(|op| Some(((op.parent(), symbol(op)?), op))).collect())
    }

    /// Those that an operation calls or transforms, directly or not.
    pub fn reached(&self, op: MlirOperation) -> Vec<MlirOperation> {
        let mut found = Vec::from_iter(self.callee(op));
        let mut visited = 0;
        while let Some(function) = found.get(visited) {
            for callee in function.descendants().into_iter().filter_map(|op| self.callee(op)) {
                if !found.contains(&callee) {
                    found.push(callee);
                }
            }
            visited += 1;
        }
        found
    }

    fn callee(&self, op: MlirOperation) -> Option<MlirOperation> {
        let name = ["callee", "fn"].into_iter().find_map(|it| op.attribute(it).non_null())?;
        let name = name.is_symbol().then(|| name.symbol().text().into_owned())?;
        self.0.get(&(enclosing_function(op)?.parent(), name)).copied()
    }
}
