//! Tests against the installed library, which they need.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each is a call as PJRT describes it")]

mod buffers;
mod extensions;
mod files;
mod layouts;
mod programs;

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CString, c_int};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::{LazyLock, Mutex};

use etcetera::BaseStrategy;

use crate::binary::cpp::Span;
use crate::{Error, Jaxlib, Result, pin};
use reactant_pjrt::Call;
use reactant_pjrt::sys::*;

const S8: c_int = 2;
const S32: c_int = 4;
const F32: c_int = 11;
const S4: c_int = 21;

fn library() -> PathBuf {
    std::env::var_os("REACTANT_JAXLIB").map(PathBuf::from).unwrap_or_else(|| {
        let data = etcetera::choose_base_strategy().unwrap().data_dir().join("reactant-extra");
        data.join(std::env::consts::ARCH)
            .join(format!("jaxlib-{}", pin::VERSION))
            .join(pin::LIBRARY)
    })
}

/// Notes the sizes that it is asked for, and which of them are live. It has no block of 1 GiB.
struct Recorder(Mutex<Vec<(usize, bool)>>);

static RECORDER: Recorder = Recorder(Mutex::new(Vec::new()));

unsafe impl GlobalAlloc for Recorder {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.lock().unwrap().push((layout.size(), true));
        if layout.size() >= 1 << 30 { null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let mut blocks = self.0.lock().unwrap();
        blocks.iter_mut().find(|block| **block == (layout.size(), true)).unwrap().1 = false;
        unsafe { System.dealloc(block, layout) }
    }
}

struct Setup {
    jaxlib: &'static Jaxlib,
    /// It has two devices, and XLA's allocator. Later clients have [`RECORDER`].
    client: usize,
}

static SETUP: LazyLock<Setup> = LazyLock::new(|| {
    let path = library();
    let checked = crate::check(&path).unwrap_or_else(|error| {
        panic!("{}: {error}; install the CPU plugin, or set REACTANT_JAXLIB", path.display())
    });
    let name = CString::new(path.to_str().unwrap()).unwrap();
    let jaxlib = unsafe { Jaxlib::attach(checked, libc::dlopen(name.as_ptr(), libc::RTLD_NOW)) };
    let jaxlib = jaxlib.unwrap();
    jaxlib.set_log_level(2);
    jaxlib.set_flags(c"--xla_dump_hlo_module_re=from_our_flags").unwrap();
    let client = new_client(&[("cpu_device_count", 2)]).unwrap() as usize;
    jaxlib.set_allocator(&RECORDER).unwrap();
    Setup { jaxlib, client }
});

/// Calls the table's function of this name with these arguments.
macro_rules! call {
    ($name:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $crate::tests::invoke($name { $($field $(: $value)?,)* ..Default::default() })
    };
}
use call;

fn invoke<A: Call>(args: A) -> Result<A> {
    unsafe { invoke_in(crate::table::get().add(1).cast(), args) }
}

unsafe fn invoke_in<A: Call>(functions: *const Raw, mut args: A) -> Result<A> {
    unsafe {
        (&raw mut args).cast::<usize>().write(size_of::<A>());
        let function = *functions.add(A::SLOT).cast::<Option<extern "C" fn(*mut A) -> Raw>>();
        outcome(function.expect(A::NAME)(&mut args)).map(|()| args)
    }
}

fn outcome(error: Raw) -> Result<()> {
    if error.is_null() {
        return Ok(());
    }
    let code = call!(PJRT_Error_GetCode { error })?.code;
    let read = call!(PJRT_Error_Message { error })?;
    let message = text(read.message, read.message_size);
    call!(PJRT_Error_Destroy { error })?;
    Err(Error { code, message })
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, code: c_int, words: &str) {
    let error = result.err().expect("it should fail");
    assert!(error.code == code && error.message.contains(words), "{error:?}");
}

fn list<T: Clone>(data: *const T, size: usize) -> Vec<T> {
    unsafe { Span::new(data, size).get() }.to_vec()
}

fn text<T>(data: *const T, size: usize) -> String {
    String::from_utf8(list(data.cast(), size)).unwrap()
}

fn has(bytes: &[u8], part: &str) -> bool {
    bytes.windows(part.len()).any(|window| window == part.as_bytes())
}

