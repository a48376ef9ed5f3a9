//! The rules of [`Device`], as checks that run against any device and model.

mod checking_feeder;

use std::sync::Arc;
use std::time::Duration;

use accelrig_feeds::{Error, Result, Tensor};

use crate::{Device, run_once};
use checking_feeder::{CheckingFeeder, Scenario};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    pub name: &'static str,
    /// Why the device failed the check.
    pub failure: Option<String>,
}

/// How many slots the checks use at once; load the device with at least this many in flight.
pub const SLOTS: usize = 6;

const FULL: Scenario =
    Scenario { requests: 48, slots: SLOTS, pause: Duration::ZERO, replaces_buffers: false };

const SCENARIOS: [(&str, Scenario); 6] = [
    ("no request at all", Scenario { requests: 0, ..FULL }),
    ("one slot, reused", Scenario { requests: 8, slots: 1, ..FULL }),
    ("fewer requests than slots", Scenario { requests: 2, ..FULL }),
    ("many requests in flight", FULL),
    ("requests that arrive slowly", Scenario { requests: 12, pause: Duration::from_millis(2), ..FULL }),
    ("buffers replaced between requests", Scenario { requests: 18, replaces_buffers: true, ..FULL }),
];

/// Runs every check. `samples` are the inputs of distinct requests: each must give the same outputs under
/// load as it does alone. A check that outlasts `timeout` fails, and ends the list.
pub fn check(device: &Arc<dyn Device>, samples: &[Vec<Tensor>], timeout: Duration) -> Vec<Check> {
    let verdict =
        |name, result: Result<()>| Check { name, failure: result.err().map(|error| error.to_string()) };
    let (held, inputs) = (device.clone(), samples.to_vec());
    let alone = within(timeout, move || {
        if inputs.is_empty() {
            return Err(Error::input("the checks need at least one sample"));
        }
        inputs
            .into_iter()
            .map(|inputs| Ok((inputs.clone(), run_once(&*held, inputs)?)))
            .collect::<Result<Vec<_>>>()
    });
    let cases = match alone.and_then(|cases| cases) {
        Ok(cases) => Arc::new(cases),
        Err(error) => return vec![verdict("each request alone", Err(error))],
    };
    let mut checks = vec![verdict("each request alone", Ok(()))];
    for (name, scenario) in SCENARIOS {
        let (device, cases) = (device.clone(), cases.clone());
        match within(timeout, move || CheckingFeeder::run(&*device, &cases, scenario)) {
            Ok(result) => checks.push(verdict(name, result)),
            Err(stuck) => {
                checks.push(verdict(name, Err(stuck)));
                break;
            }
        }
    }
    checks
}

/// Runs `work` on a thread that is left behind if it does not return.
fn within<T: Send + 'static>(timeout: Duration, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (done, result) = crossbeam_channel::bounded(1);
    std::thread::spawn(move || drop(done.send(work())));
    result
        .recv_timeout(timeout)
        .map_err(|_| Error::system(format!("the device did not finish within {timeout:?}")))
}
