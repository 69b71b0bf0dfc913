//! Changes what a program's `@main` takes and returns.

use super::snippet::{self, join};
use crate::compiler::mlir::*;
use crate::error::Result;

const TOKEN: &str = "!stablehlo.token";
/// On a parameter, the index of the result that takes over its memory.
const ALIAS: &str = "tf.aliasing_output";

/// How the `@main` of one of JAX's exports differs from the function that was exported.
pub struct Convention {
    /// The value for its first parameter, if that chooses among platforms.
    pub platform_index: Option<usize>,
    /// It takes this many next, and returns them first, to keep its effects in order.
    pub tokens: usize,
    /// For each argument of the function, its type if `@main` has no parameter for it.
    pub dropped: Vec<Option<String>>,
}

#[derive(Clone, Copy)]
pub struct Entry(MlirOperation);

impl Entry {
    pub fn of(module: MlirOperation) -> Option<Self> {
        functions(module).find(|op| op.attribute("sym_name").string().bytes() == b"main").map(Self)
    }

    /// Gives it the arguments and results of the function that was exported.
    pub fn adopt(self, convention: &Convention) -> Result<()> {
        let Convention { platform_index, tokens, dropped } = convention;
        let (context, old) = (self.0.context(), self.parameters());
        let first_token = usize::from(platform_index.is_some());
        let first_array = first_token + tokens;
        let are_tokens = |values: Option<&[MlirValue]>| {
            values.is_some_and(|values| values.iter().all(|value| value.ty().text() == TOKEN))
        };
        let returned = self.0.body().terminator().operands();
        if old.len() != first_array + dropped.iter().filter(|ty| ty.is_none()).count()
            || !are_tokens(old.get(first_token..first_array))
            || !are_tokens(returned.get(..*tokens))
        {
            bail!(InvalidArgument, "the export is damaged: its module is not as it describes it");
        }

        for (index, &hidden) in old[..first_array].iter().enumerate() {
            let ty = hidden.ty();
            let operation = match platform_index.filter(|_| index == 0) {
                Some(platform) => format!("constant dense<{platform}> : {}", ty.text()),
                None => format!("create_token : {TOKEN}"),
            };
            hidden.replace_uses_with(self.compute(&[], ty, &operation)?);
        }
        self.drop_results(*tokens);
        let mut kept = (first_array..).zip(&old[first_array..]);
        let parameter = |dropped: &Option<String>| match dropped {
            Some(ty) => Ok((context.ty(ty).checked()?, None)),
            None => Ok(kept.next().map(|(at, old)| (old.ty(), Some(at))).expect("it was counted")),
        };
        self.set_parameters(&dropped.iter().map(parameter).collect::<Result<Vec<_>>>()?)
    }

    pub fn has_symbolic_sizes(self) -> bool {
        self.parameters().iter().any(|parameter| is_symbolic(parameter.ty()))
    }

    /// Whether a helper has them, as when a function of fixed sizes calls an export.
    pub fn calls_for_symbolic_sizes(self) -> bool {
        let is_private = |op: &MlirOperation| {
            let visibility = op.attribute("sym_visibility").non_null();
            visibility.is_some_and(|visibility| visibility.string().bytes() == b"private")
        };
        functions(self.0.parent()).filter(is_private).any(|op| Self(op).has_symbolic_sizes())
    }

    pub fn takes_platform_index(self) -> bool {
        let first = self.dictionaries("arg_attrs", self.parameters().len()).into_iter().next();
        let name = first.and_then(|first| first.entry("jax.global_constant").non_null());
        name.is_some_and(|name| name.is_string() && name.string().bytes() == b"_platform_index")
    }

    /// Gives the parameters these dimensions. The rest of the program keeps its symbolic sizes.
    pub fn fix_sizes(self, shapes: &[Vec<i64>]) -> Result<()> {
        let old = self.parameters();
        if shapes.len() != old.len() {
            bail!(InvalidArgument, "{self} takes {} arguments, not {}", old.len(), shapes.len());
        }
        let parameter = |(index, (old, given)): (usize, (&MlirValue, &Vec<i64>))| {
            let ty = old.ty();
            let Some(own) = ty.shape() else { return Ok((ty, Some(index))) };
            let fits = |(&own, &given): (&i64, &i64)| given >= 0 && (own < 0 || own == given);
            if own.len() != given.len() || !own.iter().zip(given).all(fits) {
                let ty = ty.text();
                bail!(
                    InvalidArgument,
                    "argument {index} should be {ty}, and has the shape {given:?}"
                );
            }
            Ok((if is_symbolic(ty) { ty.with_shape(given) } else { ty }, Some(index)))
        };
        let new = old.iter().zip(shapes).enumerate().map(parameter);
        self.set_parameters(&new.collect::<Result<Vec<_>>>()?)
    }

