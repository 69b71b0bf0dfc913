//! Compiling, describing, saving and running.

use prost::Message;

use super::*;

fn keeping(parameters: &[i64]) -> PJRT_ExecuteOptions {
    PJRT_ExecuteOptions {
        non_donatable_input_indices: parameters.as_ptr(),
        num_non_donatable_input_indices: parameters.len(),
        ..Default::default()
    }
}

fn assert_adds(program: &Program) {
    let sum = program.run(&[&Array::floats(&[1.0, 2.0]), &Array::floats(&[3.0, 4.0])]).unwrap();
    assert_eq!(sum[0].read::<f32>().unwrap(), [4.0, 6.0]);
}

fn device_list(program: &Program) -> Vec<Raw> {
    let found = call!(PJRT_LoadedExecutable_AddressableDevices { executable: program.0 }).unwrap();
    list(found.addressable_devices, found.num_addressable_devices)
}

/// It needs scratch memory for one matrix.
const PRODUCT: &str =
    "module @product { func.func @main(%x: tensor<101x101xf32>) -> tensor<101x101xf32> {
  %y = stablehlo.sine %x : tensor<101x101xf32>
  %z = stablehlo.dot %y, %x : (tensor<101x101xf32>, tensor<101x101xf32>) -> tensor<101x101xf32>
  return %z : tensor<101x101xf32>
} }";
const MATRIX: usize = 101 * 101 * 4;

#[test]
fn an_argument_is_donated_unless_it_is_kept() {
    let (program, x, y) =
        (Program::new(ADD), Array::floats(&[1.0, 2.0]), Array::floats(&[3.0, 4.0]));
    let address = x.address();
    // A set of one is stored in place, and a larger one in a block.
    for kept in [&[0][..], &[5, 4, 3, 2, 1, 0]] {
        let sum = program.run_with(&[&[&x, &y]], keeping(kept), null_mut()).unwrap().remove(0);
        assert!(!x.is_deleted() && sum.address() != address);
    }
    let sum = program.run_with(&[&[&x, &y]], keeping(&[1, 2]), null_mut()).unwrap().remove(0);
    assert!(x.is_deleted() && !y.is_deleted() && sum.address() == address);
    assert_eq!(sum.read::<f32>().unwrap(), [4.0, 6.0]);
    assert_fails(program.run(&[&x, &y]), 3, "deleted or donated");
    assert_fails(program.run(&[&y]), 3, "expected 2");
}

#[test]
fn devices_run_together() {
    let code = "func.func @main(%x: tensor<1xf32>) -> (tensor<2xf32>, tensor<1xf32>) {
      %all = \"stablehlo.all_gather\"(%x) {all_gather_dim = 0 : i64,
        replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<1xf32>) -> tensor<2xf32>
      return %all, %x : tensor<2xf32>, tensor<1xf32>
    }";
    let program = Program::compile(client(), "mlir", code.as_bytes(), &replicas(2)).unwrap();
    assert_eq!(device_list(&program), devices(client()));
    assert_eq!(
        call!(PJRT_Executable_NumReplicas { executable: program.0 }).unwrap().num_replicas,
        2
    );
    assert_eq!(
        call!(PJRT_Executable_NumPartitions { executable: program.0 }).unwrap().num_partitions,
        1
    );
    let [x, y] =
        [0, 1].map(|device| Array::on(client(), device, F32, &[1], &[], &[device as f32]).unwrap());
    let results = program.run_with(&[&[&x], &[&y]], keeping(&[]), null_mut()).unwrap();
    let results: Vec<_> = results.iter().map(|result| result.read::<f32>().unwrap()).collect();
    assert_eq!(results, [&[0.0, 1.0][..], &[0.0], &[0.0, 1.0], &[1.0]]);
    assert_fails(program.run(&[&x]), 3, "runs on 2 devices");
}

#[test]
fn a_portable_program_runs_where_it_is_told() {
    let portable = [replicas(1), vec![4 << 3, 1]].concat();
    let program = Program::compile(client(), "mlir", ADD.as_bytes(), &portable).unwrap();
    assert_eq!(device_list(&program), []);
    let [x, y] = [(); 2].map(|()| Array::on(client(), 1, F32, &[2], &[], &[1.0f32, 2.0]).unwrap());
    assert_fails(program.run(&[&x, &y]), 3, "runs on 0 devices");
    let sum = program.run_with(&[&[&x, &y]], keeping(&[]), devices(client())[1]).unwrap();
    assert_eq!(sum[0].read::<f32>().unwrap(), [2.0, 4.0]);
}

