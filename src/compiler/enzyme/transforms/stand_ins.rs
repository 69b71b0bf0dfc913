//! Keeps operations out of Enzyme's sight while a pass runs.
//!
//! A cast stands in for each. `enzyme-batch` has no rule for casts, and so only adds the batch's
//! dimensions to their types, from which we see what the operation must be repeated over.

use std::collections::{HashMap, HashSet};

use super::constants::is_constant;
use super::loops;
use crate::compiler::mlir::{symbols, *};
use crate::compiler::rewrite::builder;
use crate::compiler::rewrite::snippet::{self, join};
use crate::error::Result;

const PLACE: &str = "reactant_extra.shelved";

/// Each hidden operation is in a function of its own.
#[derive(Default)]
pub struct StandIns(Vec<Owned>);

/// The values from outside `op` that `users` take, each once.
pub fn captured(op: MlirOperation, users: &[MlirOperation]) -> Vec<MlirValue> {
    let (inside, mut seen) = (HashSet::<_>::from_iter(op.descendants()), HashSet::new());
    let owner = |it: MlirValue| it.producer().unwrap_or_else(|| it.argument_owner().parent());
    let taken = users.iter().flat_map(|user| user.operands());
    taken.filter(|&value| !inside.contains(&owner(value)) && seen.insert(value)).collect()
}

impl StandIns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn hide(&mut self, op: MlirOperation) -> Result<()> {
        // Constants go along, or a loop's bounds would no longer be known.
        let (constants, inputs): (Vec<_>, Vec<_>) =
            captured(op, &op.descendants()).into_iter().partition(|&value| is_constant(value));
        let types: Vec<_> = op.results().iter().map(|result| result.ty()).collect();
        let function = function_calling_itself(op.context(), &inputs, &types)?;
        let cast = builder::insert(op, &inputs, |builder, inputs| {
            // The last result shows the batch's shape.
            let types = [&types[..], &[builder.tensor(&[], "i1")]].concat();
            let place = format!("{{{PLACE} = {}}}", self.0.len());
            builder.emit("builtin.unrealized_conversion_cast", inputs, &place, &types)
        })?;
        op.results().iter().zip(cast).for_each(|(old, new)| old.replace_uses_with(new));

        let body = snippet::body(&function);
        let end = body.terminator();
        let copied = constants.iter().map(|&it| (it, it.result_owner().copy_before(end).result(0)));
        let passed = inputs.iter().enumerate().map(|(at, &input)| (input, body.argument(at)));
        let renamed: HashMap<_, _> = copied.chain(passed).collect();
        op.move_before(end);
        for user in op.descendants() {
            let operands = user.operands().into_iter().map(|it| *renamed.get(&it).unwrap_or(&it));
            user.set_operands(&Vec::from_iter(operands));
        }
        end.set_operands(&op.results());
        self.0.push(function);
        Ok(())
    }

    /// Adds the functions to the module, and calls them in place of the casts.
    pub fn restore(self, module: MlirOperation) -> Result<()> {
        let mut casts = HashMap::<_, Vec<_>>::new();
        for op in module.descendants() {
            if let Some(place) = op.attribute(PLACE).non_null().filter(|it| it.is_integer()) {
                casts.entry(place.integer()).or_default().push(op);
            }
        }
        let taken: HashSet<_> =
            module.descendants().into_iter().filter_map(symbols::symbol).collect();
        let names =
            (0..).map(|number| format!("shelved_{number}")).filter(|it| !taken.contains(it));
        for ((place, holder), name) in (0..).zip(self.0).zip(names) {
            let Some(casts) = casts.get(&place) else { continue };
            let (context, function) = (module.context(), holder.body().first_operation());
            let call = function.body().first_operation();
            call.set_attribute("callee", context.symbol_reference(&name));
            function.set_attribute("sym_name", context.string(&name));
            function.set_attribute("sym_visibility", context.string("private"));
            function.move_before(symbols::enclosing_function(casts[0]).unwrap_or(casts[0]));
            casts.iter().try_for_each(|&cast| call_instead(cast, call))?;
            call.erase();
        }
        Ok(())
    }
}

/// Its first operation is the pattern for the calls to come, which cannot be parsed on their own.
fn function_calling_itself(
    context: MlirContext,
    inputs: &[MlirValue],
    results: &[MlirType],
) -> Result<Owned> {
    let parameters: Vec<_> =
        (0..).zip(inputs).map(|(at, it)| (format!("%p{at}"), it.ty())).collect();
    let names = join((0..results.len()).map(|at| format!("%r{at}")));
    let body = format!(
        "{names} {} func.call @f({}) : ({}) -> ({}) return {names}",
        if results.is_empty() { "" } else { "=" },
        join(parameters.iter().map(|(name, _)| name)),
        join(inputs.iter().map(|input| input.ty().text())),
        join(results.iter().map(|ty| ty.text())),
    );
    snippet::function(context, &parameters, results, &body)
}

fn call_instead(cast: MlirOperation, pattern: MlirOperation) -> Result<()> {
    let call = |before, operands: &[MlirValue]| {
        let call = pattern.copy_before(before);
        call.set_operands(operands);
        Ok(call.results())
    };
    let batch = cast.results().last().and_then(|it| it.ty().shape()).unwrap_or_default();
    let [operands, results] = [pattern.operands(), pattern.results()]
        .map(|all| Vec::from_iter(all.iter().map(|it| it.ty())));
    cast.replace_with(&match batch.is_empty() {
        true => call(cast, &cast.operands())?,
        false => loops::map(cast, &batch, [&operands, &results], call)?,
    });
    Ok(())
}
