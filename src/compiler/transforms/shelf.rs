//! Keeps operations out of Enzyme's sight while a pass runs.
//!
//! A cast stands in for each. `enzyme-batch` has no rule for casts, and so only adds the batch's
//! dimensions to their types, from which we see what the operation must be repeated over.

use std::collections::{HashMap, HashSet};

use super::constants::is_constant;
use super::{loops, sketch};
use crate::compiler::mlir::*;
use crate::compiler::snippet;
use crate::error::Result;

const PLACE: &str = "reactant_extra.shelved";

/// Each operation is in a function of its own.
#[derive(Default)]
pub struct Shelf(Vec<Owned>);

/// The values from outside `op` that `users` take, each once.
pub fn captured(op: MlirOperation, users: &[MlirOperation]) -> Vec<MlirValue> {
    let (inside, mut seen) = (HashSet::<_>::from_iter(op.descendants()), HashSet::new());
    let owner = |it: MlirValue| it.producer().unwrap_or_else(|| it.argument_owner().parent());
    let taken = users.iter().flat_map(|user| user.operands());
    taken.filter(|&value| !inside.contains(&owner(value)) && seen.insert(value)).collect()
}

impl Shelf {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn put(&mut self, op: MlirOperation) -> Result<()> {
        // Constants go along, or a loop's bounds would no longer be known.
        let (constants, inputs): (Vec<_>, Vec<_>) =
            captured(op, &op.descendants()).into_iter().partition(|&value| is_constant(value));
        let parameters: Vec<_> =
            inputs.iter().enumerate().map(|(at, input)| (format!("%p{at}"), input.ty())).collect();
        let function = snippet::function(op.context(), &parameters, &[], "return")?;
        let (body, end) = (snippet::body(&function), snippet::body(&function).terminator());
        let mut renamed: HashMap<_, _> =
            inputs.iter().enumerate().map(|(at, &input)| (input, body.argument(at))).collect();
        renamed
            .extend(constants.iter().map(|&it| (it, it.result_owner().copy_before(end).result(0))));
        let copy = op.copy_before(end);
        for user in copy.descendants() {
            let operands = user.operands().into_iter().map(|it| *renamed.get(&it).unwrap_or(&it));
            user.set_operands(&Vec::from_iter(operands));
        }
        end.set_operands(&copy.results());

        let place = format!("{{{PLACE} = {}}}", self.0.len());
        self.0.push(function);
        op.replace_with(&sketch::insert(op, &inputs, |sketch, inputs| {
            // The last result shows the batch's shape.
            let mut types: Vec<_> = op.results().iter().map(|result| result.ty()).collect();
            types.push(sketch.tensor(&[], "i1"));
            sketch.emit("builtin.unrealized_conversion_cast", inputs, &place, &types)
        })?);
        Ok(())
    }

    pub fn restore(self, module: MlirOperation) -> Result<()> {
        for cast in module.descendants() {
            let place = cast.attribute(PLACE).non_null().filter(|place| place.is_integer());
            let Some(function) = place.and_then(|it| self.0.get(it.integer() as usize)) else {
                continue;
            };
            let function = function.owned_copy();
            let body = snippet::body(&function);
            let batch = cast.results().last().and_then(|it| it.ty().shape()).unwrap_or_default();
            let each = |before, operands: &[MlirValue]| snippet::inline(body, operands, before);
            let results = if batch.is_empty() {
                each(cast, &cast.operands())
            } else {
                let operands =
                    Vec::from_iter((0..cast.operands().len()).map(|at| body.argument(at).ty()));
                let results = Vec::from_iter(body.terminator().operands().iter().map(|it| it.ty()));
                loops::map(cast, &batch, [&operands, &results], each)?
            };
            cast.replace_with(&results);
        }
        Ok(())
    }
}
