//! Makes the attributes for which the provider has no function, from their text.

use super::*;
use crate::error::Result;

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
        parse(context, &format!("#{}<{}>", self.attribute, self.case(case)?))
    }

    fn case(&self, number: u32) -> Result<&'static str> {
        match self.cases.split(' ').nth(number as usize) {
            Some(case) => Ok(case),
            None => bail!(InvalidArgument, "#{} has no case {number}", self.attribute),
        }
    }
}

pub fn parse(context: MlirContext, text: &str) -> Result<MlirAttribute> {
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
    parse(
        context,
        &format!("#complex.number<:{element} {}, {}> : {ty}", float(real), float(imaginary)),
    )
}

pub fn symbol(context: MlirContext, address: u64) -> Result<MlirAttribute> {
    parse(context, &format!("#impulse.symbol<{address}>"))
}

pub fn support(
    context: MlirContext,
    kind: u32,
    lower: Option<f64>,
    upper: Option<f64>,
) -> Result<MlirAttribute> {
    let (lower, upper) = (optional_float("lower", lower), optional_float("upper", upper));
    parse(context, &format!("#{}<{}{lower}{upper}>", SUPPORT.attribute, SUPPORT.case(kind)?))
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
        parse(context, &format!("#impulse.{sampler}_config<{fields}, {adaptation}>"))
    }
}
