//! The versions of Reactant.jl that can run on this library.
//!
//! Reactant.jl's bindings change from one release to the next, and C checks none of them. One that
//! passes fewer arguments, or a shorter struct, makes us read memory that it never wrote.

use std::ffi::CStr;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use crate::error::{Error, Result};
use crate::host::julia;

/// A Julia package, and the releases of it whose bindings are those of our header.
struct Package {
    name: &'static str,
    series: &'static str,
    patches: RangeInclusive<u32>,
}

/// 0.2.276 gave `sdyTensorShardingAttrGet` its last argument.
const REACTANT: Package = Package { name: "Reactant", series: "0.2", patches: 276..=280 };
/// Between two releases, a checkout of Reactant.jl keeps its number and moves on to a newer one of
/// these when its bindings change.
const JLL: Package = Package { name: "Reactant_jll", series: "0.0", patches: 399..=405 };

impl Package {
    fn admits(&self, version: &str) -> bool {
        let release = version.split_once('+').map_or(version, |(release, _build)| release);
        self.patches.clone().any(|patch| release == format!("{}.{patch}", self.series))
    }

    fn range(&self) -> String {
        let Self { name, series, patches } = self;
        format!("{name} {series}.{} to {series}.{}", patches.start(), patches.end())
    }
}

/// Fails unless each of the two packages is absent or has a version that fits.
pub fn check<'a>(version_of: impl Fn(&str) -> Option<&'a str>) -> Result<()> {
    for package in [REACTANT, JLL] {
        if let Some(version) = version_of(package.name).filter(|version| !package.admits(version)) {
            bail!(
                FailedPrecondition,
                "{} {version} does not fit this libReactantExtra, which supports {}, with {}. Run \
                 `Pkg.add(name=\"Reactant\", version=\"{}.{}\"); Pkg.pin(\"Reactant\")` and restart \
                 Julia, or go back to upstream's library with `reactant-extra julia disable`",
                package.name,
                REACTANT.range(),
                JLL.range(),
                REACTANT.series,
                REACTANT.patches.end(),
            );
        }
    }
    Ok(())
}

/// A line with the name and the version of each package, if Reactant.jl is loaded and runs on this
/// library. A host may call us itself, beside a Reactant.jl that runs on upstream's.
const LOADED_VERSIONS: &CStr = cr#"
let id = Base.PkgId(Base.UUID("3c362404-f566-11ee-1572-e11a4b42c853"), "Reactant"),
    jll_id = Base.PkgId(Base.UUID("0192cb87-2b54-54ad-80e0-3be72ad8a3c0"), "Reactant_jll")

    jll = get(Base.loaded_modules, jll_id, nothing)
    is_ours = jll !== nothing && jll.is_available() &&
        Base.Libc.Libdl.dlsym_e(jll.libReactantExtra_handle, :ReactantLastError) != C_NULL
    # Julia 1.12 enters a package in `loaded_modules` only after its `__init__`.
    modules = Base.loaded_modules_array()
    index = is_ours ? findlast(==(id), map(Base.PkgId, modules)) : nothing
    unknown = "of unknown version"
    index === nothing ? "" : """
        Reactant $(something(pkgversion(modules[index]), unknown))
        Reactant_jll $(something(pkgversion(jll), unknown))"""
end"#;

static REFUSAL: OnceLock<Error> = OnceLock::new();

/// Fails if the host is a Reactant.jl that does not fit.
pub fn check_host() -> Result<()> {
    let loaded =
        crate::host::ctrl_c::shielded(|| julia::evaluate(LOADED_VERSIONS)).unwrap_or_default();
    check(|name| loaded.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')))
        .map_err(|error| REFUSAL.get_or_init(|| error).clone())
}

/// Fails if [`check_host`] ever did. A second `using Reactant` succeeds, with no second start-up.
#[inline]
pub fn uphold_refusal() -> Result<()> {
    REFUSAL.get().map_or(Ok(()), |error| Err(error.clone()))
}
