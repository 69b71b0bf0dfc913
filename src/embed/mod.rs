//! Device memory behind pointers, for C and C++ programs that Enzyme's tools have compiled.
//!
//! An allocation is a run of bytes. Its buffer has whichever shape a program last used it in.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::{Mutex, MutexGuard};

use crate::compiler::rewrite::in_place::{InPlace, Parameter};
use crate::error::{Context, Result};
use crate::host;
use crate::host::callback;
use crate::pjrt::ElementType;
use crate::runtime::buffer::transfer::staging;
use crate::runtime::{Buffer, Client, Device, Executable, Options, Shape, Source};

/// No host maps memory this high, so reading through a device pointer faults.
const FIRST_ADDRESS: usize = 1 << 55;
const ALIGNMENT: usize = 256;
/// Beyond this many, programs are loaded again from the cache on disk.
const MAX_PROGRAMS: usize = 1024;

/// No address is used twice, so a stale pointer is always an error.
static NEXT_ADDRESS: AtomicUsize = AtomicUsize::new(FIRST_ADDRESS);

pub struct Embedded {
    backend: String,
    /// How many initializations have not been undone.
    users: AtomicUsize,
    device: Device,
    /// By their address: the shape that each was made with, and its bytes.
    allocations: Mutex<BTreeMap<usize, Allocation>>,
    /// Locked throughout a copy or a run, which so take turns as they do on a CUDA stream.
    programs: Mutex<Programs>,
}

type Allocation = (Arc<Shape>, Arc<Buffer>);

#[derive(Default)]
struct Programs {
    functions: HashMap<String, Arc<InPlace>>,
    /// By the address of their function, which `functions` keeps alive.
    executables: HashMap<(usize, Vec<Shape>), Arc<Executable>>,
}

/// Where a device pointer points.
struct Place {
    base: usize,
    offset: usize,
    made_as: Arc<Shape>,
    buffer: Arc<Buffer>,
}

impl Embedded {
    /// Each of MPI's ranks takes a device of its own, as far as they go round.
    pub fn new(backend: &str, client: &Arc<Client>) -> Result<Self> {
        let rank = crate::host::settings::mpi_rank();
        let devices: Vec<_> = client.addressable_devices().collect();
        let Some(index) = usize::checked_rem(rank.unwrap_or(0), devices.len()) else {
            bail!(NotFound, "the {} client has no device", client.platform);
        };
        Ok(Self {
            backend: backend.into(),
            users: AtomicUsize::new(1),
            device: devices[index].clone(),
            allocations: Mutex::default(),
            programs: Mutex::default(),
        })
    }

    /// Each translation unit of a program initializes the runtime that they share.
    pub fn add_user(&self, backend: &str) -> Result<()> {
        if backend != self.backend {
            bail!(FailedPrecondition, "the runtime is for {:?}, not for {backend:?}", self.backend);
        }
        self.users.fetch_add(1, SeqCst);
        Ok(())
    }

    /// Says whether that was the last.
    pub fn remove_user(&self) -> bool {
        self.users.fetch_sub(1, SeqCst) == 1
    }

    pub fn allocate(&self, shape: Arc<Shape>) -> Result<usize> {
        if !shape.element_type().is_whole_bytes() {
            bail!(InvalidArgument, "a pointer cannot address the elements of {shape}");
        }
        // The gap keeps a pointer just past the end from being the next allocation's.
        let span = (shape.bytes() + 1).next_multiple_of(ALIGNMENT);
        let buffer = Buffer::uninitialized(&self.device, shape.clone())?;
        let Ok(base) = NEXT_ADDRESS.fetch_update(SeqCst, SeqCst, |next| next.checked_add(span))
        else {
            bail!(ResourceExhausted, "the process has used up its device addresses");
        };
        self.allocations.lock().insert(base, (shape, buffer));
        Ok(base)
    }

