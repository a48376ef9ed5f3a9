//! The devices that are usable on this machine, and what to do about the rest.

use serde::{Deserialize, Serialize};

use crate::Context;

/// Its fields are the keys of the JSON.
#[derive(Serialize, Deserialize)]
pub struct Survey {
    pub devices: Vec<SurveyedDevice>,
}

#[derive(Serialize, Deserialize)]
pub struct SurveyedDevice {
    pub device: String,
    pub usable: bool,
    pub detail: String,
    pub library: Option<String>,
    #[serde(default)]
    pub simulated: bool,
}

pub fn survey(context: &Context) -> Survey {
    let _inside = context.observer().enter_runtime("a runtime", "listing its devices");
    let rows = accelrig_ffi::survey().into_iter().map(|row| SurveyedDevice {
        device: row.device,
        usable: row.usable,
        detail: row.detail,
        library: row.library.map(|path| path.display().to_string()),
        simulated: row.simulated,
    });
    Survey { devices: rows.collect() }
}
