//! Events.

use std::mem::ManuallyDrop;

use super::{into_error, serve};
use crate::binary::future::Event;
use reactant_pjrt::sys::*;

serve! {
    fn PJRT_Event_Destroy(args) {
        if !args.event.is_null() {
            ManuallyDrop::drop(&mut Event::borrow(args.event));
        }
    }

    fn PJRT_Event_IsReady(args) {
        args.is_ready = Event::borrow(args.event).is_ready();
    }

    fn PJRT_Event_Await(args) {
        Event::borrow(args.event).wait()?;
    }

    fn PJRT_Event_OnReady(&mut PJRT_Event_OnReady { event, callback, user_arg, .. }) {
        let callback = callback.ok_or_else(|| error!(InvalidArgument, "the callback is NULL"))?;
        Event::borrow(event).on_ready(move |outcome| callback(into_error(outcome), user_arg));
    }
}