    pub fn free(&self, base: usize) {
        let _freed_after_the_lock = self.allocations.lock().remove(&base);
    }

    pub fn is_device_pointer(address: usize) -> bool {
        (FIRST_ADDRESS..NEXT_ADDRESS.load(SeqCst)).contains(&address)
    }

    pub fn write(&self, to: usize, data: &[u8]) -> Result<()> {
        let _turn = self.take_turn()?;
        let to = self.place(to, "dst")?;
        to.buffer.write(to.offset, data)
    }

    pub fn read(&self, from: usize, data: &mut [u8]) -> Result<()> {
        let _turn = self.take_turn()?;
        let from = self.place(from, "src")?;
        from.buffer.read(from.offset, data)
    }

    /// The two ranges may overlap.
    pub fn copy(&self, to: usize, from: usize, size: usize) -> Result<()> {
        let _turn = self.take_turn()?;
        let (to, from) = (self.place(to, "dst")?, self.place(from, "src")?);
        if to.is_all(size) && from.is_all(size) {
            self.replace(&to, from.buffer.copy_to(&self.device)?);
            return Ok(());
        }
        to.buffer.write(to.offset, &from.bytes(size)?)
    }

    /// Runs the function in `text`, and stores each result where its argument was.
    pub fn execute(&self, text: &str, pointers: &[usize]) -> Result<()> {
        let mut programs = self.take_turn()?;
        let function = programs.function(text)?;
        if function.parameters.len() != pointers.len() {
            let (wanted, given) = (function.parameters.len(), pointers.len());
            bail!(InvalidArgument, "the program takes {wanted} arguments, and got {given}");
        }
        let (mut places, mut shapes) = (Vec::new(), Vec::new());
        for (index, (&pointer, parameter)) in pointers.iter().zip(&function.parameters).enumerate()
        {
            let place = self.place(pointer, "it");
            let both = place.and_then(|place| Ok((place.shape_as(parameter)?, place)));
            let (shape, place) = both.context(|| format!("argument {index}"))?;
            shapes.push(shape);
            places.push(place);
        }
        let executable = programs.executable(&function, &shapes, &self.device)?;

        let mut uses = HashMap::<usize, usize>::new();
        places.iter().for_each(|place| *uses.entry(place.base).or_default() += 1);
        // An argument that does not have an allocation to itself runs on a copy of its bytes.
        let (mut arguments, mut originals) = (Vec::new(), Vec::new());
        for (place, shape) in places.iter().zip(shapes) {
            let is_sole = place.is_all(shape.bytes()) && uses[&place.base] == 1;
            if is_sole && *place.buffer.shape == shape {
                arguments.push(place.buffer.clone());
                originals.push(None);
            } else {
                let bytes = place.bytes(shape.bytes())?;
                arguments.push(Buffer::from_host(&self.device, shape.into(), &bytes)?);
                originals.push((!is_sole).then_some(bytes));
            }
        }
        let launch = executable.execute(Some(&self.device), &arguments, &vec![1; places.len()])?;
        for ((place, original), result) in places.iter().zip(originals).zip(launch.results) {
            match original {
                None => self.replace(place, result),
                Some(original) => place.store_changes(&original, &result)?,
            }
        }
        launch.futures.iter().try_for_each(|future| future.wait())
    }

    fn take_turn(&self) -> Result<MutexGuard<'_, Programs>> {
        callback::refuse("copy or run")?;
        Ok(host::blocking(|| self.programs.lock()))
    }

    fn place(&self, address: usize, name: &str) -> Result<Place> {
        match self.allocations.lock().range(..=address).next_back() {
            Some((&base, (made_as, buffer))) if address - base <= buffer.shape.bytes() => {
                Ok(Place {
                    base,
                    offset: address - base,
                    made_as: made_as.clone(),
                    buffer: buffer.clone(),
                })
            }
            _ => bail!(
                InvalidArgument,
                "{name} is {address:#x}, which is not in a live allocation of this runtime"
            ),
        }
    }

    fn replace(&self, place: &Place, buffer: Arc<Buffer>) {
        self.allocations.lock().entry(place.base).and_modify(|(_, current)| *current = buffer);
    }
}