    /// Ends it, with no results, after the last of the assertions about sizes that JAX puts first.
    pub fn keep_only_assertions(self) {
        let block = self.0.body();
        self.drop_results(block.terminator().operands().len());
        self.0.remove_attribute("arg_attrs");
        self.update_type();
        let is_assertion = |op: &MlirOperation| {
            op.name() == "stablehlo.custom_call"
                && op.attribute("call_target_name").string().bytes() == b"shape_assertion"
        };
        let rest = block.operations().into_iter().rev().skip(1).take_while(|op| !is_assertion(op));
        // SAFETY: no handle to one of them is kept.
        unsafe { rewriting(|| rest.for_each(MlirOperation::erase)) }
    }

    fn parameters(self) -> Vec<MlirValue> {
        let block = self.0.body();
        (0..block.argument_count().unsigned_abs()).map(|index| block.argument(index)).collect()
    }

    /// Each has a type, and may take the place of an old one. Other old ones must be unused.
    fn set_parameters(self, new: &[(MlirType, Option<usize>)]) -> Result<()> {
        let (context, block, old) = (self.0.context(), self.0.body(), self.parameters());
        let (old_attributes, mut attributes) = (self.dictionaries("arg_attrs", old.len()), vec![]);
        for &(ty, replaced) in new {
            let mut value = block.add_argument(ty, context.unknown_location());
            attributes.push(replaced.map_or(context.dictionary(&[]), |at| old_attributes[at]));
            let Some(old) = replaced.map(|at| old[at]) else { continue };
            if old.ty() != ty {
                let convert = format!("convert %x : ({}) -> {}", ty.text(), old.ty().text());
                value = self.compute(&[("%x".into(), value)], old.ty(), &convert)?;
            }
            old.replace_uses_with(value);
        }
        (0..old.len() as u32).rev().for_each(|index| block.erase_argument(index));
        self.0.set_attribute("arg_attrs", context.array(&attributes));
        self.update_type();
        Ok(())
    }

    /// Leaves out the first `count`.
    fn drop_results(self, count: usize) {
        let (context, terminator) = (self.0.context(), self.0.body().terminator());
        let results = terminator.operands();
        let attributes = self.dictionaries("res_attrs", results.len());
        terminator.set_operands(&results[count..]);
        self.0.set_attribute("res_attrs", context.array(&attributes[count..]));

        let renumber = |mut entry: MlirNamedAttribute| {
            if entry.name.string().text() == ALIAS && entry.attribute.is_integer() {
                let index = entry.attribute.integer() - count as i64;
                entry.attribute = context.attribute(&format!("{index} : i32"));
            }
            entry
        };
        let parameters = self.dictionaries("arg_attrs", self.parameters().len()).into_iter();
        let renumbered =
            parameters.map(|old| context.dictionary(&Vec::from_iter(old.entries().map(renumber))));
        self.0.set_attribute("arg_attrs", context.array(&Vec::from_iter(renumbered)));
    }

    fn update_type(self) {
        let types = |values: Vec<MlirValue>| join(values.iter().map(|value| value.ty().text()));
        let (inputs, results) = (self.parameters(), self.0.body().terminator().operands());
        let ty = format!("({}) -> ({})", types(inputs), types(results));
        self.0.set_attribute("function_type", self.0.context().attribute(&ty));
    }

    /// The attributes of each of `count` parameters or results.
    fn dictionaries(self, name: &str, count: usize) -> Vec<MlirAttribute> {
        match self.0.attribute(name).non_null() {
            Some(list) => list.elements().collect(),
            None => vec![self.0.context().dictionary(&[]); count],
        }
    }

    /// Puts one of StableHLO's operations first in the function.
    fn compute(self, inputs: &[(String, MlirValue)], ty: MlirType, op: &str) -> Result<MlirValue> {
        let text = format!("%r = stablehlo.{op} return %r");
        Ok(snippet::insert(self.0.body().first_operation(), inputs, &[ty], &text)?[0])
    }
}

impl std::fmt::Display for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "@main({})", join(self.parameters().iter().map(|value| value.ty().text())))
    }
}

/// Those that have a body.
fn functions(module: MlirOperation) -> impl Iterator<Item = MlirOperation> {
    let operations = module.body().operations().into_iter();
    operations.filter(|op| op.name() == "func.func" && op.body().non_null().is_some())
}

/// A size that has a bound is one that varies at run time instead.
fn is_symbolic(ty: MlirType) -> bool {
    ty.shape().is_some_and(|shape| shape.iter().any(|&size| size < 0))
        && ty.encoding().non_null().is_none()
}
