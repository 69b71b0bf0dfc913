//! Clients, devices and buffers.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use proptest::prelude::*;

use super::*;

#[test]
fn a_client_describes_itself() {
    let client = client();
    let name = call!(PJRT_Client_PlatformName { client }).unwrap();
    assert_eq!(text(name.platform_name, name.platform_name_size), "cpu");
    let version = call!(PJRT_Client_PlatformVersion { client }).unwrap();
    assert_eq!(text(version.platform_version, version.platform_version_size), "cpu");
    assert_eq!(call!(PJRT_Client_ProcessIndex { client }).unwrap().process_index, 0);
    let [_, device] = devices(client)[..] else { panic!("it should have two devices") };
    let device_description =
        call!(PJRT_Device_GetDescription { device }).unwrap().device_description;
    assert_eq!(call!(PJRT_DeviceDescription_Id { device_description }).unwrap().id, 1);
    let kind = call!(PJRT_DeviceDescription_Kind { device_description }).unwrap();
    assert_eq!(text(kind.device_kind, kind.device_kind_size), "cpu");
    assert_eq!(call!(PJRT_Device_LocalHardwareId { device }).unwrap().local_hardware_id, 1);
    assert!(call!(PJRT_Device_IsAddressable { device }).unwrap().is_addressable);
    assert_fails(call!(PJRT_Device_MemoryStats { device }), 12, "no statistics");

    let found = call!(PJRT_Plugin_Attributes {}).unwrap();
    let current = list(found.attributes, found.num_attributes)[1];
    assert_eq!(text(current.name, current.name_size), "stablehlo_current_version");
    assert_eq!(list(current.int64_value as *const i64, current.value_size)[..2], [1, 27]);
}

#[test]
fn a_buffer_moves_between_memories_and_devices() {
    let (array, device) = (Array::floats(&[1.0, 2.0]), devices(client())[1]);
    let found = call!(PJRT_Device_AddressableMemories { device }).unwrap();
    let mut kinds = Vec::new();
    for memory in list(found.memories, found.num_memories) {
        let kind = call!(PJRT_Memory_Kind { memory }).unwrap();
        kinds.push(text(kind.kind, kind.kind_size));
        let copy = Array(
            call!(PJRT_Buffer_CopyToMemory { buffer: array.0, dst_memory: memory })
                .unwrap()
                .dst_buffer,
        );
        assert_eq!(call!(PJRT_Buffer_Memory { buffer: copy.0 }).unwrap().memory, memory);
        assert_eq!(copy.read::<f32>().unwrap(), [1.0, 2.0]);
    }
    assert_eq!(kinds[..3], ["device", "pinned_host", "unpinned_host"]);

    let copy = Array(
        call!(PJRT_Buffer_CopyToDevice { buffer: array.0, dst_device: device }).unwrap().dst_buffer,
    );
    let memory = call!(PJRT_Buffer_Memory { buffer: copy.0 }).unwrap().memory;
    assert_eq!(memory, call!(PJRT_Device_DefaultMemory { device }).unwrap().memory);
    let name = call!(PJRT_Memory_ToString { memory }).unwrap();
    assert!(text(name.to_string, name.to_string_size).starts_with("CPU_DEVICE_"));
}

#[test]
fn a_client_has_the_threads_that_it_is_given() {
    LazyLock::force(&SETUP);
    let client = new_client(&[("num_threads", 70)]).unwrap();
    assert!(std::fs::read_dir("/proc/self/task").unwrap().count() > 140);
    assert_eq!(devices(client).len(), 4);
    call!(PJRT_Client_Destroy { client }).unwrap();
    assert_fails(new_client(&[("num_threads", 0)]), 3, "num_threads");
    assert_fails(new_client(&[("cpu_device_count", -1)]), 3, "cpu_device_count");
}

#[test]
fn bad_arrays_are_errors() {
    let upload = |r#type, dims: &[i64], strides: &[i64]| {
        Array::on(client(), 0, r#type, dims, strides, &[0.0f32])
    };
    assert_fails(upload(99, &[1], &[]), 3, "99 is not");
    assert_fails(upload(F32, &[-1], &[]), 3, "[-1]");
    assert_fails(upload(F32, &[1 << 40, 1 << 40], &[]), 3, "no array");
    assert_fails(upload(F32, &[1], &[4, 4]), 3, "2 strides");
    let (array, mut byte) = (Array::floats(&[1.0]), 0);
    let short = call!(PJRT_Buffer_ToHostBuffer { src: array.0, dst: &mut byte, dst_size: 1 });
    assert_fails(short, 3, "room for 1");
    let past = call!(PJRT_Buffer_CopyRawToHost {
        buffer: array.0,
        dst: &mut byte,
        offset: 4,
        transfer_size: 1
    });
    assert_fails(past.and_then(|past| finish(past.event)), 3, "offset");
}

