//! When operations are destroyed. A handle is `Copy`, so it cannot destroy its own operation.

use std::cell::RefCell;
use std::ops::Deref;

use super::{Handle, MlirOperation, MlirValue, api};

/// An operation that is in no block, and is destroyed with this.
pub struct Owned(MlirOperation);

impl Owned {
    /// # Safety
    /// The operation is in no block, has no other owner, and is not used after this is dropped.
    pub(super) unsafe fn new(operation: MlirOperation) -> Self {
        Self(operation)
    }
}

impl Deref for Owned {
    type Target = MlirOperation;

    fn deref(&self) -> &MlirOperation {
        &self.0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this is the operation's one owner.
        unsafe { (api().mlirOperationDestroy)(self.0) }
    }
}

thread_local! {
    /// What the rewrite that is under way has erased.
    static ERASED: RefCell<Option<Vec<Owned>>> = const { RefCell::new(None) };
}

/// Runs `body`, which may erase operations. They live until it ends.
///
/// # Safety
/// No handle into an erased operation is used afterwards.
pub unsafe fn rewriting<T>(body: impl FnOnce() -> T) -> T {
    struct Outer(Option<Vec<Owned>>);
    impl Drop for Outer {
        fn drop(&mut self) {
            ERASED.replace(self.0.take());
        }
    }
    let _outer = Outer(ERASED.replace(Some(Vec::new())));
    body()
}

impl MlirOperation {
    pub fn owned_copy(self) -> Owned {
        Owned(self.deep_copy())
    }

    /// Takes the operation out of its block, within [`rewriting`]. Its results must have no uses.
    pub fn erase(self) {
        assert!(self.block().non_null().is_some(), "only an operation in a block can be erased");
        self.detach();
        // The values that it uses may be destroyed before it is.
        self.descendants().into_iter().for_each(|inner| inner.set_operands(&[]));
        ERASED
            .with_borrow_mut(|all| all.as_mut().expect("a rewrite is under way").push(Owned(self)));
    }

    /// Points the uses of the results at these values, and erases the operation.
    pub fn replace_with(self, values: &[MlirValue]) {
        self.results().iter().zip(values).for_each(|(old, &new)| old.replace_uses_with(new));
        self.erase();
    }
}