fn new_client(options: &[(&'static str, i64)]) -> Result<Raw> {
    let named = |&(name, int64_value): &(&str, i64)| PJRT_NamedValue {
        name: name.as_ptr().cast(),
        name_size: name.len(),
        r#type: 1,
        int64_value,
        ..Default::default()
    };
    let options: Vec<_> = options.iter().map(named).collect();
    Ok(call!(PJRT_Client_Create { create_options: options.as_ptr(), num_options: options.len() })?
        .client)
}

fn client() -> Raw {
    SETUP.client as Raw
}

fn devices(client: Raw) -> Vec<Raw> {
    let found = call!(PJRT_Client_Devices { client }).unwrap();
    list(found.devices, found.num_devices)
}

fn finish(event: Raw) -> Result<()> {
    let outcome = call!(PJRT_Event_Await { event });
    assert!(call!(PJRT_Event_IsReady { event })?.is_ready);
    call!(PJRT_Event_Destroy { event })?;
    outcome.map(drop)
}

struct Array(Raw);

impl Array {
    fn on<T>(
        client: Raw,
        device: usize,
        r#type: c_int,
        dims: &[i64],
        strides: &[i64],
        data: &[T],
    ) -> Result<Self> {
        let made = call!(PJRT_Client_BufferFromHostBuffer {
            client,
            data: data.as_ptr().cast(),
            r#type,
            dims: dims.as_ptr(),
            num_dims: dims.len(),
            byte_strides: strides.as_ptr(),
            num_byte_strides: strides.len(),
            device: devices(client)[device],
        })?;
        finish(made.done_with_host_buffer).map(|()| Self(made.buffer))
    }

    fn floats(data: &[f32]) -> Self {
        Self::on(client(), 0, F32, &[data.len() as i64], &[], data).unwrap()
    }

    fn read<T: Copy + Default>(&self) -> Result<Vec<T>> {
        self.read_in(null())
    }

    fn read_in<T: Copy + Default>(
        &self,
        host_layout: *const PJRT_Buffer_MemoryLayout,
    ) -> Result<Vec<T>> {
        let src = self.0;
        let dst_size = call!(PJRT_Buffer_ToHostBuffer { src, host_layout })?.dst_size;
        let mut data = vec![T::default(); dst_size / size_of::<T>()];
        let dst = data.as_mut_ptr().cast();
        finish(call!(PJRT_Buffer_ToHostBuffer { src, host_layout, dst, dst_size })?.event)?;
        Ok(data)
    }

    fn address(&self) -> usize {
        finish(call!(PJRT_Buffer_ReadyEvent { buffer: self.0 }).unwrap().event).unwrap();
        call!(PJRT_Buffer_UnsafePointer { buffer: self.0 }).unwrap().buffer_pointer
    }

    fn is_deleted(&self) -> bool {
        call!(PJRT_Buffer_IsDeleted { buffer: self.0 }).unwrap().is_deleted
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        call!(PJRT_Buffer_Destroy { buffer: self.0 }).unwrap();
    }
}

/// A `CompileOptionsProto` with this many replicas of one partition.
fn replicas(count: u8) -> Vec<u8> {
    vec![3 << 3 | 2, 4, 4 << 3, count, 5 << 3, 1]
}

const ADD: &str = "func.func @main(%x: tensor<2xf32> {tf.aliasing_output = 0 : i32},
    %y: tensor<2xf32>) -> tensor<2xf32> {
  %sum = stablehlo.add %x, %y : tensor<2xf32>
  return %sum : tensor<2xf32>
}";

struct Program(Raw);

impl Program {
    fn compile(client: Raw, format: &str, code: &[u8], options: &[u8]) -> Result<Self> {
        let program = PJRT_Program {
            code: code.as_ptr().cast_mut(),
            code_size: code.len(),
            format: format.as_ptr().cast(),
            format_size: format.len(),
            ..Default::default()
        };
        let (compile_options, compile_options_size) = (options.as_ptr(), options.len());
        let made = call!(PJRT_Client_Compile {
            client,
            program: &program,
            compile_options,
            compile_options_size
        });
        Ok(Self(made?.executable))
    }

    fn new(code: &str) -> Self {
        Self::compile(client(), "mlir", code.as_bytes(), &replicas(1)).unwrap()
    }

    /// Takes the arguments of each device, and gives the results of all and the event of each.
    fn launch(
        &self,
        arguments: &[&[&Array]],
        mut options: PJRT_ExecuteOptions,
        execute_device: Raw,
    ) -> Result<(Vec<Array>, Vec<Raw>)> {
        let count = call!(PJRT_Executable_NumOutputs { executable: self.0 })?.num_outputs;
        let handles = |list: &&[&Array]| list.iter().map(|array| array.0).collect::<Vec<_>>();
        let inputs: Vec<_> = arguments.iter().map(handles).collect();
        let mut outputs = vec![vec![null_mut(); count]; inputs.len()];
        let mut events = vec![null_mut(); inputs.len()];
        let argument_lists: Vec<_> = inputs.iter().map(Vec::as_ptr).collect();
        let output_lists: Vec<_> = outputs.iter_mut().map(Vec::as_mut_ptr).collect();
        call!(PJRT_LoadedExecutable_Execute {
            executable: self.0,
            options: &mut options,
            argument_lists: argument_lists.as_ptr(),
            num_devices: inputs.len(),
            num_args: inputs[0].len(),
            output_lists: output_lists.as_ptr(),
            device_complete_events: events.as_mut_ptr(),
            execute_device,
        })?;
        Ok((outputs.concat().into_iter().map(Array).collect(), events))
    }

    fn run_with(
        &self,
        arguments: &[&[&Array]],
        options: PJRT_ExecuteOptions,
        device: Raw,
    ) -> Result<Vec<Array>> {
        let (results, events) = self.launch(arguments, options, device)?;
        events.into_iter().try_for_each(finish).map(|()| results)
    }

    fn run(&self, arguments: &[&Array]) -> Result<Vec<Array>> {
        self.run_with(&[arguments], PJRT_ExecuteOptions::default(), null_mut())
    }

    fn optimized(&self) -> Vec<u8> {
        let mut program = PJRT_Program::default();
        call!(PJRT_Executable_OptimizedProgram { executable: self.0, program: &mut program })
            .unwrap();
        let mut bytes = vec![0; program.code_size];
        program.code = bytes.as_mut_ptr();
        call!(PJRT_Executable_OptimizedProgram { executable: self.0, program: &mut program })
            .unwrap();
        assert_eq!(text(program.format, program.format_size), "hlo_with_config");
        bytes
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        call!(PJRT_LoadedExecutable_Destroy { executable: self.0 }).unwrap();
    }
}

/// XLA lets go of some things on its own threads.
#[track_caller]
fn soon(holds: impl Fn() -> bool) {
    let pause = || std::thread::sleep(std::time::Duration::from_millis(1));
    assert!((0..10_000).any(|_| holds() || (pause(), false).1));
}
