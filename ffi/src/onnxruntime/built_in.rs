//! The execution providers that a build of ONNX Runtime may contain.

use std::path::Path;
use std::sync::OnceLock;

use accelrig_feeds::{Error, Result};
use ort::ep::{self, ArbitrarilyConfigurableExecutionProvider, ExecutionProvider, ExecutionProviderDispatch};
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};

use super::precision_checks::{check_cann, check_tensorrt, warn_of_assumed_precision, warn_of_tf32};
use super::{Library, ProviderSpec, api, log, nvidia, session};
use crate::runtimes::one_line;
use crate::{Availability, Device, DeviceInfo, DeviceSpec, LoadOptions, Model, Precision, ProviderOptions};

const ADVICE: &str = "set ORT_DYLIB_PATH to a build that has the provider, such as onnxruntime-gpu's";

pub struct Provider {
    pub name: &'static str,
    /// As ONNX Runtime knows it.
    pub full_name: &'static str,
    is_built_in: fn() -> ort::Result<bool>,
    /// What it computes a float32 model in, where that is not float32.
    pub number_format: Option<Precision>,
    /// The precisions that it can be told to convert a float32 model to.
    reduced: &'static [Precision],
    /// For a provider of numbered accelerators: their names, where its driver tells them.
    accelerators: Option<fn() -> Vec<String>>,
    /// Our options. Providers that lower the precision by default are told not to.
    options: fn(Option<Precision>) -> Vec<(&'static str, &'static str)>,
    /// `None` if it cannot take these options.
    configure: fn(&ProviderOptions) -> Option<ExecutionProviderDispatch>,
    /// Runs once the provider's libraries are loaded. It corrects the reported precision, or refuses the model.
    check_precision: fn(&mut DeviceInfo) -> Result<()>,
}

