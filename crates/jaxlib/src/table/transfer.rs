//! Making buffers, and copying them to and from the host.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use prost::Message as _;

use super::buffer::Buffer;
use super::client::Client;
use super::device::destination;
use super::serve;
use crate::binary::absl::EmptyInvocable;
use crate::binary::cpp::{Closure, Function, Methods, Span};
use crate::binary::future::Event;
use crate::binary::symbols;
use crate::binary::xla::{self, Literal, Message, Shape};
use crate::error::Result;
use reactant_pjrt::sys::*;

serve! {
    // Whatever the caller allows, the data is copied before this returns.
    fn PJRT_Client_BufferFromHostBuffer(args) {
        refuse_layout(args.device_layout)?;
        let dims = Span::new(args.dims, args.num_dims);
        let strides = Span::new(args.byte_strides, args.num_byte_strides);
        if strides.size != 0 && strides.size != dims.size {
            bail!(InvalidArgument, "{} strides do not fit {} dimensions", strides.size, dims.size);
        }
        check_dims(dims.get())?;
        let buffer = symbols::client_upload(
            Client::raw(args.client),
            args.data,
            element_type(args.r#type)?,
            dims,
            (strides.size != 0).then_some(strides).into(),
            IMMUTABLE_ONLY_DURING_CALL,
            &mut EmptyInvocable::default(),
            destination(args.memory, args.device)?,
            null_mut(),
        );
        args.buffer = Buffer::handle(buffer?.take()?);
        args.done_with_host_buffer = Event::done().into_raw();
    }

    fn PJRT_Client_CreateUninitializedBuffer(args) {
        refuse_layout(args.shape_layout)?;
        let dims = Span::new(args.shape_dims, args.shape_num_dims).get();
        let shape = shape(element_type(args.shape_element_type)?, dims, None)?;
        let memory = destination(args.memory, args.device)?;
        let buffer = symbols::client_allocate(Client::raw(args.client), &shape, memory);
        args.buffer = Buffer::handle(buffer?.take()?);
    }

    fn PJRT_Client_CreateViewOfDeviceBuffer(args) {
        refuse_layout(args.layout)?;
        if args.stream != 0 {
            bail!(Unimplemented, "the CPU has no streams");
        }
        let dims = Span::new(args.dims, args.num_dims).get();
        let shape = shape(element_type(args.element_type)?, dims, None)?;
        let memory = destination(args.memory, args.device)?;
        let data = args.device_buffer_ptr;
        let loan = (args.on_delete_callback, data, args.on_delete_callback_arg);
        let mut on_delete = Function::new(&GIVE_BACK, loan);
        let (client, no_stream, is_mutable) = (Client::raw(args.client), None.into(), false);
        let buffer =
            symbols::client_view(client, data, &shape, memory, &mut on_delete, no_stream, is_mutable);
        args.buffer = Buffer::handle(buffer?.take()?);
    }

    fn PJRT_Buffer_CopyToDevice(args) {
        args.dst_buffer = copy(args.buffer, destination(null_mut(), args.dst_device)?)?;
    }

    fn PJRT_Buffer_CopyToMemory(args) {
        args.dst_buffer = copy(args.buffer, destination(args.dst_memory, null_mut())?)?;
    }

    fn PJRT_Buffer_ToHostBuffer(args) {
        let (buffer, dims) = (Buffer::raw(args.src), Buffer::unpadded_dims(args.src)?);
        let order = host_order(args.host_layout.as_ref(), dims.len())?;
        let shape = shape(symbols::buffer_type(buffer), dims, Some(order))?;
        let size = symbols::shape_bytes(&shape, size_of::<Raw>() as i64) as usize;
        if args.dst.is_null() {
            (args.dst_size, args.event) = (size, null_mut());
            return Ok(());
        }
        if args.dst_size < size {
            bail!(InvalidArgument, "the buffer has {size} bytes, and there is room for {}", args.dst_size);
        }
        let mut literal = Box::<Literal>::new_uninit();
        symbols::new_literal(literal.as_mut_ptr(), args.dst, &shape)?;
        let mut literal = literal.assume_init();
        let event = symbols::buffer_to_literal(buffer, &mut *literal)?.into_event();
        event.on_ready(move |_| drop(literal));
        args.event = event.into_raw();
    }

    fn PJRT_Buffer_CopyRawToHost(args) {
        let (offset, size) = (args.offset, args.transfer_size);
        if offset < 0 || size < 0 {
            bail!(InvalidArgument, "cannot copy {size} bytes from offset {offset}");
        }
        let done = symbols::buffer_copy_raw(Buffer::raw(args.buffer), args.dst, offset, size)?;
        args.event = done.into_event().into_raw();
    }
}

/// A view's callback, and its two arguments.
type Loan = (Option<unsafe extern "C" fn(*mut u8, Raw)>, *mut u8, Raw);

static GIVE_BACK: Methods<Loan> = {
    unsafe extern "C" fn give_back(closure: &Closure<Loan>) {
        if let (Some(callback), data, argument) = closure.state {
            // SAFETY: the lender asked for this call, and XLA is done with the memory.
            unsafe { callback(data, argument) }
        }
    }
    Methods::new(give_back as *const c_void)
};

/// `buffer` and `memory` are live.
unsafe fn copy(buffer: Raw, memory: Raw) -> Result<Raw> {
    // SAFETY: passed on to the caller.
    unsafe { symbols::buffer_copy(Buffer::raw(buffer), memory) }?.take().map(Buffer::handle)
}

#[inline]
fn refuse_layout(layout: Raw) -> Result<()> {
    if !layout.is_null() {
        bail!(Unimplemented, "a buffer on the CPU cannot be given a layout");
    }
    Ok(())
}

/// XLA's code for a `PJRT_Buffer_Type`.
#[inline]
fn element_type(code: c_int) -> Result<c_int> {
    if !xla::PJRT_TYPES.contains(&code) {
        bail!(InvalidArgument, "{code} is not a PJRT element type");
    }
    // SAFETY: XLA knows this one.
    Ok(unsafe { symbols::type_from_pjrt(code) })
}

/// XLA aborts on some shapes that cannot be.
#[inline]
fn check_dims(dims: &[i64]) -> Result<()> {
    const WIDEST_ELEMENT: i64 = 16;
    let bytes = dims.iter().try_fold(WIDEST_ELEMENT, |bytes, &dim| bytes.checked_mul(dim));
    if dims.iter().any(|&dim| dim < 0) || bytes.is_none() && !dims.contains(&0) {
        bail!(InvalidArgument, "no array can have the dimensions {dims:?}");
    }
    Ok(())
}

/// The dimensions from minor to major. With no layout that is row-major. `layout`'s lists are valid.
unsafe fn host_order(layout: Option<&PJRT_Buffer_MemoryLayout>, rank: usize) -> Result<Vec<i64>> {
    let row_major = (0..rank as i64).rev();
    let Some(layout) = layout else { return Ok(row_major.collect()) };
    if layout.r#type != LAYOUT_TILED || layout.tiled.num_tiles != 0 {
        bail!(
            Unimplemented,
            "a host layout must be an order of dimensions, with no strides or tiles"
        );
    }
    // SAFETY: passed on to the caller.
    let order =
        unsafe { Span::new(layout.tiled.minor_to_major, layout.tiled.minor_to_major_size).get() };
    if order.len() != rank || !row_major.into_iter().all(|dim| order.contains(&dim)) {
        bail!(InvalidArgument, "{order:?} is not an order of {rank} dimensions");
    }
    Ok(order.into())
}

