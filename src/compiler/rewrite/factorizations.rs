//! Lowers Enzyme's linear algebra for the CPU and for CUDA.
//!
//! Enzyme's own lowering calls LAPACK through `lower-jit`, which we cannot run, or cuSOLVER, which
//! the CUDA plugin lacks. So LU, QR and SVD become calls of our FFI handlers, and the rest takes
//! Enzyme's lowering for TPUs, which is plain StableHLO.

use super::snippet;
use super::snippet::join;
use crate::compiler::mlir::*;
use crate::compiler::pipeline::Pass;
use crate::error::Result;

const LOWERINGS: [&str; 3] =
    ["lower-enzymexla-linalg", "lower-enzymexla-blas", "lower-enzymexla-lapack"];
pub const WITHOUT_LAPACK: &str = "{backend=tpu}";

/// Writes the body of a function of `%a` that returns results of these types, less the types.
type Writer = fn(&Matrices, &[MlirType]) -> Option<String>;

fn writer(operation: &str) -> Option<Writer> {
    Some(match operation.strip_prefix("enzymexla.")? {
        "linalg.lu" | "lapack.getrf" => Matrices::lu,
        "linalg.qr" => Matrices::qr,
        "linalg.svd" | "lapack.gesdd" | "lapack.gesvd" | "lapack.gesvj" => Matrices::svd,
        _ => return None,
    })
}

pub fn needs_our_lowering(Pass { name, options, .. }: &Pass) -> bool {
    // The CPU is these passes' default.
    LOWERINGS.contains(&name.as_str())
        && (!options.contains("backend=")
            || ["backend=cpu", "backend=cuda"].iter().any(|backend| options.contains(backend)))
}

fn factorizations(module: MlirOperation) -> impl Iterator<Item = (MlirOperation, Writer)> {
    module.descendants().into_iter().filter_map(|op| Some((op, writer(&op.name())?)))
}

pub fn any_in(module: MlirOperation) -> bool {
    factorizations(module).next().is_some()
}

pub fn lower_all(module: MlirOperation) -> Result<()> {
    factorizations(module).try_for_each(|(op, write)| lower(op, write))
}

fn lower(op: MlirOperation, write: Writer) -> Result<()> {
    if op.operand_count() != 1 {
        bail!(InvalidArgument, "{} needs one operand", op.name());
    }
    let matrices = Matrices::of(op)?;
    let results: Vec<_> = op.results().iter().map(|result| result.ty()).collect();
    let Some(body) = write(&matrices, &results) else {
        bail!(InvalidArgument, "{} cannot have {} results", op.name(), results.len());
    };
    op.replace_with(&snippet::insert(op, &[("%a".into(), op.operand(0))], &results, &body)?);
    Ok(())
}

/// The type of a batch of matrices.
struct Matrices {
    ty: String,
    element: String,
    batch: Vec<i64>,
    rows: i64,
    columns: i64,
    /// LAPACK's letter for the element type.
    letter: char,
}

impl Matrices {
    fn of(op: MlirOperation) -> Result<Self> {
        let ty = op.operand(0).ty();
        let shape =
            ty.shape().filter(|shape| shape.iter().all(|&size| size >= 0)).unwrap_or_default();
        let [ref batch @ .., rows, columns] = shape[..] else {
            bail!(
                InvalidArgument,
                "{} needs matrices of a fixed size, not {}",
                op.name(),
                ty.text()
            );
        };
        let element = ty.element().text();
        let letter = match element.as_str() {
            "f32" => 's',
            "f64" => 'd',
            "complex<f32>" => 'c',
            "complex<f64>" => 'z',
            other => {
                bail!(Unimplemented, "{} needs f32 or f64, real or complex, not {other}", op.name())
            }
        };
        Ok(Self { ty: ty.text(), element, batch: batch.to_vec(), rows, columns, letter })
    }

    /// The type of `inner`-shaped tensors of `element`, one for each matrix.
    fn each(&self, inner: &[i64], element: &str) -> String {
        let sizes: String = self.batch.iter().chain(inner).map(|size| format!("{size}x")).collect();
        format!("tensor<{sizes}{element}>")
    }

