//! The execution providers that `ort:<provider>` can name.

use accelrig_feeds::{Error, Result};
use ort::ep::{self, ExecutionProvider, ExecutionProviderDispatch};
use ort::session::builder::SessionBuilder;

use super::Library;
use crate::Precision;
use crate::runtimes::one_line;

pub const ADVICE: &str = "set ORT_DYLIB_PATH to a build that has the provider, such as onnxruntime-gpu's";

pub struct Provider {
    pub name: &'static str,
    is_built_in: fn() -> ort::Result<bool>,
    /// The precisions that it can convert a float32 model to.
    reduced: &'static [Precision],
    /// Providers that lower the precision by default are told not to.
    configure: fn(Option<Precision>) -> ExecutionProviderDispatch,
}

const fn plain<E>(name: &'static str) -> Provider
where
    E: ExecutionProvider + Default + Into<ExecutionProviderDispatch>,
{
    Provider { name, is_built_in: E::is_available, reduced: &[], configure: |_| E::default().into() }
}

pub const ALL: &[Provider] = &[
    Provider { configure: |_| ep::CUDA::default().with_tf32(false).build(), ..plain::<ep::CUDA>("cuda") },
    Provider {
        reduced: &[Precision::F16, Precision::BF16],
        configure: |precision| match precision {
            Some(Precision::F16) => ep::TensorRT::default().with_fp16(true).build(),
            Some(Precision::BF16) => ep::TensorRT::default().with_bf16(true).build(),
            _ => ep::TensorRT::default().build(),
        },
        ..plain::<ep::TensorRT>("tensorrt")
    },
    Provider {
        reduced: &[Precision::F16],
        configure: |precision| {
            use ep::cann::PrecisionMode::{ForceFP16, MustKeepOrigin};
            let mode = if precision == Some(Precision::F16) { ForceFP16 } else { MustKeepOrigin };
            ep::CANN::default().with_precision_mode(mode).build()
        },
        ..plain::<ep::CANN>("cann")
    },
    Provider {
        reduced: &[Precision::F16],
        configure: |precision| ep::MIGraphX::default().with_fp16(precision == Some(Precision::F16)).build(),
        ..plain::<ep::MIGraphX>("migraphx")
    },
    plain::<ep::ROCm>("rocm"),
    plain::<ep::OneDNN>("dnnl"),
    plain::<ep::XNNPACK>("xnnpack"),
    plain::<ep::ACL>("acl"),
    plain::<ep::Azure>("azure"),
];

fn named(name: &str) -> std::result::Result<&'static Provider, String> {
    ALL.iter().find(|provider| provider.name == name).ok_or_else(|| {
        let names: Vec<_> = ALL.iter().map(|provider| provider.name).collect();
        format!("the providers are cpu, {}", names.join(", "))
    })
}

pub fn check_provider_name(name: &str) -> std::result::Result<String, String> {
    named(name).map(|provider| provider.name.to_owned())
}

pub(super) fn available(name: &str, library: &Library) -> Result<&'static Provider> {
    let provider = named(name).map_err(Error::input)?;
    if !provider.is_built_in() {
        let (title, path) = (&library.title, library.path.display());
        return Err(Error::system(format!("{title} at {path} has no {name} provider\n{ADVICE}")));
    }
    Ok(provider)
}

impl Provider {
    pub fn is_built_in(&self) -> bool {
        (self.is_built_in)().unwrap_or(false)
    }

    pub fn converts_to(&self, asked: Option<Precision>) -> Option<Precision> {
        asked.filter(|precision| self.reduced.contains(precision))
    }

    pub fn register(&self, builder: &mut SessionBuilder, precision: Option<Precision>) -> Result<()> {
        (self.configure)(precision).error_on_failure().register(builder).map_err(|error| {
            let cause = one_line(error.message());
            Error::system(format!("ort:{} cannot start: {cause}\ncheck its driver and libraries", self.name))
        })
    }
}
