//! The dialects of a host's context.
//!
//! The provider does not know Enzyme's. Their operations and attributes live in it as
//! unregistered ones, and the little that hosts need of their definitions is here.

use super::*;
use crate::error::Result;

/// Adds the provider's dialects to a registry.
pub fn insert(registry: MlirDialectRegistry) -> Result<()> {
    let api = provider()?;
    for handle in [
        api.mlirGetDialectHandle__arith__,
        api.mlirGetDialectHandle__chlo__,
        api.mlirGetDialectHandle__func__,
        api.mlirGetDialectHandle__gpu__,
        api.mlirGetDialectHandle__llvm__,
        api.mlirGetDialectHandle__math__,
        api.mlirGetDialectHandle__memref__,
        api.mlirGetDialectHandle__mhlo__,
        api.mlirGetDialectHandle__nvvm__,
        api.mlirGetDialectHandle__scf__,
        api.mlirGetDialectHandle__sdy__,
        api.mlirGetDialectHandle__stablehlo__,
        api.mlirGetDialectHandle__vector__,
    ] {
        // SAFETY: the registry is live, and a dialect's handle is static.
        unsafe { (api.mlirDialectHandleInsertDialect)(handle(), registry) };
    }
    Ok(())
}

/// Loads the provider's dialects into a context, and lets Enzyme's in.
pub fn load(context: MlirContext) -> Result<()> {
    let api = provider()?;
    // SAFETY: the context is live, and it copies what the registry holds.
    unsafe {
        let registry = (api.mlirDialectRegistryCreate)();
        insert(registry)?;
        (api.mlirContextAppendDialectRegistry)(context, registry);
        (api.mlirDialectRegistryDestroy)(registry);
        (api.mlirContextSetAllowUnregisteredDialects)(context, true);
    }
    context.load_available_dialects();
    Ok(())
}

/// Whether an operation's or attribute's name is from one of Enzyme's dialects.
pub fn is_enzyme(name: &str) -> bool {
    name.starts_with("enzyme") || name.starts_with("impulse.")
}

/// An attribute that is one of a few cases, which C numbers from zero.
pub struct Enumeration {
    attribute: &'static str,
    cases: &'static str,
}

pub const ACTIVITY: Enumeration = Enumeration {
    attribute: "enzyme.activity",
    cases: "enzyme_active enzyme_dup enzyme_const enzyme_dupnoneed enzyme_activenoneed enzyme_constnoneed",
};
pub const GELU_APPROXIMATION: Enumeration =
    Enumeration { attribute: "enzymexla.gelu_approximation", cases: "NONE TANH SIGMOID" };
pub const LAPACK_TRANSPOSE: Enumeration =
    Enumeration { attribute: "enzymexla.transpose", cases: "none transpose adjoint" };
pub const LAPACK_UPLO: Enumeration = Enumeration { attribute: "enzymexla.uplo", cases: "L U F" };
pub const MPI_DATATYPE: Enumeration = Enumeration {
    attribute: "enzymexla.datatype",
    cases: "MPI_DATATYPE_NULL MPI_INT8_T MPI_UINT8_T MPI_INT16_T MPI_UINT16_T MPI_INT32_T \
        MPI_UINT32_T MPI_INT64_T MPI_UINT64_T MPI_BYTE MPI_SHORT MPI_UNSIGNED_SHORT MPI_INT \
        MPI_UNSIGNED MPI_LONG MPI_UNSIGNED_LONG MPI_LONG_LONG_INT MPI_UNSIGNED_LONG_LONG MPI_CHAR \
        MPI_SIGNED_CHAR MPI_UNSIGNED_CHAR MPI_WCHAR MPI_FLOAT MPI_DOUBLE MPI_C_FLOAT_COMPLEX \
        MPI_C_DOUBLE_COMPLEX MPI_C_BOOL",
};
pub const MPI_OP: Enumeration = Enumeration {
    attribute: "enzymexla.op",
    cases: "MPI_OP_NULL MPI_BAND MPI_BOR MPI_BXOR MPI_LAND MPI_LOR MPI_LXOR MPI_MAX MPI_MIN \
        MPI_PROD MPI_REPLACE MPI_SUM MPI_NO_OP",
};
pub const RNG_DISTRIBUTION: Enumeration =
    Enumeration { attribute: "impulse.rng_distribution", cases: "UNIFORM NORMAL MULTINORMAL" };
pub const SVD_ALGORITHM: Enumeration = Enumeration {
    attribute: "enzymexla.svd_algorithm",
    cases: "DEFAULT QRIteration DivideAndConquer Jacobi",
};
const SUPPORT: Enumeration = Enumeration {
    attribute: "impulse.support",
    cases: "REAL POSITIVE UNIT_INTERVAL INTERVAL GREATER_THAN LESS_THAN",
};

