//! Calling a private function by its address.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::Result;
use reactant_pjrt::sys::Raw;

/// Declares a table of functions, with its `NAMES` and its `bind`.
macro_rules! symbols {
    (
        never_throw { $(
            fn $plain:ident($($a:ident: $at:ty),*) $(-> $pt:ty)? = $plain_name:literal;
        )* }
        may_throw { $(
            fn $caught:ident($($b:ident: $bt:ty),*) -> $ct:ty = $caught_name:literal;
        )* }
        return_in_memory { $(
            fn $hidden:ident($($c:ident: $cct:ty),*) -> $ht:ty = $hidden_name:literal;
        )* }
    ) => {
        #[allow(non_camel_case_types)]
        enum Place { $($plain,)* $($caught,)* $($hidden,)* }
        pub const NAMES: &[&str] = &[$($plain_name,)* $($caught_name,)* $($hidden_name,)*];
        static ADDRESSES: $crate::binary::call::Addresses<{ NAMES.len() }> =
            $crate::binary::call::Addresses::new();

        /// Must come before any call. `find` gives each name's address in the loaded library.
        pub fn bind(find: impl Fn(&str) -> usize) {
            ADDRESSES.set(NAMES, find);
        }
        $(
            #[inline]
            pub unsafe fn $plain($($a: $at),*) $(-> $pt)? {
                type Signature = unsafe extern "C" fn($($at),*) $(-> $pt)?;
                // SAFETY: this is the symbol's signature, and the caller answers for the arguments.
                unsafe { std::mem::transmute::<usize, Signature>(ADDRESSES.get(Place::$plain as usize))($($a),*) }
            }
        )*
        $(
            #[inline]
            pub unsafe fn $caught($($b: $bt),*) -> $crate::Result<$ct> {
                type Signature = unsafe extern "C-unwind" fn($($bt),*) -> $ct;
                // SAFETY: as above.
                $crate::binary::call::catch(|| unsafe { std::mem::transmute::<usize, Signature>(ADDRESSES.get(Place::$caught as usize))($($b),*) })
            }
        )*
        $(
            #[inline]
            #[allow(clippy::too_many_arguments)]
            pub unsafe fn $hidden($($c: $cct),*) -> $crate::Result<$ht> {
                type Signature = unsafe extern "C-unwind" fn($($cct),*) -> $crate::binary::call::InMemory<$ht>;
                // SAFETY: as above.
                $crate::binary::call::catch(|| unsafe { std::mem::transmute::<usize, Signature>(ADDRESSES.get(Place::$hidden as usize))($($c),*) }.0)
            }
        )*
    };
}

pub struct Addresses<const N: usize>([AtomicUsize; N]);

impl<const N: usize> Addresses<N> {
    pub const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; N])
    }

    pub fn set(&self, names: &[&str], find: impl Fn(&str) -> usize) {
        self.0.iter().zip(names).for_each(|(address, name)| address.store(find(name), Relaxed));
    }

    #[inline]
    pub fn get(&self, place: usize) -> usize {
        self.0[place].load(Relaxed)
    }
}

/// C++ returns what has a destructor through a hidden pointer, and C does so only above 16 bytes.
#[repr(C)]
pub struct InMemory<T>(pub T, MaybeUninit<[usize; 2]>);

/// Runs `call`, which must not panic: C++ may not catch that.
#[inline]
pub fn catch<R, F: FnMut() -> R>(call: F) -> Result<R> {
    unsafe extern "C" {
        fn reactant_jaxlib_try(body: unsafe extern "C-unwind" fn(Raw), argument: Raw) -> bool;
    }
    unsafe extern "C-unwind" fn run<R, F: FnMut() -> R>(frame: *mut c_void) {
        // SAFETY: `catch` passes its own frame, which outlives this call.
        let (call, result) = unsafe { &mut *frame.cast::<(F, MaybeUninit<R>)>() };
        result.write(call());
    }

    let mut frame = (call, MaybeUninit::<R>::uninit());
    // SAFETY: `run` takes this frame's type, and has written the result if it returned.
    unsafe {
        if !reactant_jaxlib_try(run::<R, F>, (&raw mut frame).cast()) {
            bail!(Internal, "XLA stopped because it threw a C++ exception");
        }
        Ok(frame.1.assume_init())
    }
}
