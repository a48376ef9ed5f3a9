//! The plugin providers that `accelrig setup` installs, and what each needs to be told.

use serde_json::{Value, json};

use crate::onnxruntime::api::{EpDevice, Kind};
use crate::onnxruntime::{ProviderSpec, session};
use crate::{LoadOptions, Precision, ProviderOptions, Runtime, openvino};

pub struct KnownPlugin {
    /// After `ort:`.
    pub name: &'static str,
    /// What its own package registers it as, so that compiled models serve both.
    pub full_name: &'static str,
    pub vendor: &'static str,
    pub runtime: Runtime,
    /// It makes one program of the nodes that it takes. Otherwise it runs each in the model's own types.
    pub compiles: bool,
    pub needs_fixed_shapes: bool,
    pub fuses_quantisers: bool,
    /// It writes the cycles of each node that it has compiled, as Qualcomm's does.
    pub counts_cycles: bool,
    /// Two of its sessions that run at once crash the process.
    pub has_one_stream: bool,
    /// It computes a 16-bit model in the precision that it computes a float32 one in.
    pub widens: bool,
    pub number_format: Option<Precision>,
    /// Whether this machine can have nothing but its simulator.
    pub only_simulates: bool,
    /// If set, the plugin's CPU device only simulates an accelerator, and this is the simulator's name.
    pub simulator: Option<&'static str>,
    /// What to do if it offers no device.
    pub needs: &'static str,
    /// accelrig's default options, merged with the user's.
    pub options: fn(&EpDevice, &LoadOptions) -> ProviderOptions,
}

/// Qualcomm's x86 build has the simulator and no driver; its Arm build has the driver and no simulator.
const HEXAGON_IS_SIMULATED: bool = cfg!(target_arch = "x86_64");

pub const KNOWN_PLUGINS: &[KnownPlugin] = &[
    KnownPlugin {
        name: "qnn",
        full_name: "QNNExecutionProvider",
        vendor: "Qualcomm",
        runtime: Runtime::Qnn,
        compiles: true,
        needs_fixed_shapes: true,
        fuses_quantisers: true,
        counts_cycles: true,
        has_one_stream: false,
        widens: false,
        number_format: Some(Precision::F16),
        only_simulates: HEXAGON_IS_SIMULATED,
        simulator: if HEXAGON_IS_SIMULATED { Some("the Hexagon NPU's simulator") } else { None },
        needs: "it needs x86-64 for its simulator, or a Snapdragon with the FastRPC driver",
        options: |_, options| qnn_options(HEXAGON_IS_SIMULATED, options),
    },
    KnownPlugin {
        name: "openvino",
        full_name: "OpenVINOExecutionProvider",
        vendor: "Intel",
        runtime: Runtime::OrtOpenVino,
        compiles: true,
        needs_fixed_shapes: false,
        fuses_quantisers: false,
        counts_cycles: false,
        has_one_stream: false,
        widens: true,
        number_format: None,
        only_simulates: false,
        simulator: None,
        needs: "it takes only Intel's processors, GPUs and NPUs; on others, pass --device openvino",
        options: |device, options| {
            openvino_options(device.metadata.get("ov_device").map_or("CPU", String::as_str), options)
        },
    },
    KnownPlugin {
        name: "webgpu",
        full_name: "WebGpuExecutionProvider",
        vendor: "Microsoft",
        runtime: Runtime::WebGpu,
        compiles: false,
        needs_fixed_shapes: false,
        fuses_quantisers: false,
        counts_cycles: false,
        has_one_stream: true,
        widens: false,
        number_format: None,
        only_simulates: false,
        simulator: Some("software Vulkan"),
        needs: "it needs libvulkan1 and a GPU's Vulkan driver, or Mesa 25's software one with \
                ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1",
        options: |_, options| merged([("enableInt64", "1")], options),
    },
];

impl KnownPlugin {
    /// By its name, or by its file under any other name.
    pub fn of(choice: &ProviderSpec, options: &LoadOptions) -> Option<&'static Self> {
        let file =
            options.provider_library.as_ref().and_then(|path| path.file_name()?.to_str()).unwrap_or_default();
        let by_file = || KNOWN_PLUGINS.iter().find(|known| file.starts_with(known.runtime.library_name()));
        KNOWN_PLUGINS.iter().find(|known| known.name == choice.name).or_else(by_file)
    }

    pub fn simulator_for(&self, device: &EpDevice) -> Option<&'static str> {
        self.simulator.filter(|_| device.kind == Kind::Cpu)
    }
}

fn merged<'a>(ours: impl IntoIterator<Item = (&'a str, &'a str)>, options: &LoadOptions) -> ProviderOptions {
    ours.into_iter()
        .map(|(key, value)| (key.into(), value.into()))
        .chain(options.provider_options.clone())
        .collect()
}

fn qnn_options(is_simulated: bool, options: &LoadOptions) -> ProviderOptions {
    // Left alone, a quantised model's first and last nodes stay on the CPU.
    let mut ours = vec![("offload_graph_io_quantization", "0")];
    if !options.provider_options.contains_key("backend_path") {
        ours.push(("backend_type", "htp"));
    }
    // Told of no chip, the simulator computes in float32, as no Hexagon does. These chips have each format.
    let (format, chip) = match options.precision.unwrap_or(Precision::F16) {
        Precision::F16 => (Some("enable_htp_fp16_precision"), Some("57")),
        Precision::BF16 => (Some("htp_bf16_enable"), Some("88")),
        _ => (None, None),
    };
    ours.extend(format.map(|key| (key, "1")));
    ours.extend(chip.filter(|_| is_simulated).map(|chip| ("soc_model", chip)));
    merged(ours, options)
}

/// The plugin takes OpenVINO's properties as JSON, to which the user's own are added one by one.
fn openvino_options(plugin: &str, options: &LoadOptions) -> ProviderOptions {
    let mut all = options.provider_options.clone();
    // What is no JSON object is left for the plugin to refuse.
    let given = all.get("load_config").map_or(Ok(json!({})), |text| serde_json::from_str(text));
    if let Ok(Value::Object(mut config)) = given {
        if let Value::Object(properties) = config.entry(plugin).or_insert(json!({})) {
            for (key, value) in
                openvino::properties(plugin, 1, Some(session::threads(options)), options.precision)
            {
                properties.entry(key).or_insert(value.into());
            }
        }
        all.insert("load_config".into(), Value::Object(config).to_string());
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapdragon_is_asked_for_its_npu_and_told_of_no_other_chip() {
        let options = qnn_options(false, &LoadOptions::default());
        assert_eq!([&options["backend_type"], &options["enable_htp_fp16_precision"]], ["htp", "1"]);
        assert!(!options.contains_key("soc_model"));
    }

    #[test]
    fn a_users_openvino_properties_join_ours() {
        let given = ("load_config".into(), r#"{"CPU": {"NUM_STREAMS": "3"}, "GPU": {"A": "b"}}"#.into());
        let options =
            LoadOptions { provider_options: [given].into(), threads: Some(5), ..LoadOptions::default() };
        let config: Value = serde_json::from_str(&openvino_options("CPU", &options)["load_config"]).unwrap();
        let cpu = json!({"NUM_STREAMS": "3", "ENABLE_CPU_PINNING": "NO", "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": "5"});
        assert_eq!(config, json!({"CPU": cpu, "GPU": {"A": "b"}}));
    }
}