impl Enumeration {
    pub fn get(&self, context: MlirContext, case: u32) -> Result<MlirAttribute> {
        attribute(context, &format!("#{}<{}>", self.attribute, self.case(case)?))
    }

    fn case(&self, number: u32) -> Result<&'static str> {
        match self.cases.split(' ').nth(number as usize) {
            Some(case) => Ok(case),
            None => bail!(InvalidArgument, "#{} has no case {number}", self.attribute),
        }
    }
}

pub(crate) fn attribute(context: MlirContext, text: &str) -> Result<MlirAttribute> {
    match context.checked()?.attribute(text).non_null() {
        Some(attribute) => Ok(attribute),
        None => {
            bail!(InvalidArgument, "cannot make {text}: call RegisterDialects on the context first")
        }
    }
}

/// A float as its bits, which is exact and covers infinities and NaN.
fn float(value: f64) -> String {
    format!("0x{:016X}", value.to_bits())
}

fn optional_float(name: &str, value: Option<f64>) -> String {
    value.map_or_else(String::new, |value| format!(", {name} = {} : f64", float(value)))
}

pub fn complex(
    context: MlirContext,
    ty: MlirType,
    real: f64,
    imaginary: f64,
) -> Result<MlirAttribute> {
    let ty = ty.checked()?.text();
    let Some(element) = ty.strip_prefix("complex<").and_then(|rest| rest.strip_suffix('>')) else {
        bail!(InvalidArgument, "a complex attribute needs a complex type, not {ty}");
    };
    attribute(
        context,
        &format!("#complex.number<:{element} {}, {}> : {ty}", float(real), float(imaginary)),
    )
}

pub fn symbol(context: MlirContext, address: u64) -> Result<MlirAttribute> {
    attribute(context, &format!("#impulse.symbol<{address}>"))
}

pub fn support(
    context: MlirContext,
    kind: u32,
    lower: Option<f64>,
    upper: Option<f64>,
) -> Result<MlirAttribute> {
    let (lower, upper) = (optional_float("lower", lower), optional_float("upper", upper));
    attribute(context, &format!("#{}<{}{lower}{upper}>", SUPPORT.attribute, SUPPORT.case(kind)?))
}

/// What a sampler tunes while it warms up.
pub struct Adaptation {
    pub step_size: bool,
    pub mass_matrix: bool,
}

impl Adaptation {
    pub fn hmc(&self, context: MlirContext, trajectory_length: f64) -> Result<MlirAttribute> {
        self.config(
            context,
            "hmc",
            &format!("trajectory_length = {} : f64", float(trajectory_length)),
        )
    }

    pub fn nuts(
        &self,
        context: MlirContext,
        depth: i64,
        energy: Option<f64>,
    ) -> Result<MlirAttribute> {
        let energy = optional_float("max_delta_energy", energy);
        self.config(context, "nuts", &format!("max_tree_depth = {depth}{energy}"))
    }

    fn config(&self, context: MlirContext, sampler: &str, fields: &str) -> Result<MlirAttribute> {
        let Self { step_size, mass_matrix } = self;
        let adaptation =
            format!("adapt_step_size = {step_size}, adapt_mass_matrix = {mass_matrix}");
        attribute(context, &format!("#impulse.{sampler}_config<{fields}, {adaptation}>"))
    }
}

/// The result type of one of Enzyme's operations, if its definition would infer one.
pub fn infer_result(state: &MlirOperationState) -> Option<MlirType> {
    let name = state.name.bytes().strip_prefix(b"enzymexla.")?;
    let operands = state.operands.as_slice();
    let first = operands.first()?.ty();
    let size = |name: &[u8]| {
        let named =
            state.attributes.as_slice().iter().find(|named| named.name.string().bytes() == name)?;
        let value = named.attribute.is_integer().then(|| named.attribute.integer())?;
        (value >= 0).then_some(value)
    };
    match name {
        b"wrap" | b"extend" => {
            let mut shape = first.shape()?;
            let grown = shape.get_mut(size(b"dimension")? as usize)?;
            if *grown >= 0 {
                *grown = grown.checked_add(size(b"lhs")?)?.checked_add(size(b"rhs")?)?;
            }
            Some(first.with_shape(&shape))
        }
        b"rotate" | b"piecewise_select" | b"update_without_corners" => Some(first),
        _ if name.starts_with(b"math.") => Some(first),
        _ if name.starts_with(b"special.") => Some(operands.last()?.ty()),
        _ => None,
    }
}

pub fn llvm_array_length(ty: MlirType) -> Option<u32> {
    ty.text().strip_prefix("!llvm.array<")?.split_once(' ')?.0.parse().ok()
}
