//! The types of libc++ 22, and virtual calls.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::{NonNull, null_mut};

use super::symbols;
use reactant_pjrt::sys::Raw;

/// An `absl::Span`, a `string_view` or an `MlirStringRef`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Span<T> {
    pub data: *const T,
    pub size: usize,
}

impl<T> Span<T> {
    #[inline]
    pub fn new(data: *const T, size: usize) -> Self {
        Self { data, size }
    }

    #[inline]
    pub fn of(items: &[T]) -> Self {
        Self::new(items.as_ptr(), items.len())
    }

    /// # Safety
    /// Its items outlive `'a`.
    #[inline]
    pub unsafe fn get<'a>(self) -> &'a [T] {
        // C++ may give NULL for no items.
        if self.size == 0 {
            return &[];
        }
        // SAFETY: passed on to the caller.
        unsafe { std::slice::from_raw_parts(self.data, self.size) }
    }
}

/// A `vector` that XLA only reads, over items that are ours.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct VectorView<T>([*const T; 3]);

impl<T> VectorView<T> {
    pub fn of(items: &[T]) -> Self {
        let range = items.as_ptr_range();
        Self([range.start, range.end, range.end])
    }
}

/// A `vector` whose memory is XLA's.
#[repr(C)]
pub struct Vector<T> {
    begin: *mut T,
    end: *mut T,
    limit: *mut T,
    owns: PhantomData<T>,
}

impl<T> Vector<T> {
    pub const EMPTY: Self =
        Self { begin: null_mut(), end: null_mut(), limit: null_mut(), owns: PhantomData };

    /// Hands over each item, with its place.
    #[inline]
    pub fn take_each(mut self, mut take: impl FnMut(usize, T)) {
        let count = self.len();
        self.end = self.begin;
        // SAFETY: there were this many, and each is read once now that the vector has none.
        (0..count).for_each(|index| take(index, unsafe { self.begin.add(index).read() }));
    }
}

impl<T> Deref for Vector<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: it owns the items between its ends.
        unsafe {
            Span::new(self.begin, (self.end.addr() - self.begin.addr()) / size_of::<T>()).get()
        }
    }
}

impl<T> Drop for Vector<T> {
    #[inline]
    fn drop(&mut self) {
        if !self.begin.is_null() {
            // SAFETY: it owns its items, and their block came from XLA's `operator new`.
            unsafe {
                std::ptr::slice_from_raw_parts_mut(self.begin, self.len()).drop_in_place();
                symbols::delete(self.begin.cast());
            }
        }
    }
}

/// A `string`. A short one has twice its size in the first byte, and its text after that.
#[repr(C)]
#[derive(Default)]
pub struct String {
    capacity: usize,
    size: usize,
    data: Raw,
}

impl String {
    fn is_long(&self) -> bool {
        // SAFETY: the first byte is always set, though the rest of a short one's word may not be.
        unsafe { *std::ptr::from_ref(self).cast::<u8>() & 1 == 1 }
    }

    pub fn bytes(&self) -> &[u8] {
        let start = std::ptr::from_ref(self).cast::<u8>();
        // SAFETY: it owns its text, in either form.
        unsafe {
            match self.is_long() {
                true => Span::new(self.data.cast(), self.size).get(),
                false => Span::new(start.add(1), usize::from(*start >> 1)).get(),
            }
        }
    }
}

impl Drop for String {
    fn drop(&mut self) {
        if self.is_long() {
            // SAFETY: the block came from XLA's `operator new`.
            unsafe { symbols::delete(self.data) }
        }
    }
}

/// An `optional` of what has no destructor, which is passed as a C struct is.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Plain<T: Copy>(MaybeUninit<T>, bool);

impl<T: Copy> From<Option<T>> for Plain<T> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        Self(value.map_or(MaybeUninit::zeroed(), MaybeUninit::new), value.is_some())
    }
}