const fn plain<E>(name: &'static str) -> Provider
where
    E: ExecutionProvider + Default + Into<ExecutionProviderDispatch>,
{
    Provider {
        name,
        full_name: E::NAME,
        is_built_in: E::is_available,
        number_format: None,
        reduced: &[],
        accelerators: None,
        options: |_| Vec::new(),
        configure: |options| options.is_empty().then(|| E::default().into()),
        check_precision: |_| Ok(()),
    }
}

const fn with_options<E>(name: &'static str) -> Provider
where
    E: ExecutionProvider
        + ArbitrarilyConfigurableExecutionProvider
        + Default
        + Into<ExecutionProviderDispatch>,
{
    let configure = |options: &ProviderOptions| {
        Some(
            options.iter().fold(E::default(), |it, (key, value)| it.with_arbitrary_config(key, value)).into(),
        )
    };
    Provider { configure, ..plain::<E>(name) }
}

pub const ALL: &[Provider] = &[
    Provider {
        accelerators: Some(nvidia::gpu_names),
        options: |_| vec![("use_tf32", "0")],
        check_precision: |info| {
            warn_of_tf32(info, info.provider_options["use_tf32"] != "0");
            Ok(())
        },
        ..with_options::<ep::CUDA>("cuda")
    },
    Provider {
        reduced: &[Precision::F16, Precision::BF16],
        accelerators: Some(nvidia::gpu_names),
        options: |precision| match precision {
            Some(Precision::F16) => vec![("trt_fp16_enable", "1")],
            Some(Precision::BF16) => vec![("trt_bf16_enable", "1")],
            _ => Vec::new(),
        },
        check_precision: |info| check_tensorrt(info, nvidia::has_strongly_typed_tensorrt()),
        ..with_options::<ep::TensorRT>("tensorrt")
    },
    Provider {
        reduced: &[Precision::F16],
        accelerators: Some(Vec::new),
        options: |precision| {
            let mode =
                if precision == Some(Precision::F16) { "force_fp16" } else { "must_keep_origin_dtype" };
            vec![("precision_mode", mode), ("dump_om_model", "0")]
        },
        check_precision: |info| {
            static MODE: OnceLock<String> = OnceLock::new();
            check_cann(info, &MODE, Path::new("."))
        },
        ..with_options::<ep::CANN>("cann")
    },
    Provider {
        reduced: &[Precision::F16],
        accelerators: Some(Vec::new),
        options: |precision| {
            vec![("migraphx_fp16_enable", if precision == Some(Precision::F16) { "1" } else { "0" })]
        },
        // `ort` passes its options as a struct.
        configure: |options| {
            let provider = ep::MIGraphX::default().with_device_id(options["device_id"].parse().ok()?);
            (options.len() == 2).then(|| provider.with_fp16(options["migraphx_fp16_enable"] == "1").build())
        },
        ..plain::<ep::MIGraphX>("migraphx")
    },
    Provider { accelerators: Some(Vec::new), ..with_options::<ep::ROCm>("rocm") },
    Provider {
        number_format: Some(Precision::BF16),
        check_precision: warn_of_assumed_precision,
        ..with_options::<ep::Vitis>("vitisai")
    },
    Provider { check_precision: warn_of_assumed_precision, ..plain::<ep::VSINPU>("vsinpu") },
    Provider {
        number_format: Some(Precision::F16),
        check_precision: warn_of_assumed_precision,
        ..plain::<ep::RKNPU>("rknpu")
    },
    with_options::<ep::OneDNN>("dnnl"),
    with_options::<ep::XNNPACK>("xnnpack"),
    plain::<ep::ACL>("acl"),
    with_options::<ep::Azure>("azure"),
];

pub fn named(name: &str) -> Option<&'static Provider> {
    ALL.iter().find(|provider| provider.name == name)
}

impl Provider {
    pub fn is_numbered(&self) -> bool {
        self.accelerators.is_some()
    }

    fn accelerators(&self) -> Vec<String> {
        self.accelerators.map_or(Vec::new(), |list| list())
    }

    fn own_options(&self, number: u8, precision: Option<Precision>) -> ProviderOptions {
        let device = self.is_numbered().then(|| ("device_id".into(), number.to_string()));
        (self.options)(precision)
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()))
            .chain(device)
            .collect()
    }

    /// The user's options may not change what the report says of the device or of its precision.
    fn all_options(&self, number: u8, options: &LoadOptions) -> Result<ProviderOptions> {
        let usual = self.own_options(number, None);
        let lowering = self.reduced.iter().flat_map(|&precision| (self.options)(Some(precision)));
        let mut reserved = lowering
            .filter(|(key, value)| usual.get(*key).is_none_or(|option| option != value))
            .map(|option| option.0);
        let is_given = |key: &str| options.provider_options.contains_key(key);
        if let Some(key) =
            reserved.find(|key| is_given(key)).or(Some("device_id").filter(|key| is_given(key)))
        {
            return Err(Error::input(format!(
                "--provider_option {key}: set that with --precision or --device"
            )));
        }
        Ok(self
            .own_options(number, options.precision)
            .into_iter()
            .chain(options.provider_options.clone())
            .collect())
    }

    fn register(
        &self,
        choice: &ProviderSpec,
        builder: &mut SessionBuilder,
        options: &ProviderOptions,
    ) -> Result<()> {
        let refusal = || Error::input(format!("--provider_option: ort:{choice} takes no such option"));
        (self.configure)(options).ok_or_else(refusal)?.error_on_failure().register(builder).map_err(|error| {
            let cause = one_line(error.message());
            Error::system(format!(
                "ort:{choice} cannot start: {cause}\ncheck its driver, libraries and options"
            ))
        })
    }

    pub(super) fn load(
        &self,
        library: &Library,
        choice: &ProviderSpec,
        model: &Model,
        options: &LoadOptions,
    ) -> Result<Box<dyn Device>> {
        let accelerators = self.accelerators();
        if !(self.is_built_in)().unwrap_or(false) {
            let (title, path, name) = (&library.title, library.path.display(), self.name);
            return Err(Error::system(format!("{title} at {path} has no {name} provider\n{ADVICE}")));
        } else if (1..=choice.number.into()).contains(&accelerators.len()) {
            return Err(Error::system(format!(
                "ort:{choice} is not available: the driver sees {}, numbered from 0; see `accelrig devices`",
                accelerators.len()
            )));
        }
        let mut info = session::info(format!("ort:{choice}"), library, model, options);
        let given = self.all_options(choice.number, options)?;
        (info.hardware, info.provider_options) =
            (accelerators.into_iter().nth(choice.number.into()), given.clone());
        let converted = options.precision.filter(|precision| self.reduced.contains(precision));
        info.precision = converted.or(self.number_format).unwrap_or(model.precision);

        let builder = |(key, value)| {
            let mut builder = session::builder(library, options, GraphOptimizationLevel::Disable)?;
            self.register(choice, &mut builder, &given)?;
            session::with_entry(builder, key, value)
        };
        let (recording, strict) = ((api::RECORD_PLACEMENT, "1"), ("session.disable_cpu_ep_fallback", "1"));
        let create = |entry| session::commit(builder(entry)?, &model.source);
        builder(recording)?;
        (self.check_precision)(&mut info)?;
        let first = match library.newer {
            Some(api) => {
                let (first, log) = log::capture(|| create(recording));
                let mut placement = api.placement(first.as_ref().map_err(Error::clone)?)?;
                session::require_a_node(&info.name, &placement, &log, options)?;
                if !options.is_part && model.source.is_onnx() {
                    placement.trace_outputs(&model.source.open_onnx()?);
                }
                info.place(placement);
                first?
            }
            // Before 1.24, only a refusal shows that the provider leaves nodes to the CPU.
            None => create(strict).inspect(|_| info.nodes_on_cpu = Some(0)).or_else(|_| {
                let doubt = "does not take every operator: some or all of the model runs on the CPU";
                info.warnings.push(format!("{} {doubt}", info.name));
                create(recording)
            })?,
        };
        session::device(info, model, false, first, || create(recording))
    }
}

