//! NVIDIA's driver, which is loaded when it is first needed.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use libloading::Library;
use once_cell::sync::OnceCell;

use crate::error::{Context as _, Result};

type Handle = *mut c_void;

const CUDA_ERROR_STUB_LIBRARY: c_uint = 34;
const CUDA_ERROR_NO_DEVICE: c_uint = 100;

/// Declares the driver's functions, each as a method that turns its status into an error.
macro_rules! driver {
    ($($name:ident($($parameter:ident: $type:ty),*);)*) => {
        pub struct Driver {
            $($name: unsafe extern "C" fn($($type),*) -> c_uint,)*
        }

        #[allow(dead_code, reason = "a few are called for their bare status")]
        impl Driver {
            unsafe fn bind(library: &Library) -> Result<Self> {
                let lacks = |name| error!(FailedPrecondition, "the NVIDIA driver is too old: it lacks {name}");
                // SAFETY: the signatures are those of cuda.h.
                Ok(Self {$($name: *unsafe { library.get(stringify!($name)) }.map_err(|_| lacks(stringify!($name)))?,)*})
            }

            $(unsafe fn $name(&self, $($parameter: $type),*) -> Result<()> {
                // SAFETY: passed on to the caller.
                check(unsafe { (self.$name)($($parameter),*) }).context(|| stringify!($name))
            })*
        }
    };
}

driver! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuGetErrorString(status: c_uint, text: *mut *const c_char);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: c_int);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: c_int);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuDevicePrimaryCtxRelease_v2(device: c_int);
    cuCtxGetCurrent(context: *mut Handle);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxPopCurrent_v2(context: *mut Handle);
    cuCtxSynchronize();
    cuStreamGetCtx(stream: Handle, context: *mut Handle);
    cuStreamSynchronize(stream: Handle);
    cuMemcpyAsync(to: *mut u8, from: *const u8, size: usize, stream: Handle);
    cuModuleLoadData(module: *mut Handle, image: *const c_void);
    cuModuleUnload(module: Handle);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuFuncGetAttribute(value: *mut c_int, attribute: c_int, function: Handle);
}

/// The values of `CUdevice_attribute`.
#[derive(Clone, Copy)]
pub enum DeviceAttribute {
    MaxThreadsPerBlock = 1,
    MaxBlockDimX = 2,
    MaxBlockDimY = 3,
    MaxBlockDimZ = 4,
    MaxGridDimX = 5,
    MaxGridDimY = 6,
    MaxGridDimZ = 7,
    MaxSharedMemoryPerBlock = 8,
    TotalConstantMemory = 9,
    WarpSize = 10,
    MaxRegistersPerBlock = 12,
    MultiprocessorCount = 16,
    CanMapHostMemory = 19,
    L2CacheSize = 38,
    MaxThreadsPerMultiprocessor = 39,
    ComputeCapabilityMajor = 75,
    ComputeCapabilityMinor = 76,
}

/// The values of `CUfunction_attribute`.
#[derive(Clone, Copy)]
pub enum KernelAttribute {
    MaxThreadsPerBlock = 0,
    LocalSizeBytes = 3,
    NumRegs = 4,
}

static DRIVER: OnceCell<Driver> = OnceCell::new();

/// Turns a `CUresult` into an error, in the driver's words if it is loaded.
pub fn check(status: c_uint) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    let words = DRIVER.get().and_then(|driver| {
        let mut text = std::ptr::null();
        // SAFETY: on success the driver points `text` at a constant string.
        unsafe { ((driver.cuGetErrorString)(status, &mut text) == 0).then(|| CStr::from_ptr(text)) }
    });
    let words = words.map_or(String::new(), |words| format!(" ({})", words.to_string_lossy()));
    bail!(Internal, "CUDA error {status}{words}")
}

