//! Writes snippets of StableHLO as Rust expressions.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Write};
use std::ops;

use super::snippet;
use super::snippet::join;
use crate::compiler::mlir::*;
use crate::error::Result;

/// Marks an operation that only steers Enzyme, and whose value is that of its first operand.
const SCAFFOLD: &str = "reactant_extra.scaffold";

pub struct Builder {
    context: MlirContext,
    location: String,
    lines: RefCell<String>,
    count: Cell<usize>,
}

/// A value within the snippet that is being built.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    pub builder: &'a Builder,
    number: usize,
    pub ty: MlirType,
}

pub trait Build: for<'a> FnOnce(&'a Builder, &[Term<'a>]) -> Vec<Term<'a>> {}
impl<F: for<'a> FnOnce(&'a Builder, &[Term<'a>]) -> Vec<Term<'a>>> Build for F {}

/// Computes what `build` makes of `inputs`, in front of `before`.
pub fn insert(
    before: MlirOperation,
    inputs: &[MlirValue],
    build: impl Build,
) -> Result<Vec<MlirValue>> {
    let (context, location) = (before.context(), before.location().text());
    let builder = Builder { context, location, lines: RefCell::default(), count: Cell::new(0) };
    let terms: Vec<_> = inputs.iter().map(|input| builder.term(input.ty())).collect();
    let outputs = build(&builder, &terms);
    let arguments: Vec<_> = terms.iter().map(Term::to_string).zip(inputs.iter().copied()).collect();
    let types: Vec<_> = outputs.iter().map(|output| output.ty).collect();
    let text = format!("{} return {}", builder.lines.borrow(), join(&outputs));
    snippet::insert(before, &arguments, &types, &text)
}

/// Gives an operation what `build` makes of its operands.
pub fn feed(op: MlirOperation, build: impl Build) -> Result<()> {
    op.set_operands(&insert(op, &op.operands(), build)?);
    Ok(())
}

/// Replaces an operation by what `build` makes of its operands.
pub fn replace(op: MlirOperation, build: impl Build) -> Result<()> {
    op.replace_with(&insert(op, &op.operands(), build)?);
    Ok(())
}

/// Keeps an operation for its values, and takes their derivatives from the terms of `build`.
/// That gets the operands, and then the results, which have no derivative.
pub fn derive_as(op: MlirOperation, build: impl Build) -> Result<()> {
    let frozen = op.copy_before(op);
    feed(frozen, |_, operands| operands.iter().map(|operand| operand.frozen()).collect())?;
    let count = op.operands().len();
    let results = insert(op, &[op.operands(), frozen.results()].concat(), |builder, all| {
        let mut results = all[count..].to_vec();
        for (result, model) in results.iter_mut().zip(build(builder, all)) {
            *result = result.deriving_as(model);
        }
        results
    })?;
    op.replace_with(&results);
    Ok(())
}

/// Takes an operation out if it was only there for Enzyme.
pub fn remove_scaffold(op: MlirOperation) {
    // Enzyme conjugates real numbers too, for which XLA then makes an invalid operation.
    let is_idle = op.name() == "chlo.conj" && !is_complex(op.operand(0).ty());
    if is_idle || op.attribute(SCAFFOLD).non_null().is_some() {
        op.replace_with(&[op.operand(0)]);
    }
}

pub fn is_complex(tensor: MlirType) -> bool {
    tensor.element().is_complex()
}

pub fn is_inexact(tensor: MlirType) -> bool {
    !tensor.element().is_integer()
}

pub fn array(values: &[i64]) -> String {
    format!("array<i64{}{}>", if values.is_empty() { "" } else { ": " }, join(values))
}

impl Builder {
    fn term(&self, ty: MlirType) -> Term<'_> {
        Term { builder: self, number: self.count.replace(self.count.get() + 1), ty }
    }

    pub fn tensor(&self, shape: &[i64], element: &str) -> MlirType {
        self.context.ty(&format!("tensor<{element}>")).with_shape(shape)
    }

    /// `rest` has the regions and the attributes, in the generic form. The dialect is StableHLO
    /// unless the name has one.
    pub fn emit(
        &self,
        name: &str,
        operands: &[Term],
        rest: &str,
        types: &[MlirType],
    ) -> Vec<Term<'_>> {
        let results: Vec<_> = types.iter().map(|&ty| self.term(ty)).collect();
        let _ = writeln!(
            self.lines.borrow_mut(),
            "{} = \"{}{name}\"({}) {rest} : ({}) -> ({}) {}",
            join(&results),
            if name.contains('.') { "" } else { "stablehlo." },
            join(operands),
            join(operands.iter().map(|operand| operand.ty.text())),
            join(types.iter().map(|ty| ty.text())),
            self.location,
        );
        results
    }

    pub fn op(&self, name: &str, operands: &[Term], rest: &str, ty: MlirType) -> Term<'_> {
        self.emit(name, operands, rest, &[ty])[0]
    }

    pub fn constant(&self, literal: &str, ty: MlirType) -> Term<'_> {
        self.op("constant", &[], &format!("{{value = dense<{literal}> : {}}}", ty.text()), ty)
    }

    pub fn fill(&self, value: f64, ty: MlirType) -> Term<'_> {
        let literal = match (is_complex(ty), is_inexact(ty)) {
            (true, _) => format!("({value:.17e}, 0.0)"),
            (_, true) => format!("{value:.17e}"),
            _ => value.to_string(),
        };
        self.constant(&literal, ty)
    }
}

