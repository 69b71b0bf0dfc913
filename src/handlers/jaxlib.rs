//! The handlers that jaxlib has for the CPU, under its names.

use reactant_linalg::gamma::{self, Float, Function};
use reactant_linalg::sparse::{self, Number, Rows};

use super::linalg::{self, Lapack};
use super::{Array, Call};
use crate::error::Result;
use crate::host::os::subnormals::with_subnormals;
use crate::pjrt::ElementType::{self, Bf16, F16, F32, F64, S32, S64};

type Kernel = fn(Call) -> Result<()>;

#[derive(Clone, Copy)]
pub enum Jaxlib {
    Lapack(Lapack),
    Other(Kernel),
}

/// Each one's name, and its platforms.
pub fn all() -> impl Iterator<Item = (String, &'static [&'static str], Jaxlib)> {
    let others: [(_, Kernel); _] = [
        ("cpu_lgamma_ffi", |call| elementwise(call, Function::Lgamma)),
        ("cpu_digamma_ffi", |call| elementwise(call, Function::Digamma)),
        ("cpu_csr_sparse_dense_ffi", sparse_product),
        ("tridiagonal_solve_perturbed_ffi", linalg::solve_perturbed),
    ];
    let others = others.map(|(name, run)| (name.into(), &["cpu"][..], Jaxlib::Other(run)));
    let lapack = linalg::all().map(|(name, it)| (name, &["cpu", "cuda"][..], Jaxlib::Lapack(it)));
    lapack.chain(others)
}

impl Jaxlib {
    pub fn identity(self) -> (usize, usize) {
        match self {
            Self::Lapack(routine) => routine.identity(),
            Self::Other(function) => (function as usize, 0),
        }
    }

    pub fn run(self, call: Call) -> Result<()> {
        with_subnormals(|| match self {
            Self::Lapack(routine) => routine.run(call),
            Self::Other(function) => function(call),
        })
    }
}

fn elementwise(call: Call, function: Function) -> Result<()> {
    let ([x], y) = arrays(call)?;
    let float = match x.element {
        Bf16 => Float::BF16,
        F16 => Float::F16,
        F32 => Float::F32,
        F64 => Float::F64,
        other => bail!(InvalidArgument, "it takes bf16, f16, f32 or f64, and has {other}"),
    };
    y.require("the result", x.element, x.dims)?;
    if !y.bytes.is_empty() {
        // SAFETY: the two have the same size, and the result is this call's to write.
        let values = unsafe {
            x.bytes.cast::<u8>().copy_to(y.bytes.cast(), y.bytes.len());
            &mut *y.bytes
        };
        gamma::apply(function, float, values);
    }
    Ok(())
}

fn sparse_product(call: Call) -> Result<()> {
    let (operands, y) = arrays(call)?;
    let [values, starts, columns, x] = &operands;
    let number = match values.element {
        S32 => Number::I32,
        S64 => Number::I64,
        other => Number::Float(linalg::element(other)?),
    };
    let (&[count], [_, width @ ..], &[rows, ..]) = (values.dims, x.dims, y.dims) else {
        bail!(
            InvalidArgument,
            "operand 0 must be a vector, and operand 3 and the result no scalars"
        );
    };
    let index = if starts.element == S64 { S64 } else { S32 };
    starts.require("operand 1", index, &[rows + 1])?;
    columns.require("operand 2", index, &[count])?;
    x.require("operand 3", values.element, x.dims)?;
    y.require("the result", values.element, &[&[rows], width].concat())?;
    if operands.iter().any(|it| !it.bytes.is_empty() && it.bytes.addr() == y.bytes.addr()) {
        bail!(InvalidArgument, "the result cannot alias an operand");
    }
    // SAFETY: XLA's arrays have these sizes, and the result is apart from the others.
    let ([values, starts, columns, x], y) =
        unsafe { (operands.each_ref().map(|operand| &*operand.bytes), &mut *y.bytes) };
    let a = Rows { values, starts, columns, is_wide: index == S64 };
    sparse::multiply(number, &a, x, y, width.iter().product::<i64>() as usize).map_err(|row| {
        error!(InvalidArgument, "the pointers of row {row} are no range of the {count} entries")
    })
}

struct Typed<'a> {
    element: ElementType,
    dims: &'a [i64],
    bytes: *mut [u8],
}

/// The `N` operands and the one result.
fn arrays<const N: usize>(call: Call<'_>) -> Result<([Typed<'_>; N], Typed<'_>)> {
    let (operands, results) = (call.inputs().len(), call.outputs().len());
    if (operands, results) != (N, 1) {
        bail!(
            InvalidArgument,
            "it takes {N} operands and 1 result, and has {operands} and {results}"
        );
    }
    let mut all =
        call.inputs().chain(call.outputs()).map(Typed::new).collect::<Result<Vec<_>>>()?;
    let result = all.remove(N);
    Ok((all.try_into().ok().expect("they were counted"), result))
}

impl<'a> Typed<'a> {
    fn new(array: Array<'a>) -> Result<Self> {
        let element = ElementType::from_xla(array.element_type.into())?;
        Ok(Self { element, dims: array.dims, bytes: array.bytes(element) })
    }

    fn require(&self, role: &str, element: ElementType, dims: &[i64]) -> Result<()> {
        if (self.element, self.dims) != (element, dims) {
            let (actual, sizes) = (self.element, self.dims);
            bail!(InvalidArgument, "{role} is {actual}{sizes:?}, and must be {element}{dims:?}");
        }
        Ok(())
    }
}
