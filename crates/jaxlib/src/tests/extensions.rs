//! Handlers, events, the calling thread and the profiler.

use std::ffi::c_char;
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, ThreadId};

use super::*;
use crate::table::profiler;

fn extension(kind: c_int) -> *const PJRT_Extension_Base {
    let first = unsafe { (*SETUP.jaxlib.table()).extension_start.as_ref() };
    let mut all = std::iter::successors(first, |base| unsafe { base.next.as_ref() });
    all.find(|base| base.r#type == kind).unwrap()
}

/// Where `HANDLER` runs, and its answer.
static RAN_ON: Mutex<Option<ThreadId>> = Mutex::new(None);
static FAILS: Mutex<bool> = Mutex::new(false);

/// It goes by the words of the structs in xla/ffi/api/c_api.h.
unsafe extern "C" fn handler(frame: *const [*mut usize; 3]) -> Raw {
    #[repr(C)]
    struct NewError(usize, usize, *const c_char, c_int);
    unsafe {
        let [_, extension, api] = *frame;
        if !extension.is_null() {
            let metadata = *extension.add(3) as *mut usize;
            metadata.add(1).cast::<[usize; 4]>().write([24, 0, 1 << 32, 0]);
            return null_mut();
        }
        *RAN_ON.lock().unwrap() = Some(thread::current().id());
        let create = *api.add(6).cast::<extern "C" fn(&NewError) -> Raw>();
        let error = NewError(size_of::<NewError>(), 0, c"as it was told".as_ptr(), 10);
        if *FAILS.lock().unwrap() { create(&error) } else { null_mut() }
    }
}

fn register(handler: *const std::ffi::c_void) -> Result<()> {
    let args = PJRT_FFI_Register_Handler {
        target_name: b"ours".as_ptr(),
        target_name_size: 4,
        handler,
        platform_name: b"cpu".as_ptr(),
        platform_name_size: 3,
        ..Default::default()
    };
    unsafe { invoke_in(extension(EXTENSION_FFI).add(1).cast(), args) }.map(drop)
}

#[test]
fn a_handler_runs_on_the_chosen_thread_and_its_failure_reaches_the_listener() {
    unsafe extern "C" fn other(frame: *const [*mut usize; 3]) -> Raw {
        std::hint::black_box(unsafe { handler(frame) })
    }
    register(handler as _).unwrap();
    assert_fails(register(other as _), 3, "ours");

    // On the shared client, it might be queued behind another test's program.
    let client = new_client(&[("cpu_device_count", 1)]).unwrap();
    let code = "func.func @main(%x: tensor<9999xf32>) -> tensor<9999xf32> {
      %y = stablehlo.add %x, %x : tensor<9999xf32>
      stablehlo.custom_call @ours(%y) {api_version = 4 : i32, has_side_effect = true,
        backend_config = {}} : (tensor<9999xf32>) -> ()
      return %y : tensor<9999xf32>
    }";
    let program = Program::compile(client, "mlir", code.as_bytes(), &replicas(1)).unwrap();
    let x = Array::on(client, 0, F32, &[9999], &[], &[1.0f32; 9999]).unwrap();
    x.address();
    for (extension_start, is_here) in [(crate::on_calling_thread(), true), (null(), false)] {
        let options = PJRT_ExecuteOptions { extension_start, ..Default::default() };
        program.run_with(&[&[&x]], options, null_mut()).unwrap();
        assert_eq!(RAN_ON.lock().unwrap().take().unwrap() == thread::current().id(), is_here);
    }

    unsafe extern "C" fn listen(error: Raw, sender: Raw) {
        unsafe { Box::from_raw(sender.cast::<Sender<Result<()>>>()) }.send(outcome(error)).unwrap();
    }
    // The handler waits for this lock, so the listener is added before the end.
    let mut fails = FAILS.lock().unwrap();
    let (results, events) = program.launch(&[&[&x]], Default::default(), null_mut()).unwrap();
    let ((sender, receiver), event) = (channel(), events[0]);
    let user_arg = Box::into_raw(Box::new(sender)).cast();
    call!(PJRT_Event_OnReady { event, callback: Some(listen), user_arg }).unwrap();
    assert!(!call!(PJRT_Event_IsReady { event }).unwrap().is_ready);
    call!(PJRT_Event_Destroy { event }).unwrap();
    *fails = true;
    drop(fails);
    assert_fails::<()>(receiver.recv().unwrap(), 10, "as it was told");
    assert!(results[0].read::<f32>().unwrap_err().message.contains("as it was told"));
    drop((results, x, program));
    call!(PJRT_Client_Destroy { client }).unwrap();
}

#[test]
fn the_profiler_records_xlas_own_events() {
    let extension = extension(profiler::EXTENSION_PROFILER).cast::<profiler::Extension>();
    let table = unsafe { (*extension).table };
    let create = || {
        // Version 1, with the host's tracer at level 2 and Python's at level 1.
        let options = Span::of(&[5 << 3, 1, 2 << 3, 2, 4 << 3, 1]);
        let mut args = profiler::CreateArgs { struct_size: 0, options, profiler: null_mut() };
        outcome(unsafe { (table.create)(&mut args) }).unwrap();
        profiler::Args { struct_size: 0, profiler: args.profiler, answer: () }
    };
    let (mut first, mut second) = (create(), create());
    let program = Program::new(&format!("module @profiled {{ {ADD} }}"));
    unsafe {
        outcome((table.start)(&mut first)).unwrap();
        assert_fails(outcome((table.start)(&mut second)), 6, "session");
        program.run(&[&Array::floats(&[1.0, 2.0]), &Array::floats(&[3.0, 4.0])]).unwrap();
        outcome((table.stop)(&mut first)).unwrap();
        let mut data =
            profiler::Args { struct_size: 0, profiler: first.profiler, answer: Span::of(&[]) };
        outcome((table.collect)(&mut data)).unwrap();
        for part in ["/host:CPU", "ExecuteSharded (profiled)", "hlo_op"] {
            assert!(has(data.answer.get(), part), "{part}");
        }
        outcome((table.destroy)(&mut first)).and(outcome((table.destroy)(&mut second))).unwrap();
    }
}
