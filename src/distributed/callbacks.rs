//! The key-value callbacks, through which a plugin forms its topology and its NCCL groups.

use std::ffi::{c_char, c_int};
use std::ptr::null_mut;
use std::time::Duration;

use super::Agent;
use crate::error::catch_panic;
use crate::host::copy::malloc_copy;
use crate::pjrt::slice;
use crate::pjrt::sys::*;

/// Lets the client that `args` makes use the service's store. `agent` must outlive that client.
pub fn offer_store(agent: &Agent, args: PJRT_Client_Create) -> PJRT_Client_Create {
    let agent = std::ptr::from_ref(agent) as Raw;
    PJRT_Client_Create {
        kv_get_callback: get as Raw,
        kv_get_user_arg: agent,
        kv_try_get_callback: try_get as Raw,
        kv_try_get_user_arg: agent,
        kv_put_callback: put as Raw,
        kv_put_user_arg: agent,
        ..args
    }
}

/// XLA leaves `struct_size` and the outputs uninitialized, so these read only the inputs.
macro_rules! serve {
    ($args:ident, |$agent:ident, $key:ident| $body:expr) => {{
        let outcome = catch_panic(|| {
            let $agent = &*(*$args).user_arg.cast::<Agent>();
            let $key = str::from_utf8(slice((*$args).key, (*$args).key_size))
                .map_err(|_| error!(InvalidArgument, "the plugin's key is not UTF-8"))?;
            $body
        });
        outcome.err().map_or(null_mut(), |error| {
            let message = error.message;
            (*(*$args).callback_error)(error.code as c_int, message.as_ptr(), message.len())
        })
    }};
}

macro_rules! give {
    ($args:ident, $value:expr) => {{
        let value = $value;
        ((*$args).value, (*$args).value_size) = (malloc_copy(&value)?, value.len());
        (*$args).value_deleter_callback = Some(free);
        Ok(())
    }};
}

unsafe extern "C" fn get(args: *mut PJRT_KeyValueGetCallback_Args) -> Raw {
    // SAFETY: the plugin passes valid arguments, with the agent that it was given.
    unsafe {
        // XLA's endless wait arrives as -1.
        let limit = (*args).timeout_in_ms.try_into().map_or(Duration::MAX, Duration::from_millis);
        serve!(args, |agent, key| give!(args, agent.get(key, limit)?))
    }
}

unsafe extern "C" fn try_get(args: *mut PJRT_KeyValueTryGetCallback_Args) -> Raw {
    // SAFETY: as in `get`.
    unsafe { serve!(args, |agent, key| give!(args, agent.try_get(key)?)) }
}

unsafe extern "C" fn put(args: *mut PJRT_KeyValuePutCallback_Args) -> Raw {
    // SAFETY: as in `get`.
    unsafe { serve!(args, |agent, key| agent.put(key, slice((*args).value, (*args).value_size))) }
}

unsafe extern "C" fn free(value: *mut c_char) {
    // SAFETY: the plugin passes what `malloc_copy` gave it, once.
    unsafe { libc::free(value.cast()) }
}