#[test]
fn a_saved_program_loads_with_its_own_options_or_with_others() {
    let program = Program::new(ADD);
    let saved = call!(PJRT_Executable_Serialize { executable: program.0 }).unwrap();
    let bytes = list(saved.serialized_bytes, saved.serialized_bytes_size);
    unsafe { saved.serialized_executable_deleter.unwrap()(saved.serialized_executable) };
    let load = |bytes: &[u8], options: &[u8]| {
        let loaded = call!(PJRT_Executable_DeserializeAndLoad {
            client: client(),
            serialized_executable: bytes.as_ptr(),
            serialized_executable_size: bytes.len(),
            overridden_serialized_compile_options: options.as_ptr(),
            overridden_serialized_compile_options_size: options.len(),
        });
        loaded.map(|loaded| Program(loaded.loaded_executable))
    };
    assert_adds(&load(&bytes, &[]).unwrap());
    // The build options' device assignment: one replica of one computation, on device 1.
    let assignment = [9 << 3 | 2, 9, 1 << 3, 1, 2 << 3, 1, 3 << 3 | 2, 3, 1 << 3 | 2, 1, 1];
    let on_second = [&replicas(1)[..], &[3 << 3 | 2, assignment.len() as u8], &assignment].concat();
    assert_eq!(device_list(&load(&bytes, &on_second).unwrap()), devices(client())[1..]);
    assert!(load(&bytes[..bytes.len() / 2], &[]).is_err());
}

#[test]
fn each_format_compiles() {
    #[derive(Message)]
    struct WithConfig {
        #[prost(message, required, tag = 1)]
        module: Module,
        #[prost(bytes, tag = 2)]
        config: Vec<u8>,
    }
    /// It leaves out the schedule, which XLA would trust after changing the program.
    #[derive(Message)]
    struct Module {
        #[prost(string, tag = 1)]
        name: String,
        #[prost(bytes, repeated, tag = 3)]
        computations: Vec<Vec<u8>>,
        #[prost(bytes, tag = 4)]
        signature: Vec<u8>,
        #[prost(int64, tag = 6)]
        entry: i64,
    }
    let optimized = WithConfig::decode(&*Program::new(ADD).optimized()).unwrap();
    assert!(has(&optimized.config, "from_our_flags"));
    assert_fails(SETUP.jaxlib.set_flags(c""), 9, "other flags");
    assert_adds(
        &Program::compile(client(), "hlo", &optimized.module.encode_to_vec(), &replicas(1))
            .unwrap(),
    );

    extern "C" fn append(part: Span<u8>, to: &mut Vec<u8>) {
        to.extend(unsafe { part.get() });
    }
    type Append = extern "C" fn(Span<u8>, &mut Vec<u8>);
    type Serialize = extern "C" fn(Span<u8>, Span<u8>, Append, &mut Vec<u8>) -> i8;
    let serialize =
        SETUP.jaxlib.mlir_function("stablehloSerializePortableArtifactFromStringRef").unwrap();
    let serialize: Serialize = unsafe { std::mem::transmute(serialize) };
    let mut artifact = Vec::new();
    assert_eq!(serialize(Span::of(ADD.as_bytes()), Span::of(b"1.5.0"), append, &mut artifact), 1);
    assert!(artifact.starts_with(b"ML\xefR"));
    assert_adds(&Program::compile(client(), "mlir", &artifact, &replicas(1)).unwrap());

    let compile = |format, code: &str, options: &[u8]| {
        Program::compile(client(), format, code.as_bytes(), options)
    };
    assert_fails(compile("onnx", ADD, &replicas(1)), 3, "\"onnx\"");
    assert_fails(compile("mlir", ADD, b"\xff"), 3, "CompileOptionsProto");
    assert_fails(compile("hlo", ADD, &replicas(1)), 3, "HloModuleProto");
    assert_fails(compile("mlir", &ADD.replace(".add", ".sum"), &replicas(1)), 2, "stablehlo.sum");
}

