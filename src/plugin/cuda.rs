//! XLA's CUDA plugin, and the NVIDIA libraries that it loads.
//!
//! The plugin finds them, and `ptxas` and libdevice, by their places in a Python environment. So all
//! wheels are unpacked into one folder, as pip would.

use std::path::PathBuf;

use super::{Component, KnownPlugin, Wheel};

/// NVIDIA's assembler, if it came with the plugin that is found.
pub fn ptxas() -> Option<PathBuf> {
    let plugin = CUDA_PLUGIN.find().ok()?;
    Some(plugin.ancestors().nth(3)?.join("nvidia/cu13/bin/ptxas")).filter(|ptxas| ptxas.exists())
}

pub static CUDA_PLUGIN: KnownPlugin = KnownPlugin {
    name: "cuda",
    setting: crate::host::settings::CUDA_PLUGIN,
    component: &CUDA,
    library: "jax_plugins/xla_cuda13/xla_cuda_plugin.so",
    beside: &["xla_cuda_plugin.so"],
};

/// NVIDIA's versions are those of the CUDA toolkit 13.2.2. An older cuBLAS can give wrong results on
/// Blackwell GPUs.
static CUDA: Component = Component {
    folder: "jax-cuda13-pjrt-0.10.2-cuda-13.2.2",
    wheels: &[
        Wheel {
            package: "jax-cuda13-pjrt",
            version: "0.10.2",
            platform: "manylinux_2_27",
            sha256_x86_64: "a97e9cabe0e21d8dbcc70bd909ca1c34cd546d3ce2d94b4cd907a8d4f6179f6a",
            sha256_aarch64: "b28f4940d09405ece084e50c91634f4bb1d43a8497b9d734f40007ee07281aec",
            keep: "",
        },
        Wheel {
            package: "nvidia-cublas",
            version: "13.4.1.3",
            platform: "manylinux_2_27",
            sha256_x86_64: "a5917cb642cfb07f4a0231ee16aec7e2e0357d8cb8b1b78a0c9c68dba3e6afc7",
            sha256_aarch64: "4eb1472bf92b741e7cf24da7978dde251b58ddec2092d9f6a04f3623eb4e9a15",
            keep: "",
        },
        Wheel {
            package: "nvidia-cuda-cupti",
            version: "13.2.86",
            platform: "manylinux_2_25",
            sha256_x86_64: "8fa29f15dd8336181f961764d9d95236fc6b931dd0c8fcf8cd70aab0c310b586",
            sha256_aarch64: "d9a5c133f73fcb9013f3ada0da6fb54d4117618d81f3f5a0419417ea6ee829d4",
            keep: "",
        },
        Wheel {
            package: "nvidia-cuda-nvcc",
            version: "13.2.86",
            platform: "manylinux2014",
            sha256_x86_64: "7d3f56c8d705bad35bbba69eb0470d90856fd5d4dc48c6a6173aaf1e9f887cf5",
            sha256_aarch64: "909140a1f942b943982b2eff120e618c94e29d75d9e33f5cd074f0e64eb411e8",
            keep: "",
        },
        Wheel {
            package: "nvidia-cuda-nvrtc",
            version: "13.2.86",
            platform: "manylinux2014",
            sha256_x86_64: "8111c5130e967b78222ea2124145f8efe9ce201b752b2579a2513100a53be1c5",
            sha256_aarch64: "1e5d7b411a2eb83f5c71c98d58133a763fc9fa86a4241ee320c5c4782d9ad1fd",
            keep: "",
        },
        Wheel {
            package: "nvidia-cuda-runtime",
            version: "13.2.86",
            platform: "manylinux2014",
            sha256_x86_64: "3498247680dfddce31bad102af7e3e26fc795342a3cac64722bb0fa95e7f60f0",
            sha256_aarch64: "37844957894bfdecf90243568d21a2cb251b66106915b71459a23c8e6ef2da69",
            keep: "",
        },
        Wheel {
            package: "nvidia-cudnn-cu13",
            version: "9.23.2.1",
            platform: "manylinux_2_27",
            sha256_x86_64: "0c38408c043d67ea8a3cbe61fe272c3cf5c7f5ec466adfe8ac63e91d4f11cdc7",
            sha256_aarch64: "d826a14b848a719ff744c19891b6bcbe0a62cc01cd1d426d7cfd759c67d8d7b8",
            keep: "",
        },
        Wheel {
            package: "nvidia-cufft",
            version: "12.2.0.57",
            platform: "manylinux2014",
            sha256_x86_64: "34da27fadf3979b0b042c43823f0530be8408b86df31ee0108e1ca0b621d4ef6",
            sha256_aarch64: "1ed438568ae1088ba2c25789d10205d4104b8b140b7bd942e39a787947a0fb74",
            keep: "",
        },
        Wheel {
            package: "nvidia-nccl-cu13",
            version: "2.30.7",
            platform: "manylinux_2_18",
            sha256_x86_64: "cefa7fdb9710efd0f39c5f1be1d61ff6fc9a996c451265bd7fbdcf9455ed4b50",
            sha256_aarch64: "ca786ffa5a647c75d4d1f5cc72a6c4f537947e2ba8823d7c8aaf768e7a7b9f77",
            keep: "",
        },
        Wheel {
            package: "nvidia-nvjitlink",
            version: "13.2.86",
            platform: "manylinux2014",
            sha256_x86_64: "285a9cead9924391588d794400bdd7e8f9d1a277a7d78ed79acfa0ea702a14dd",
            sha256_aarch64: "4c90580631da1670c2cecfbdf8365247c4bfd9eabb4de63f2e3004223d1b7f5f",
            keep: "",
        },
        Wheel {
            package: "nvidia-nvshmem-cu13",
            version: "3.6.5",
            platform: "manylinux2014",
            sha256_x86_64: "4001aabc72ead32ecc3c9add3c6781befcb71adcbe286d7f5956042e68668c70",
            sha256_aarch64: "94aa0149490be658cf95945ce9f16ba90a90edbd6a564366f996ead7496f2f22",
            keep: "",
        },
        Wheel {
            package: "nvidia-nvvm",
            version: "13.2.86",
            platform: "manylinux2014",
            sha256_x86_64: "a9244f3209922d655612c11ebb4117ea1f80983cb2b215c9cccded127282cebc",
            sha256_aarch64: "a502dcc2859f17a925adba495c222d44a221b9eb10e7d111a7046dc2cc883b69",
            keep: "",
        },
    ],
    ..Component::PLAIN
};
