//! What every result that ran a device says of how it ran.

use std::fmt::{self, Display, Formatter};

use accelrig_feeds::text::printable;
use accelrig_ffi::{DeviceInfo, ProviderOptions};
use serde::{Deserialize, Serialize};

use crate::units::plural;

pub const SIMULATED: &str =
    "Simulated: software stands in for the device, so no time here says anything of it";

/// The defaults are for results that were stored without these keys.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Execution {
    pub simulated: bool,
    /// Null where the runtime does not tell.
    pub nodes_on_cpu: Option<usize>,
    pub provider_options: ProviderOptions,
}

impl Execution {
    pub fn of(info: &DeviceInfo) -> Self {
        let provider_options = info.provider_options.clone();
        Self { simulated: info.simulated, nodes_on_cpu: info.nodes_on_cpu, provider_options }
    }

    /// Makes it hold for both: the worse of each fact, and the options that they share.
    pub fn add(&mut self, other: &Self) {
        self.simulated |= other.simulated;
        self.nodes_on_cpu = self.nodes_on_cpu.zip(other.nodes_on_cpu).map(|(ours, theirs)| ours.max(theirs));
        self.provider_options.retain(|key, value| other.provider_options.get(key) == Some(value));
    }

    /// What a reader must know beside the device's name.
    pub fn caveats(&self) -> Vec<String> {
        let on_cpu = self.nodes_on_cpu.filter(|&count| count > 0);
        let on_cpu = on_cpu.map(|count| format!("{} on the CPU", plural(count, "node")));
        self.simulated.then(|| "simulated".into()).into_iter().chain(on_cpu).collect()
    }

    pub fn options(&self) -> Option<String> {
        let pairs = Vec::from_iter(self.provider_options.iter().map(|(key, value)| format!("{key}={value}")));
        (!pairs.is_empty()).then(|| pairs.join(", "))
    }
}

/// Whole lines, and none where there is nothing to say.
impl Display for Execution {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.simulated {
            writeln!(f, "{SIMULATED}")?;
        }
        if let Some(count @ 1..) = self.nodes_on_cpu {
            writeln!(f, "Nodes on the CPU: {count}")?;
        }
        self.options().map_or(Ok(()), |it| writeln!(f, "Provider options: {}", printable(&it)))
    }
}