#[test]
fn a_program_describes_itself() {
    let program = Program::new(PRODUCT);
    let executable = call!(PJRT_LoadedExecutable_GetExecutable { loaded_executable: program.0 })
        .unwrap()
        .executable;
    drop(program);
    let name = call!(PJRT_Executable_Name { executable }).unwrap();
    assert_eq!(text(name.executable_name, name.executable_name_size), "product");
    let kinds = call!(PJRT_Executable_OutputMemoryKinds { executable }).unwrap();
    assert_eq!(
        (kinds.num_outputs, &*unsafe { text(*kinds.memory_kinds, *kinds.memory_kind_sizes) }),
        (1, "device")
    );
    let costs = call!(PJRT_Executable_GetCostAnalysis { executable }).unwrap();
    let costs = list(costs.properties, costs.num_properties);
    let sines =
        costs.iter().find(|cost| text(cost.name, cost.name_size) == "transcendentals").unwrap();
    assert_eq!(f32::from_bits(sines.int64_value as u32), 101.0 * 101.0);
    let sizes = |executable| {
        let stats = call!(PJRT_Executable_GetCompiledMemoryStats { executable }).unwrap();
        [
            stats.argument_size_in_bytes,
            stats.output_size_in_bytes,
            stats.alias_size_in_bytes,
            stats.temp_size_in_bytes,
        ]
        .map(|size| size as usize)
    };
    assert_eq!(sizes(executable), [MATRIX, MATRIX, 0, MATRIX]);
    assert_eq!(sizes(Program::new(ADD).0), [16, 8, 8, 0]);
    call!(PJRT_Executable_Destroy { executable }).unwrap();
}

#[test]
fn the_allocator_gives_arguments_results_and_scratch_memory() {
    let blocks = || -> Vec<_> {
        RECORDER
            .0
            .lock()
            .unwrap()
            .iter()
            .filter(|block| block.0 == MATRIX)
            .map(|block| block.1)
            .collect()
    };
    LazyLock::force(&SETUP);
    let client = new_client(&[("cpu_device_count", 1)]).unwrap();
    let program = Program::compile(client, "mlir", PRODUCT.as_bytes(), &replicas(1)).unwrap();
    let zeros = Array::on(client, 0, F32, &[101, 101], &[], &[0u8; MATRIX]).unwrap();
    assert_eq!(program.run(&[&zeros]).unwrap()[0].read::<u8>().unwrap(), [0; MATRIX]);
    drop((zeros, program));
    soon(|| blocks() == [false; 3]);

    let huge = call!(PJRT_Client_CreateUninitializedBuffer {
        client,
        shape_dims: &(1 << 30),
        shape_num_dims: 1,
        shape_element_type: S8,
        device: devices(client)[0],
    });
    assert_fails(huge, 8, "Out of memory allocating 1073741824 bytes");
    call!(PJRT_Client_Destroy { client }).unwrap();
}

#[test]
fn a_result_of_dynamic_size_is_read() {
    let program = Program::new(
        "func.func @main(%x: tensor<2x3xi32>, %n: tensor<i32>)
            -> tensor<2x?xi32, #stablehlo.bounds<?, 3>> {
          %y = stablehlo.set_dimension_size %x, %n, dim = 1
            : (tensor<2x3xi32>, tensor<i32>) -> tensor<2x?xi32, #stablehlo.bounds<?, 3>>
          return %y : tensor<2x?xi32, #stablehlo.bounds<?, 3>>
        }",
    );
    let x = Array::on(client(), 0, S32, &[2, 3], &[], &[1, 2, 3, 4, 5, 6]).unwrap();
    for (size, expected) in [(0, &[][..]), (2, &[1, 2, 4, 5]), (3, &[1, 2, 3, 4, 5, 6])] {
        let size_array = Array::on(client(), 0, S32, &[], &[], &[size as i32]).unwrap();
        let result = program.run(&[&x, &size_array]).unwrap().remove(0);
        let buffer = result.0;
        let bounds = call!(PJRT_Buffer_Dimensions { buffer }).unwrap();
        assert_eq!(list(bounds.dims, bounds.num_dims), [2, 3]);
        let dynamic = call!(PJRT_Buffer_DynamicDimensionIndices { buffer }).unwrap();
        assert_eq!(list(dynamic.dynamic_dim_indices, dynamic.num_dynamic_dims), [1]);
        let sizes = call!(PJRT_Buffer_UnpaddedDimensions { buffer }).unwrap();
        assert_eq!(list(sizes.unpadded_dims, sizes.num_dims), [2, size]);
        assert_eq!(result.read::<i32>().unwrap(), expected);
    }
}