impl Programs {
    fn function(&mut self, text: &str) -> Result<Arc<InPlace>> {
        if self.functions.len().max(self.executables.len()) > MAX_PROGRAMS {
            *self = Self::default();
        }
        if !self.functions.contains_key(text) {
            let source = Source::new(text.as_bytes())?;
            let function = InPlace::parse(&String::from_utf8_lossy(source.code()))?;
            self.functions.insert(text.into(), function.into());
        }
        Ok(self.functions[text].clone())
    }

    fn executable(
        &mut self,
        function: &Arc<InPlace>,
        shapes: &[Shape],
        device: &Device,
    ) -> Result<Arc<Executable>> {
        let key = (Arc::as_ptr(function).addr(), shapes.to_vec());
        if let Some(executable) = self.executables.get(&key) {
            return Ok(executable.clone());
        }
        let source = Source::new(function.specialize(shapes.iter().map(Shape::dims))?.as_bytes())?;
        let executable = Executable::compile(&device.client, source, Options::portable())?;
        let signature = executable.signature()?;
        if signature.results != signature.parameters || !signature.dynamic_results.is_empty() {
            bail!(
                InvalidArgument,
                "the program must return the new value of each argument, in order"
            );
        }
        self.executables.insert(key, executable.clone());
        Ok(executable)
    }
}

impl Place {
    fn is_all(&self, size: usize) -> bool {
        self.offset == 0 && size == self.buffer.shape.bytes()
    }

    fn bytes(&self, size: usize) -> Result<Vec<u8>> {
        self.buffer.range(self.offset, size)?;
        let mut bytes = staging(&Shape::new(ElementType::U8, &[size as i64])?)?;
        self.buffer.read(self.offset, &mut bytes).map(|()| bytes)
    }

    /// One open size takes what is left of the allocation. Several take the allocation's own.
    fn shape_as(&self, parameter: &Parameter) -> Result<Shape> {
        let Parameter { dims, element_type, .. } = parameter;
        let with = |open: &dyn Fn(usize) -> i64| {
            let sizes =
                dims.iter().enumerate().map(|(axis, size)| size.unwrap_or_else(|| open(axis)));
            Shape::new(*element_type, &Vec::from_iter(sizes))
        };
        let (own, left) = (&self.made_as, self.made_as.bytes() - self.offset);
        let shape = if dims.iter().filter(|size| size.is_none()).count() <= 1 {
            let count = left.checked_div(with(&|_| 1)?.bytes()).unwrap_or(0);
            with(&|_| count as i64)?
        } else if self.offset == 0 && own.dims().len() == dims.len() {
            with(&|axis| own.dims()[axis])?
        } else {
            bail!(
                InvalidArgument,
                "its type leaves several sizes open, so it must be the start of an allocation of {} \
                 dimensions",
                dims.len()
            );
        };
        if shape.bytes() > left {
            bail!(
                OutOfRange,
                "it should be {shape}, and only {left} bytes of its allocation are left"
            );
        }
        Ok(shape)
    }

    /// Arguments may overlap, so an element that comes back as it went must not undo another's
    /// result. One that has changed is stored whole.
    fn store_changes(&self, before: &[u8], result: &Buffer) -> Result<()> {
        let (after, size) = (result.to_vec()?, result.shape.element_type().bytes());
        if before == after {
            return Ok(());
        }
        let mut bytes = self.bytes(before.len())?;
        let changes = before.chunks(size).zip(after.chunks(size));
        for (element, (before, after)) in bytes.chunks_mut(size).zip(changes) {
            if before != after {
                element.copy_from_slice(after);
            }
        }
        self.buffer.write(self.offset, &bytes)
    }
}