#[derive(prost::Message)]
struct ShapeProto {
    #[prost(int32, tag = 2)]
    element_type: i32,
    #[prost(int64, repeated, tag = 3)]
    dimensions: Vec<i64>,
    #[prost(message, tag = 5)]
    layout: Option<LayoutProto>,
    #[prost(bool, repeated, tag = 6)]
    is_dynamic_dimension: Vec<bool>,
}

#[derive(prost::Message)]
struct LayoutProto {
    #[prost(int64, repeated, tag = 1)]
    minor_to_major: Vec<i64>,
}

/// With no `order`, the client chooses the layout, and so packs elements of under a byte.
fn shape(element_type: c_int, dims: &[i64], order: Option<Vec<i64>>) -> Result<Shape> {
    check_dims(dims)?;
    let order = order.filter(|_| element_type != xla::TOKEN);
    let proto = ShapeProto {
        element_type,
        dimensions: dims.into(),
        layout: order.map(|minor_to_major| LayoutProto { minor_to_major }),
        is_dynamic_dimension: vec![false; dims.len()],
    };
    let proto = Message::parse(symbols::new_shape_proto, "a shape", &proto.encode_to_vec())?;
    // SAFETY: it is a `ShapeProto`.
    unsafe { symbols::shape_from_proto(&proto) }?.take()
}