impl fmt::Display for Term<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "%v{}", self.number)
    }
}

macro_rules! operators {
    ($($trait:ident::$method:ident = $name:literal),*) => {$(
        impl ops::$trait for Term<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.binary($name, other)
            }
        }
    )*};
}
operators!(Add::add = "add", Sub::sub = "subtract", Mul::mul = "multiply", Div::div = "divide");

impl Term<'_> {
    pub fn shape(self) -> Vec<i64> {
        self.ty.shape().unwrap_or_default()
    }

    pub fn size(self, axis: i64) -> i64 {
        self.ty.dimension(axis as usize)
    }

    /// The axes that are not among these.
    pub fn other_axes(self, axes: &[i64]) -> Vec<i64> {
        (0..self.ty.rank()).filter(|axis| !axes.contains(axis)).collect()
    }

    /// A constant of the same type.
    pub fn like(self, value: f64) -> Self {
        self.builder.fill(value, self.ty)
    }

    /// A constant with the same element type, and no dimensions.
    pub fn scalar(self, value: f64) -> Self {
        self.builder.fill(value, self.ty.with_shape(&[]))
    }

    /// The same values with no derivative.
    pub fn frozen(self) -> Self {
        if !is_inexact(self.ty) {
            return self;
        }
        self.builder.op("enzyme.ignore_derivatives", &[self], &format!("{{{SCAFFOLD}}}"), self.ty)
    }

    /// These values, which must be frozen, with the derivative of `model`.
    pub fn deriving_as(self, model: Self) -> Self {
        if !is_inexact(self.ty) {
            return self;
        }
        self.builder.op("add", &[self, model - model.frozen()], &format!("{{{SCAFFOLD}}}"), self.ty)
    }

    pub fn unary(self, name: &str) -> Self {
        self.builder.op(name, &[self], "", self.ty)
    }

    pub fn binary(self, name: &str, other: Self) -> Self {
        self.builder.op(name, &[self, other], "", self.ty)
    }

    pub fn convert(self, element: MlirType) -> Self {
        self.builder.op("convert", &[self], "", self.builder.tensor(&self.shape(), &element.text()))
    }

    /// Booleans as integers that can be summed.
    pub fn counted(self) -> Self {
        self.convert(self.builder.context.ty("i32"))
    }

    pub fn equals(self, other: Self) -> Self {
        let direction = "{comparison_direction = #stablehlo<comparison_direction EQ>}";
        self.builder.op(
            "compare",
            &[self, other],
            direction,
            self.builder.tensor(&self.shape(), "i1"),
        )
    }

    pub fn is_zero(self) -> Self {
        self.equals(self.like(0.0))
    }

    pub fn select(self, if_true: Self, if_false: Self) -> Self {
        self.builder.op("select", &[self, if_true, if_false], "", if_true.ty)
    }

    pub fn reshape(self, shape: &[i64]) -> Self {
        self.builder.op("reshape", &[self], "", self.ty.with_shape(shape))
    }

    pub fn broadcast(self, shape: &[i64], axes: &[i64]) -> Self {
        let rest = format!("{{broadcast_dimensions = {}}}", array(axes));
        self.builder.op("broadcast_in_dim", &[self], &rest, self.ty.with_shape(shape))
    }

    /// `count` places along one axis.
    pub fn section(self, axis: i64, start: i64, count: i64, stride: i64) -> Self {
        let (mut shape, axis) = (self.shape(), axis as usize);
        let (mut starts, mut limits, mut strides) =
            (vec![0; shape.len()], shape.clone(), vec![1; shape.len()]);
        (starts[axis], strides[axis], shape[axis]) = (start, stride, count);
        limits[axis] = start + (count - 1) * stride + 1;
        let [starts, limits, strides] = [starts, limits, strides].map(|each| array(&each));
        let rest =
            format!("{{start_indices = {starts}, limit_indices = {limits}, strides = {strides}}}");
        self.builder.op("slice", &[self], &rest, self.ty.with_shape(&shape))
    }

    /// A region that combines two of these elements by an operation, or else takes the second.
    pub fn combining(self, name: Option<&str>) -> String {
        let ty = self.ty.with_shape(&[]).text();
        let body = name.map_or("stablehlo.return %q".into(), |name| {
            format!("%r = stablehlo.{name} %p, %q : {ty} stablehlo.return %r")
        });
        format!("({{ ^bb0(%p: {ty}, %q: {ty}): {body} : {ty} }})")
    }

    pub fn reduce(self, name: &str, start: f64, axes: &[i64]) -> Self {
        let shape: Vec<_> = self.other_axes(axes).into_iter().map(|axis| self.size(axis)).collect();
        let rest = format!("{} {{dimensions = {}}}", self.combining(Some(name)), array(axes));
        self.builder.op("reduce", &[self, self.scalar(start)], &rest, self.ty.with_shape(&shape))
    }

    pub fn sum(self, axes: &[i64]) -> Self {
        self.reduce("add", 0.0, axes)
    }
}
