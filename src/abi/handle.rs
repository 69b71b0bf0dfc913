//! Handles: tokens that name a slot and a generation, so that a wrong one is an error.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::host::BriefLock;

/// A token is this tag, 28 bits of generation and 28 bits of index. No real pointer has the tag.
const TAG: usize = 0x52 << 56;
const BITS: u32 = 28;
const MASK: usize = (1 << BITS) - 1;

type Object = Arc<dyn Any + Send + Sync>;

#[repr(align(64))]
struct Slot(BriefLock<Entry>);

struct Entry {
    /// The token that names it now, or that will when it is next used.
    token: usize,
    object: Option<(Object, &'static str)>,
}

static SLOTS: boxcar::Vec<Slot> = boxcar::Vec::new();
static VACANT: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// Vacant slots that one thread keeps, so that threads seldom meet at `VACANT`.
struct Spares(Vec<usize>);

thread_local! {
    static SPARES: RefCell<Spares> = const { RefCell::new(Spares(Vec::new())) };
}

impl Spares {
    const MOST: usize = 64;

    #[inline]
    fn take() -> Option<usize> {
        let own = SPARES.try_with(|spares| spares.borrow_mut().0.pop());
        own.ok().flatten().or_else(|| VACANT.lock().pop())
    }

    #[inline]
    fn give(index: usize) {
        let kept = SPARES.try_with(|spares| {
            let spares = &mut spares.borrow_mut().0;
            (spares.len() < Self::MOST).then(|| spares.push(index))
        });
        if kept != Ok(Some(())) {
            VACANT.lock().push(index);
        }
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        VACANT.lock().append(&mut self.0);
    }
}

/// An opaque C type, a pointer to which is a handle to an `Object`.
pub trait Handle: Sized {
    type Object: Any + Send + Sync;
    /// What messages call it.
    const KIND: &'static str;

    /// A new handle, which keeps `object` alive until it is freed.
    #[inline]
    fn new(object: Arc<Self::Object>) -> *mut Self {
        let index = Spares::take().unwrap_or_else(|| {
            SLOTS
                .push_with(|index| Slot(BriefLock::new(Entry { token: TAG | index, object: None })))
        });
        assert!(index <= MASK, "too many handles are open");
        let mut entry = SLOTS[index].0.lock();
        entry.object = Some((object, Self::KIND));
        entry.token as *mut Self
    }

    #[inline]
    fn get(handle: *const Self) -> Result<Arc<Self::Object>> {
        let token = handle as usize;
        let entry = SLOTS.get(token & MASK).map(|slot| slot.0.lock());
        match entry.filter(|entry| entry.token == token).and_then(|entry| entry.object.clone()) {
            Some((object, kind)) => object.downcast().map_err(|_| {
                error!(
                    InvalidArgument,
                    "expected a handle to {}, and got one to {kind}",
                    Self::KIND
                )
            }),
            None => Err(unknown(token, Self::KIND)),
        }
    }

    /// Makes a live handle stand for `object` from now on.
    fn replace(handle: *const Self, object: Arc<Self::Object>) {
        let token = handle as usize;
        let mut entry = SLOTS.get(token & MASK).map(|slot| slot.0.lock());
        let live = entry.as_mut().filter(|entry| entry.token == token);
        let old = live
            .and_then(|entry| entry.object.as_mut())
            .map(|(old, _)| std::mem::replace(old, object));
        drop(entry);
        drop(old);
    }

    /// Frees the handle, unless it is NULL, freed or of another kind.
    #[inline]
    fn free(handle: *const Self) {
        let token = handle as usize;
        let Some(slot) = SLOTS.get(token & MASK) else { return };
        let mut entry = slot.0.lock();
        if entry.token != token {
            return;
        }
        let Some(object) = entry.object.take_if(|(object, _)| object.is::<Self::Object>()) else {
            return;
        };
        // A slot that has run out of generations is never used again.
        let reusable = token >> BITS & MASK < MASK;
        entry.token += usize::from(reusable) << BITS;
        drop(entry);
        if reusable {
            Spares::give(token & MASK);
        }
        drop(object);
    }
}

#[cold]
fn unknown(token: usize, kind: &str) -> Error {
    if token == 0 {
        error!(InvalidArgument, "expected a handle to {kind}, and got NULL")
    } else if token >> 56 << 56 == TAG {
        error!(InvalidArgument, "expected a handle to {kind}, and got one that has been freed")
    } else {
        error!(
            InvalidArgument,
            "expected a handle to {kind}, and got {token:#x}, which is no handle of this library"
        )
    }
}

/// Makes the opaque type `$name` a [`Handle`] to an `$object`.
macro_rules! handle {
    ($name:ty => $object:ty, $kind:literal) => {
        impl $crate::abi::handle::Handle for $name {
            type Object = $object;
            const KIND: &'static str = $kind;
        }
    };
}
pub(super) use handle;
