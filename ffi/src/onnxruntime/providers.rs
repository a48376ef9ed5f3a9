//! The execution providers that `ort:<provider>[:N]` can name.

use std::fmt;
use std::str::FromStr;

use accelrig_feeds::{Error, Result};
use ort::ep::{self, ExecutionProvider, ExecutionProviderDispatch};
use ort::session::builder::SessionBuilder;

use super::{Library, nvidia};
use crate::Precision;
use crate::runtimes::one_line;

pub const ADVICE: &str = "set ORT_DYLIB_PATH to a build that has the provider, such as onnxruntime-gpu's";

pub struct Provider {
    pub name: &'static str,
    is_built_in: fn() -> ort::Result<bool>,
    /// The precisions that it can convert a float32 model to.
    reduced: &'static [Precision],
    /// For a provider of numbered accelerators: their names, where its driver tells them.
    accelerators: Option<fn() -> Vec<String>>,
    /// Takes the accelerator's number. Providers that lower the precision by default are told not to.
    configure: fn(i32, Option<Precision>) -> ExecutionProviderDispatch,
}

const fn plain<E>(name: &'static str) -> Provider
where
    E: ExecutionProvider + Default + Into<ExecutionProviderDispatch>,
{
    let configure = |_, _| E::default().into();
    Provider { name, is_built_in: E::is_available, reduced: &[], accelerators: None, configure }
}

pub const ALL: &[Provider] = &[
    Provider {
        accelerators: Some(nvidia::gpu_names),
        configure: |number, _| ep::CUDA::default().with_device_id(number).with_tf32(false).build(),
        ..plain::<ep::CUDA>("cuda")
    },
    Provider {
        reduced: &[Precision::F16, Precision::BF16],
        accelerators: Some(nvidia::gpu_names),
        configure: |number, precision| {
            let provider = ep::TensorRT::default().with_device_id(number);
            match precision {
                Some(Precision::F16) => provider.with_fp16(true).build(),
                Some(Precision::BF16) => provider.with_bf16(true).build(),
                _ => provider.build(),
            }
        },
        ..plain::<ep::TensorRT>("tensorrt")
    },
    Provider {
        reduced: &[Precision::F16],
        accelerators: Some(Vec::new),
        configure: |number, precision| {
            use ep::cann::PrecisionMode::{ForceFP16, MustKeepOrigin};
            let mode = if precision == Some(Precision::F16) { ForceFP16 } else { MustKeepOrigin };
            ep::CANN::default().with_device_id(number).with_precision_mode(mode).build()
        },
        ..plain::<ep::CANN>("cann")
    },
    Provider {
        reduced: &[Precision::F16],
        accelerators: Some(Vec::new),
        configure: |number, precision| {
            ep::MIGraphX::default()
                .with_device_id(number)
                .with_fp16(precision == Some(Precision::F16))
                .build()
        },
        ..plain::<ep::MIGraphX>("migraphx")
    },
    Provider {
        accelerators: Some(Vec::new),
        configure: |number, _| ep::ROCm::default().with_device_id(number).build(),
        ..plain::<ep::ROCm>("rocm")
    },
    plain::<ep::OneDNN>("dnnl"),
    plain::<ep::XNNPACK>("xnnpack"),
    plain::<ep::ACL>("acl"),
    plain::<ep::Azure>("azure"),
];

impl Provider {
    pub fn is_built_in(&self) -> bool {
        (self.is_built_in)().unwrap_or(false)
    }

    pub fn accelerators(&self) -> Vec<String> {
        self.accelerators.map_or(Vec::new(), |list| list())
    }
}

/// A provider and one of its accelerators: what follows `ort:`.
#[derive(Clone, Copy)]
pub struct Choice {
    pub provider: &'static Provider,
    pub number: u8,
}

impl FromStr for Choice {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (name, number) = text.split_once(':').map_or((text, None), |(name, number)| (name, Some(number)));
        let provider = ALL.iter().find(|provider| provider.name == name).ok_or_else(|| {
            let names: Vec<_> = ALL.iter().map(|provider| provider.name).collect();
            format!("the providers are cpu, {}", names.join(", "))
        })?;
        if number.is_some() && provider.accelerators.is_none() {
            return Err(format!("ort:{name} has no numbered devices"));
        }
        let number = number.unwrap_or("0").parse();
        let number = number.map_err(|_| format!("expected a number from 0 to 255, as in ort:{name}:1"))?;
        Ok(Self { provider, number })
    }
}

/// The first accelerator has one name, with or without its number, so that its results can be compared.
impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number {
            0 => f.write_str(self.provider.name),
            number => write!(f, "{}:{number}", self.provider.name),
        }
    }
}

impl Choice {
    pub(super) fn available(text: &str, library: &Library) -> Result<Self> {
        let choice: Self = text.parse().map_err(Error::input)?;
        if !choice.provider.is_built_in() {
            let (title, path, name) = (&library.title, library.path.display(), choice.provider.name);
            return Err(Error::system(format!("{title} at {path} has no {name} provider\n{ADVICE}")));
        }
        match choice.provider.accelerators().len() {
            count if (1..=choice.number.into()).contains(&count) => Err(Error::system(format!(
                "ort:{choice} is not available: the driver sees {count}, numbered from 0; see `accelrig devices`"
            ))),
            _ => Ok(choice),
        }
    }

    pub fn hardware(&self) -> Option<String> {
        self.provider.accelerators().into_iter().nth(self.number.into())
    }

    pub fn converts_to(&self, asked: Option<Precision>) -> Option<Precision> {
        asked.filter(|precision| self.provider.reduced.contains(precision))
    }

    pub fn register(&self, builder: &mut SessionBuilder, precision: Option<Precision>) -> Result<()> {
        let provider = (self.provider.configure)(self.number.into(), precision);
        provider.error_on_failure().register(builder).map_err(|error| {
            let cause = one_line(error.message());
            Error::system(format!("ort:{self} cannot start: {cause}\ncheck its driver and libraries"))
        })
    }
}
