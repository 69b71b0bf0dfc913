//! Element types, under XLA's codes and under PJRT's.

use std::fmt;

use crate::error::Result;

macro_rules! element_types {
    ($($variant:ident = $xla:literal, $pjrt:literal, $name:literal, $bits:literal;)*) => {
        /// The values are XLA's `PrimitiveType` codes, which hosts and the XLA FFI use.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ElementType {
            $($variant = $xla),*
        }

        impl ElementType {
            pub fn from_xla(code: i64) -> Result<Self> {
                match code {
                    $($xla => Ok(Self::$variant),)*
                    _ => bail!(InvalidArgument, "{code} is not an element type among XLA's PrimitiveType codes (F32 is 11)"),
                }
            }

            pub fn from_pjrt(code: i32) -> Result<Self> {
                match code {
                    $($pjrt => Ok(Self::$variant),)*
                    _ => bail!(Unimplemented, "the plugin's element type {code} is unknown"),
                }
            }

            pub fn pjrt(self) -> i32 {
                match self { $(Self::$variant => $pjrt),* }
            }

            /// XLA's name for it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub fn bits(self) -> usize {
                match self { $(Self::$variant => $bits),* }
            }
        }
    };
}

element_types! {
    Pred = 1, 1, "pred", 8;
    S8 = 2, 2, "s8", 8;
    S16 = 3, 3, "s16", 16;
    S32 = 4, 4, "s32", 32;
    S64 = 5, 5, "s64", 64;
    U8 = 6, 6, "u8", 8;
    U16 = 7, 7, "u16", 16;
    U32 = 8, 8, "u32", 32;
    U64 = 9, 9, "u64", 64;
    F16 = 10, 10, "f16", 16;
    F32 = 11, 11, "f32", 32;
    F64 = 12, 12, "f64", 64;
    C64 = 15, 14, "c64", 64;
    Bf16 = 16, 13, "bf16", 16;
    Token = 17, 23, "token", 0;
    C128 = 18, 15, "c128", 128;
    F8E5M2 = 19, 16, "f8e5m2", 8;
    F8E4M3Fn = 20, 17, "f8e4m3fn", 8;
    S4 = 21, 21, "s4", 4;
    U4 = 22, 22, "u4", 4;
    F8E4M3B11Fnuz = 23, 18, "f8e4m3b11fnuz", 8;
    F8E5M2Fnuz = 24, 19, "f8e5m2fnuz", 8;
    F8E4M3Fnuz = 25, 20, "f8e4m3fnuz", 8;
    S2 = 26, 24, "s2", 2;
    U2 = 27, 25, "u2", 2;
    F8E4M3 = 28, 26, "f8e4m3", 8;
    F8E3M4 = 29, 27, "f8e3m4", 8;
    S1 = 30, 30, "s1", 1;
    U1 = 31, 31, "u1", 1;
    F4E2M1Fn = 32, 29, "f4e2m1fn", 4;
    F8E8M0Fnu = 33, 28, "f8e8m0fnu", 8;
    F6E3M2Fn = 35, 33, "f6e3m2fn", 6;
    F6E2M3Fn = 36, 32, "f6e2m3fn", 6;
}

impl ElementType {
    /// The size of an element on the host, where one of under 8 bits has a byte to itself.
    #[inline]
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// Whether a device stores it as the host does: in whole bytes.
    #[inline]
    pub fn is_whole_bytes(self) -> bool {
        self.bits() >= 8
    }

    /// The first minor version of PJRT that has it. A plugin aborts on a type that it lacks.
    pub fn since_pjrt(self) -> i32 {
        match self.pjrt() {
            ..=22 => 0,
            23 => 50,
            24..=25 => 53,
            26..=27 => 55,
            28..=29 => 63,
            30..=31 => 94,
            _ => 114,
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