/// An `optional` of what has a destructor.
#[repr(C)]
pub struct Optional<T>(MaybeUninit<T>, bool);

impl<T> Optional<T> {
    #[inline]
    pub fn new(value: Option<T>) -> Self {
        let is_set = value.is_some();
        Self(value.map_or(MaybeUninit::uninit(), MaybeUninit::new), is_set)
    }

    #[inline]
    pub fn take(&mut self) -> Option<T> {
        // SAFETY: the flag said that there is a value, and no longer does.
        std::mem::take(&mut self.1).then(|| unsafe { self.0.assume_init_read() })
    }
}

impl<T> Drop for Optional<T> {
    #[inline]
    fn drop(&mut self) {
        self.take();
    }
}

/// The places of the two destructors in a vtable. The second also frees the object.
pub const DESTROY: usize = 0;
const DELETE: usize = 1;

/// Calls a virtual function that takes only `this`, and does not throw.
///
/// # Safety
/// `object` is live, and has such a function in `slot`.
#[inline]
pub unsafe fn call_virtual<R>(object: Raw, slot: usize) -> R {
    // SAFETY: passed on to the caller.
    unsafe { (*(*object.cast::<*const unsafe extern "C" fn(Raw) -> R>()).add(slot))(object) }
}

/// A `unique_ptr`, not null, to an object whose first virtual function is its destructor.
#[repr(transparent)]
pub struct Unique(NonNull<c_void>);

impl Unique {
    #[inline]
    pub fn get(&self) -> Raw {
        self.0.as_ptr()
    }
}

impl Drop for Unique {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it owns the object.
        unsafe { call_virtual(self.get(), DELETE) }
    }
}

/// A `shared_ptr<HloModule>`.
#[repr(C)]
pub struct Shared {
    pub object: Raw,
    counts: Raw,
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: this reference is ours.
        unsafe { symbols::shared_module_destroy(self) }
    }
}

/// A `std::function`. Ours are always on the heap, so they never use their `room`.
#[repr(C, align(16))]
#[derive(Default)]
pub struct Function {
    room: [usize; 4],
    closure: Raw,
}

/// What a `std::function` points at.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Closure<T: Copy + 'static> {
    methods: &'static Methods<T>,
    pub state: T,
}

/// The vtable of `__function::__base`, up to `operator()`. The gaps serve only the inline form.
#[repr(C)]
pub struct Methods<T: Copy + 'static> {
    destructors: [usize; 2],
    clone: extern "C" fn(&Closure<T>) -> Box<Closure<T>>,
    inline: [usize; 2],
    free: extern "C" fn(Box<Closure<T>>),
    body: *const c_void,
}

const FREE_CLOSURE: usize = std::mem::offset_of!(Methods<()>, free) / size_of::<usize>();

// SAFETY: it holds only the addresses of functions.
unsafe impl<T: Copy> Sync for Methods<T> {}
// SAFETY: as above.
unsafe impl<T: Copy> Send for Methods<T> {}

impl<T: Copy> Methods<T> {
    /// `body` takes the closure, and then each of the function's arguments by reference.
    pub const fn new(body: *const c_void) -> Self {
        extern "C" fn clone<T: Copy>(closure: &Closure<T>) -> Box<Closure<T>> {
            Box::new(*closure)
        }
        extern "C" fn free<T: Copy>(_: Box<Closure<T>>) {}
        Self { destructors: [0; 2], clone, inline: [0; 2], free, body }
    }
}

impl Function {
    pub fn new<T: Copy>(methods: &'static Methods<T>, state: T) -> Self {
        Self { room: [0; 4], closure: Box::into_raw(Box::new(Closure { methods, state })).cast() }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        if !self.closure.is_null() {
            // SAFETY: XLA has not moved the closure out, so it is still ours.
            unsafe { call_virtual(self.closure, FREE_CLOSURE) }
        }
    }
}