    /// A call of a LAPACK handler on `values`, which overwrites the first. Each operand and result
    /// has a type, and a rank within the batch.
    fn call(
        &self,
        routine: &str,
        values: &str,
        config: &str,
        [operands, results]: [&[(&str, usize)]; 2],
    ) -> String {
        let layout = |&(_, inner): &(&str, usize)| {
            // Minor to major, with each matrix in column-major order.
            let batch = self.batch.len();
            let order: Vec<_> = (batch..batch + inner).chain((0..batch).rev()).collect();
            let values = if order.is_empty() { String::new() } else { format!("{order:?}") };
            format!("dense<{values}> : tensor<{}xindex>", order.len())
        };
        let [operand_layouts, result_layouts] =
            [operands, results].map(|all| join(all.iter().map(layout)));
        let [inputs, outputs] = [operands, results].map(|all| join(all.iter().map(|&(ty, _)| ty)));
        let (letter, first) = (self.letter, if results.len() > 1 { "0" } else { "" });
        format!(
            "stablehlo.custom_call @lapack_{letter}{routine}_ffi({values}) {{
                api_version = 4 : i32, backend_config = {{{config}}},
                operand_layouts = [{operand_layouts}], result_layouts = [{result_layouts}],
                output_operand_aliases = [#stablehlo.output_operand_alias<
                    output_tuple_indices = [{first}], operand_index = 0, operand_tuple_indices = []>]
            }} : ({inputs}) -> ({outputs})"
        )
    }

    /// The thin factorization.
    fn qr(&self, results: &[MlirType]) -> Option<String> {
        let [q, r, info] = <[_; 3]>::try_from(results).ok()?.map(MlirType::text);
        let (ty, size) = (&*self.ty, self.rows.min(self.columns));
        let scales = self.each(&[size], &self.element);
        let factor = self.call("geqrf", "%a", "", [&[(ty, 2)], &[(ty, 2), (&scales, 1)]]);
        let (routine, zero) = if self.element.starts_with("complex") {
            ("ungqr", "(0.0, 0.0)")
        } else {
            ("orgqr", "0.0")
        };
        let expand =
            self.call(routine, "%left, %packed#1", "", [&[(&q, 2), (&scales, 1)], &[(&q, 2)]]);
        let corner = |rows, columns| {
            join(self.batch.iter().chain(&[rows, columns]).map(|end| format!("0:{end}")))
        };
        let (left, top) = (corner(self.rows, size), corner(size, self.columns));
        let [indices, mask] =
            ["i64", "i1"].map(|element| self.each(&[size, self.columns], element));
        let (row, column) = (self.batch.len(), self.batch.len() + 1);
        Some(format!(
            "%packed:2 = {factor}
            %left = stablehlo.slice %packed#0 [{left}] : ({ty}) -> {q}
            %q = {expand}
            %top = stablehlo.slice %packed#0 [{top}] : ({ty}) -> {r}
            %row = stablehlo.iota dim = {row} : {indices}
            %column = stablehlo.iota dim = {column} : {indices}
            %is_upper = stablehlo.compare LE, %row, %column : ({indices}, {indices}) -> {mask}
            %zeros = stablehlo.constant dense<{zero}> : {r}
            %r = stablehlo.select %is_upper, %top, %zeros : {mask}, {r}
            %info = stablehlo.constant dense<0> : {info}
            return %q, %r, %info"
        ))
    }

    fn svd(&self, results: &[MlirType]) -> Option<String> {
        let results = <[_; 4]>::try_from(results).ok()?;
        let size = self.rows.min(self.columns);
        let thin =
            |ty: MlirType, shape: [i64; 2]| ty.shape().is_some_and(|all| all.ends_with(&shape));
        let is_thin = thin(results[0], [self.rows, size]) && thin(results[2], [size, self.columns]);
        let config = format!("mode = {} : ui8", if is_thin { b'S' } else { b'A' });
        let [u, values, vt, info] = results.map(MlirType::text);
        let status = self.each(&[], "i32");
        let outputs = [(&*self.ty, 2), (&values, 1), (&u, 2), (&vt, 2), (&status, 0)];
        let call = self.call("gesdd", "%a", &config, [&outputs[..1], &outputs]);
        Some(format!(
            "%call:5 = {call}
            %info = stablehlo.convert %call#4 : ({status}) -> {info}
            return %call#2, %call#1, %call#3, %info"
        ))
    }

    /// LAPACK gives the row swaps, from 1. The loop applies them to `1..=rows`, by masks, so that
    /// it serves the whole batch at once.
    fn lu(&self, results: &[MlirType]) -> Option<String> {
        let size = self.rows.min(self.columns);
        let [_, pivots, permutation, info] = <[_; 4]>::try_from(results).ok()?.map(MlirType::text);
        let (swaps, status) = (self.each(&[size], "i32"), self.each(&[], "i32"));
        let outputs = [(&*self.ty, 2), (&swaps, 1), (&status, 0)];
        let call = self.call("getrf", "%a", "", [&outputs[..1], &outputs]);
        let (order, mask) = (self.each(&[self.rows], "i32"), self.each(&[self.rows], "i1"));
        let (last, batch) = (self.batch.len(), (0..self.batch.len()).collect::<Vec<_>>());
        let single = self.each(&[1], "i32");
        // `%{name}` is entry `%i` of each vector in `source`, repeated for every row.
        let entry = |name: &str, source: &str, ty: &str| {
            format!(
                "%{name}_entry = stablehlo.dynamic_slice {source}, {zeros}%i, sizes = {sizes:?}
                    : ({ty}, {scalars}) -> {single}
                %{name} = stablehlo.broadcast_in_dim %{name}_entry, dims = {all:?} : ({single}) -> {order}",
                zeros = "%zero, ".repeat(last),
                sizes = [&self.batch[..], &[1]].concat(),
                scalars = vec!["tensor<i32>"; last + 1].join(", "),
                all = (0..=last).collect::<Vec<_>>(),
            )
        };
        let swap = format!(
            "{pivot}
            {current}
            %here = stablehlo.broadcast_in_dim %i, dims = [] : (tensor<i32>) -> {order}
            %is_here = stablehlo.compare EQ, %index, %here : ({order}, {order}) -> {mask}
            %is_pivot = stablehlo.compare EQ, %identity, %pivot : ({order}, {order}) -> {mask}
            %masked = stablehlo.select %is_pivot, %order, %ones : {mask}, {order}
            %found = stablehlo.reduce(%masked init: %one) applies stablehlo.maximum
                across dimensions = [{last}] : ({order}, tensor<i32>) -> {status}
            %other = stablehlo.broadcast_in_dim %found, dims = {batch:?} : ({status}) -> {order}
            %half = stablehlo.select %is_pivot, %current, %order : {mask}, {order}
            %swapped = stablehlo.select %is_here, %other, %half : {mask}, {order}",
            pivot = entry("pivot", "%call#1", &swaps),
            current = entry("current", "%order", &order),
        );
        // No slice of an empty vector is valid, even in a loop that never runs.
        let swap =
            if size > 0 { swap } else { format!("%swapped = stablehlo.abs %order : {order}") };
        Some(format!(
            "%call:3 = {call}
            %zero = stablehlo.constant dense<0> : tensor<i32>
            %one = stablehlo.constant dense<1> : tensor<i32>
            %size = stablehlo.constant dense<{size}> : tensor<i32>
            %ones = stablehlo.constant dense<1> : {order}
            %index = stablehlo.iota dim = {last} : {order}
            %identity = stablehlo.add %index, %ones : {order}
            %loop:2 = stablehlo.while(%i = %zero, %order = %identity) : tensor<i32>, {order}
            cond {{
                %more = stablehlo.compare LT, %i, %size : (tensor<i32>, tensor<i32>) -> tensor<i1>
                stablehlo.return %more : tensor<i1>
            }} do {{
                {swap}
                %next = stablehlo.add %i, %one : tensor<i32>
                stablehlo.return %next, %swapped : tensor<i32>, {order}
            }}
            %pivots = stablehlo.convert %call#1 : ({swaps}) -> {pivots}
            %permutation = stablehlo.convert %loop#1 : ({order}) -> {permutation}
            %info = stablehlo.convert %call#2 : ({status}) -> {info}
            return %call#0, %pivots, %permutation, %info"
        ))
    }
}
