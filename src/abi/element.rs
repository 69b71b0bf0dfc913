//! Names for element types, for the header.

/// XLA's `PrimitiveType` codes. On the host, an element of under 8 bits has a byte to itself, and is
/// in its low bits.
#[repr(C)]
#[allow(dead_code, non_camel_case_types)]
pub enum ReactantElementType {
    REACTANT_PRED = 1,
    REACTANT_S8 = 2,
    REACTANT_S16 = 3,
    REACTANT_S32 = 4,
    REACTANT_S64 = 5,
    REACTANT_U8 = 6,
    REACTANT_U16 = 7,
    REACTANT_U32 = 8,
    REACTANT_U64 = 9,
    REACTANT_F16 = 10,
    REACTANT_F32 = 11,
    REACTANT_F64 = 12,
    REACTANT_C64 = 15,
    REACTANT_BF16 = 16,
    REACTANT_TOKEN = 17,
    REACTANT_C128 = 18,
    REACTANT_F8E5M2 = 19,
    REACTANT_F8E4M3FN = 20,
    REACTANT_S4 = 21,
    REACTANT_U4 = 22,
    REACTANT_F8E4M3B11FNUZ = 23,
    REACTANT_F8E5M2FNUZ = 24,
    REACTANT_F8E4M3FNUZ = 25,
    REACTANT_S2 = 26,
    REACTANT_U2 = 27,
    REACTANT_F8E4M3 = 28,
    REACTANT_F8E3M4 = 29,
    REACTANT_S1 = 30,
    REACTANT_U1 = 31,
    REACTANT_F4E2M1FN = 32,
    REACTANT_F8E8M0FNU = 33,
    REACTANT_F6E3M2FN = 35,
    REACTANT_F6E2M3FN = 36,
}