#[test]
fn a_part_is_copied_raw() {
    let (array, mut part) = (Array::floats(&[1.0, 2.0, 3.0]), 0.0f32);
    let dst = (&raw mut part).cast();
    let copy =
        call!(PJRT_Buffer_CopyRawToHost { buffer: array.0, dst, offset: 4, transfer_size: 4 });
    finish(copy.unwrap().event).unwrap();
    assert_eq!(part, 2.0);
}

#[test]
fn small_elements_are_packed_on_the_device_alone() {
    let widen = Program::new(
        "func.func @main(%x: tensor<4xi4>) -> tensor<4xi8> {
          %y = stablehlo.convert %x : (tensor<4xi4>) -> tensor<4xi8>
          return %y : tensor<4xi8>
        }",
    );
    let array = Array::on(client(), 0, S4, &[4], &[], &[1u8, 2, 3, 7]).unwrap();
    assert_eq!(array.read::<u8>().unwrap(), [1, 2, 3, 7]);
    assert_eq!(list(array.address() as *const u8, 2), [0x21, 0x73]);
    let wide = widen.run(&[&array]).unwrap().remove(0);
    assert_eq!(call!(PJRT_Buffer_ElementType { buffer: wide.0 }).unwrap().r#type, S8);
    assert_eq!(wide.read::<u8>().unwrap(), [1, 2, 3, 7]);

    let blank = call!(PJRT_Client_CreateUninitializedBuffer {
        client: client(),
        shape_dims: &4,
        shape_num_dims: 1,
        shape_element_type: S4,
        device: devices(client())[0],
    });
    let blank = Array(blank.unwrap().buffer);
    unsafe { (blank.address() as *mut [u8; 2]).write([0x45, 0x06]) };
    assert_eq!(widen.run(&[&blank]).unwrap()[0].read::<u8>().unwrap(), [5, 4, 6, 0]);
}

#[test]
fn a_view_is_never_written_and_is_given_back_once() {
    #[repr(align(64))]
    struct Memory([f32; 2]);
    static GIVEN_BACK: AtomicUsize = AtomicUsize::new(0);
    unsafe extern "C" fn give_back(data: *mut u8, argument: Raw) {
        GIVEN_BACK.fetch_add(data.addr() + argument.addr(), SeqCst);
    }
    let mut memory = Memory([1.0, 2.0]);
    let start = memory.0.as_mut_ptr().cast::<u8>();
    let view = call!(PJRT_Client_CreateViewOfDeviceBuffer {
        client: client(),
        device_buffer_ptr: start,
        dims: &2,
        num_dims: 1,
        element_type: F32,
        device: devices(client())[0],
        on_delete_callback: Some(give_back),
        on_delete_callback_arg: 7 as Raw,
    });
    let view = Array(view.unwrap().buffer);
    assert_eq!((view.address(), GIVEN_BACK.load(SeqCst)), (start.addr(), 0));
    let options =
        PJRT_ExecuteOptions { extension_start: crate::on_calling_thread(), ..Default::default() };
    let sum =
        Program::new(ADD).run_with(&[&[&view, &Array::floats(&[5.0, 5.0])]], options, null_mut());
    assert_eq!(sum.unwrap()[0].read::<f32>().unwrap(), [6.0, 7.0]);
    drop(view);
    soon(|| GIVEN_BACK.load(SeqCst) == start.addr() + 7);
    assert_eq!(memory.0, [1.0, 2.0]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn strides_and_host_layouts_undo_each_other(rows in 0..40i64, columns in 1..40i64) {
        let by_column: Vec<i32> = (0..(rows * columns) as i32).collect();
        let array = Array::on(client(), 0, S32, &[rows, columns], &[4, 4 * rows], &by_column).unwrap();
        let by_row = (0..rows).flat_map(|row| (0..columns).map(move |column| (column * rows + row) as i32));
        prop_assert_eq!(array.read::<i32>().unwrap(), by_row.collect::<Vec<_>>());
        let order = [0, 1];
        let tiled = PJRT_Buffer_MemoryLayout_Tiled { minor_to_major: order.as_ptr(), minor_to_major_size: 2, ..Default::default() };
        let layout = PJRT_Buffer_MemoryLayout { tiled, ..Default::default() };
        prop_assert_eq!(array.read_in::<i32>(&layout).unwrap(), by_column);
    }
}