/// The value that `call` writes.
fn output<T: Default>(call: impl FnOnce(&mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

impl Driver {
    pub fn load() -> Result<&'static Self> {
        DRIVER.get_or_try_init(|| {
            // SAFETY: the driver is made to be loaded like this, and we never unload it.
            let library = unsafe { Library::new("libcuda.so.1") }.map_err(|cause| {
                let cause = std::error::Error::source(&cause)
                    .map_or(cause.to_string(), ToString::to_string);
                error!(NotFound, "no NVIDIA driver is installed ({cause})")
            })?;
            // SAFETY: as above.
            unsafe { Self::bind(&std::mem::ManuallyDrop::new(library)) }
        })
    }

    /// The newest CUDA that it supports, as 1000 times the major version plus 10 times the minor.
    pub fn version(&self) -> Result<i32> {
        // SAFETY: the output is valid.
        output(|version| unsafe { self.cuDriverGetVersion(version) })
    }

    /// Starts the driver, and counts the GPUs. To have none is an error.
    pub fn count_gpus(&self) -> Result<i32> {
        // SAFETY: the flags must be 0, and the output is valid.
        let count = match unsafe { (self.cuInit)(0) } {
            CUDA_ERROR_NO_DEVICE => 0,
            CUDA_ERROR_STUB_LIBRARY => bail!(
                NotFound,
                "no NVIDIA driver is installed (libcuda.so.1 is the CUDA toolkit's stub)"
            ),
            status => {
                check(status).context(|| "the NVIDIA driver cannot start")?;
                // SAFETY: the output is valid.
                output(|count| unsafe { self.cuDeviceGetCount(count) })?
            }
        };
        match crate::host::settings::visible_gpus() {
            _ if count > 0 => Ok(count),
            Some(visible) => bail!(
                NotFound,
                "the NVIDIA driver finds no GPU with CUDA_VISIBLE_DEVICES={visible:?}"
            ),
            None => bail!(NotFound, "the NVIDIA driver finds no GPU"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Gpu {
    driver: &'static Driver,
    device: c_int,
}

impl Gpu {
    pub fn new(ordinal: i32) -> Result<Self> {
        let driver = Driver::load()?;
        let count = driver.count_gpus()?;
        if !(0..count).contains(&ordinal) {
            bail!(InvalidArgument, "there is no GPU {ordinal}: the NVIDIA driver finds {count}");
        }
        // SAFETY: the output is valid.
        let device = output(|device| unsafe { driver.cuDeviceGet(device, ordinal) })?;
        Ok(Self { driver, device })
    }

    pub fn attribute(self, attribute: DeviceAttribute) -> Result<i32> {
        // SAFETY: the output is valid.
        output(|value| unsafe {
            self.driver.cuDeviceGetAttribute(value, attribute as c_int, self.device)
        })
    }

    pub fn memory(self) -> Result<usize> {
        // SAFETY: the output is valid.
        output(|bytes| unsafe { self.driver.cuDeviceTotalMem_v2(bytes, self.device) })
    }

    /// Overwrites its memory, and returns when that is done.
    ///
    /// # Safety
    /// `to` has room for `from`, and nothing else is using it.
    pub unsafe fn write(self, to: *mut u8, from: &[u8]) -> Result<()> {
        // XLA's streams do not wait for the default one, nor it for them.
        // SAFETY: passed on to the caller.
        self.within(|| unsafe { copy(self.driver, null_mut(), to, from.as_ptr(), from.len()) })
    }

    /// Runs `work` in its primary context, which XLA uses too.
    fn within<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Self { driver, device } = self;
        // SAFETY: the context is retained while it is current.
        unsafe {
            let context = output(|context| driver.cuDevicePrimaryCtxRetain(context, device))?;
            let result = within(driver, context, work);
            driver.cuDevicePrimaryCtxRelease_v2(device).and(result)
        }
    }
}

/// Runs `work` with `context` current, and then gives the thread back its own.
unsafe fn within<T>(
    driver: &Driver,
    context: Handle,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    // SAFETY: the caller passes a live context.
    unsafe {
        driver.cuCtxPushCurrent_v2(context)?;
        let result = work();
        let popped = output(|context| driver.cuCtxPopCurrent_v2(context));
        result.and_then(|value| popped.map(|_| value))
    }
}

/// Returns when the copy is made.
unsafe fn copy(
    driver: &Driver,
    stream: Handle,
    to: *mut u8,
    from: *const u8,
    size: usize,
) -> Result<()> {
    // SAFETY: the caller passes valid memory and a stream of the current context.
    unsafe {
        if size > 0 {
            driver.cuMemcpyAsync(to, from, size, stream)?;
        }
        driver.cuStreamSynchronize(stream)
    }
}

/// Loads a module in the thread's context, or else on the first GPU, and asks about a kernel.
///
/// # Safety
/// `image` is a cubin, a fatbin, or PTX that ends with a NUL.
pub unsafe fn inspect_kernel<const N: usize>(
    image: *const c_void,
    name: &CStr,
    attributes: [KernelAttribute; N],
) -> Result<[i32; N]> {
    let gpu = Gpu::new(0)?;
    let driver = gpu.driver;
    // SAFETY: passed on to the caller. The kernel is not used after its module is unloaded.
    let inspect = || unsafe {
        let module = output(|module| driver.cuModuleLoadData(module, image))?;
        let values = output(|kernel| driver.cuModuleGetFunction(kernel, module, name.as_ptr()))
            .and_then(|kernel| {
                let mut values = [0; N];
                for (value, attribute) in values.iter_mut().zip(attributes) {
                    driver.cuFuncGetAttribute(value, attribute as c_int, kernel)?;
                }
                Ok(values)
            });
        driver.cuModuleUnload(module).and(values)
    };
    // SAFETY: the output is valid.
    let current = output(|context| unsafe { driver.cuCtxGetCurrent(context) })?;
    if current.is_null() { gpu.within(inspect) } else { inspect() }
}

pub struct Stream {
    driver: &'static Driver,
    raw: Handle,
}

impl Stream {
    /// # Safety
    /// `raw` is a `CUstream` that outlives the result.
    pub unsafe fn new(raw: Handle) -> Result<Self> {
        Ok(Self { driver: Driver::load()?, raw })
    }

    /// Copies between any two of the host's and the GPU's memory, after the work that is queued.
    ///
    /// # Safety
    /// `from` has `size` bytes, and `to` has room for them.
    pub unsafe fn copy(&self, to: *mut u8, from: *const u8, size: usize) -> Result<()> {
        // SAFETY: passed on to the caller.
        self.within(|| unsafe { copy(self.driver, self.raw, to, from, size) })
    }

    /// Runs `work` after what is queued, and waits for all that it starts on any stream of the GPU.
    pub fn interpose<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the stream is live.
        let result = self
            .within(|| unsafe { self.driver.cuStreamSynchronize(self.raw) }.and_then(|()| work()));
        // The work may have made another context current, so ours is entered anew.
        // SAFETY: it takes no arguments.
        let finished = self.within(|| unsafe { self.driver.cuCtxSynchronize() });
        result.and_then(|value| finished.map(|()| value))
    }

    fn within<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: a live stream keeps its context alive.
        unsafe {
            within(
                self.driver,
                output(|context| self.driver.cuStreamGetCtx(self.raw, context))?,
                work,
            )
        }
    }
}
