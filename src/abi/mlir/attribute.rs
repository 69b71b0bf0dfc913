//! Attributes that the provider cannot make. Enumerations have the numbers of Enzyme's C API.

use crate::abi::boundary::guard;
use crate::compiler::mlir::attributes::{self, Adaptation};
use crate::compiler::mlir::*;

macro_rules! enumerations {
    ($($name:ident = $enumeration:ident;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C-unwind" fn $name(context: MlirContext, case: u32) -> MlirAttribute {
            guard(|| attributes::$enumeration.get(context, case))
        }
    )*};
}

enumerations! {
    enzymeRngDistributionAttrGet = RNG_DISTRIBUTION;
    enzymexlaGeluApproximationAttrGet = GELU_APPROXIMATION;
    enzymexlaLapackTransposeAttrGet = LAPACK_TRANSPOSE;
    enzymexlaLapackUploAttrGet = LAPACK_UPLO;
    enzymexlaMPIDatatypeAttrGet = MPI_DATATYPE;
    enzymexlaMPIOpAttrGet = MPI_OP;
    enzymexlaSVDAlgorithmAttrGet = SVD_ALGORITHM;
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn enzymeSymbolAttrGet(
    context: MlirContext,
    address: u64,
) -> MlirAttribute {
    guard(|| attributes::symbol(context, address))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn enzymeSupportAttrGet(
    context: MlirContext,
    kind: u32,
    has_lower: bool,
    lower: f64,
    has_upper: bool,
    upper: f64,
) -> MlirAttribute {
    guard(|| {
        attributes::support(context, kind, has_lower.then_some(lower), has_upper.then_some(upper))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn enzymeHMCConfigAttrGet(
    context: MlirContext,
    trajectory_length: f64,
    step_size: bool,
    mass_matrix: bool,
) -> MlirAttribute {
    guard(|| Adaptation { step_size, mass_matrix }.hmc(context, trajectory_length))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn enzymeNUTSConfigAttrGet(
    context: MlirContext,
    max_tree_depth: i64,
    has_energy: bool,
    max_delta_energy: f64,
    step_size: bool,
    mass_matrix: bool,
) -> MlirAttribute {
    guard(|| {
        Adaptation { step_size, mass_matrix }.nuts(
            context,
            max_tree_depth,
            has_energy.then_some(max_delta_energy),
        )
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirComplexAttrDoubleGet(
    context: MlirContext,
    ty: MlirType,
    real: f64,
    imaginary: f64,
) -> MlirAttribute {
    guard(|| attributes::complex(context, ty, real, imaginary))
}

/// A type that is not complex gives a diagnostic and a null attribute.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirComplexAttrDoubleGetChecked(
    location: MlirLocation,
    ty: MlirType,
    real: f64,
    imaginary: f64,
) -> MlirAttribute {
    guard(|| {
        let attribute = attributes::complex(location.checked()?.context(), ty, real, imaginary);
        Ok(attribute.inspect_err(|error| location.emit_error(&error.message)).unwrap_or_default())
    })
}