pub(super) fn survey(library: &Library) -> Vec<Availability> {
    let (present, absent): (Vec<_>, Vec<_>) =
        ALL.iter().partition(|provider| (provider.is_built_in)().unwrap_or(false));
    let mut rows = Vec::new();
    for provider in present {
        let accelerators = provider.accelerators();
        for number in (0..=u8::MAX).take(accelerators.len().max(1)) {
            let choice = ProviderSpec { name: provider.name.into(), number };
            let device = DeviceSpec::Ort(choice.to_string());
            let hardware =
                accelerators.get(usize::from(number)).map_or(String::new(), |name| format!(" on {name}"));
            // Being built in is not enough: registering is what loads the vendor's libraries.
            let builder = session::builder(library, &LoadOptions::default(), GraphOptimizationLevel::Disable);
            let options = provider.own_options(number, None);
            rows.push(
                match builder.and_then(|mut builder| provider.register(&choice, &mut builder, &options)) {
                    Ok(()) => Availability::usable(
                        device,
                        format!("{}{hardware}", library.title),
                        Some(library.path.clone()),
                    ),
                    Err(error) => Availability::unusable(device, error),
                },
            );
        }
    }
    let absent = Vec::from_iter(absent.iter().map(|provider| provider.name)).join(", ");
    let advice = format!("this build lacks {absent}\n{ADVICE}, or name a plugin with --provider_library");
    rows.push(Availability::unusable("ort:<other>", advice));
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options_of(provider: &str, precision: Option<Precision>, given: &[(&str, &str)]) -> Result<String> {
        let provider_options = given.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let options = LoadOptions { precision, provider_options, ..LoadOptions::default() };
        Ok(serde_json::json!(named(provider).unwrap().all_options(1, &options)?).to_string())
    }

    #[test]
    fn cann_writes_no_offline_model_that_a_later_run_would_load() {
        let options = options_of("cann", Some(Precision::F16), &[]).unwrap();
        assert_eq!(options, r#"{"device_id":"1","dump_om_model":"0","precision_mode":"force_fp16"}"#);
    }

    #[test]
    fn a_users_option_wins_unless_the_report_would_then_be_wrong() {
        assert_eq!(
            options_of("cuda", None, &[("use_tf32", "1")]).unwrap(),
            r#"{"device_id":"1","use_tf32":"1"}"#
        );
        for (provider, key) in
            [("tensorrt", "trt_fp16_enable"), ("cann", "precision_mode"), ("cuda", "device_id")]
        {
            assert!(options_of(provider, None, &[(key, "1")]).unwrap_err().to_string().contains(key));
        }
    }
}
