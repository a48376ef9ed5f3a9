//! A program's own back end.

use accelrig_feeds::Result;
use accelrig_ffi::{
    Availability, Backend, Capabilities, Device, DeviceSpec, LoadOptions, Model, register, survey,
};
use accelrig_testkit::PATIENCE;
use accelrig_testkit::faulty::{Faulty, Flaw};

use crate::support::{doubling, failures, load, samples};

struct Own;

impl Backend for Own {
    fn names(&self) -> &'static [&'static str] {
        &["own"]
    }

    fn parse(&self, _: &str, number: Option<&str>) -> std::result::Result<DeviceSpec, String> {
        Ok(DeviceSpec::Other(format!("own:{}", number.unwrap_or("0"))))
    }

    fn capabilities(&self, _: &DeviceSpec, _: &LoadOptions) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.needs_fixed_shapes = true;
        capabilities
    }

    fn survey(&self) -> Vec<Availability> {
        vec![Availability::usable("own:0", "ours", None)]
    }

    fn load(&self, _: &DeviceSpec, _: &Model, _: &LoadOptions) -> Result<Box<dyn Device>> {
        Ok(Box::new(Faulty::new(Flaw::Reorders)))
    }
}

#[test]
fn a_registered_back_end_is_parsed_listed_loaded_and_held_to_its_capabilities() {
    assert!("own".parse::<DeviceSpec>().is_err());
    register(&Own).unwrap();
    assert!(register(&Own).is_err());
    assert!("other".parse::<DeviceSpec>().unwrap_err().ends_with("null, own"));
    assert_eq!(survey().last().unwrap().device, "own:0");
    assert_eq!(failures(&load("OWN:3", &doubling(Some(2)), 1), &samples([2; 5]), PATIENCE), [""; 0]);
    let open = accelrig_ffi::load(&"own".parse().unwrap(), &doubling(None), &LoadOptions::default());
    assert!(open.err().unwrap().to_string().starts_with("own:0 needs fixed shapes"));
}
