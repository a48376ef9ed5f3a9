//! Puts a search's finding into items a second, and into words.

use accelrig_core::units::{plural, significant, time};

use super::report::{Answer, Tuning};
use crate::capacity::{Cause, Finding, Obstacle, Search, Stalls};
use crate::options::CapacityOptions;

/// Stalls, or the host's delays, are warned of from this part of the rate or of the device's time.
const WORTH_A_WARNING: f64 = 0.1;

/// For the setting that `search` has chosen.
pub fn answer(
    search: &mut Search,
    tuning: &Tuning,
    items_per_arrival: f64,
    options: &CapacityOptions,
    warnings: &mut Vec<String>,
) -> Answer {
    let (slo, used) = (options.slo, 1.0 - options.headroom);
    let finding =
        search.finding(options.budget.as_secs_f64(), options.demand.map(|it| (it / items_per_arrival, used)));
    let Finding {
        confirmed,
        predicted,
        without_stalls,
        omits_stalls,
        misses_when_quiet,
        agreement,
        stalls,
        fleet,
    } = finding;
    let items = |rate: f64| format!("{} items / sec", significant(rate * items_per_arrival, 3));
    let mut answer = Answer {
        predicted_rate: Some(predicted * items_per_arrival),
        prediction_omits_stalls: omits_stalls,
        agreement,
        stalls: Some(stalls),
        fleet,
        trace_replayed: search.share_replayed(),
        ..Answer::default()
    };
    let (service_ns, (delay, delay_ns, advice)) = (search.promise().service_ns, stalls.largest_delay());
    let is_the_hosts = stalls.cause == Some(Cause::Host) && service_ns <= slo.limit_ns;
    let confirmed =
        confirmed.map_err(|it| if it == Obstacle::Limit && is_the_hosts { Obstacle::Stalls } else { it });
    if predicted < (1.0 - WORTH_A_WARNING) * without_stalls {
        warnings.push(format!(
            "{}. Without stalls, the prediction would be {}",
            describe(&stalls),
            items(without_stalls)
        ));
    } else if delay_ns as f64 > WORTH_A_WARNING * stalls.busy_ns as f64
        && confirmed.err() != Some(Obstacle::Stalls)
    {
        let [lost, busy] = [delay_ns, stalls.busy_ns].map(|it| time(it as f64));
        warnings.push(format!(
            "the host is busy: {delay} for {lost}, in {busy} of work, so the rate may be low; {advice}"
        ));
    }
    let confirmed = match confirmed {
        Ok(confirmed) => confirmed,
        Err(obstacle) => {
            let service = time(service_ns as f64);
            let reason = match obstacle {
                Obstacle::Limit if service_ns > slo.limit_ns => {
                    format!("no rate can hold {slo}, since one request alone takes {service}; relax --slo")
                }
                Obstacle::Limit => format!(
                    "no rate can hold {slo}: a request alone usually takes {service}, but too many take longer \
                     than the limit; relax --slo"
                ),
                Obstacle::Delay => format!(
                    "no rate can hold {slo}, since batches wait too long to fill; shorten --max-batch-delay, or lower the batch"
                ),
                Obstacle::Stalls => format!("stalls break {slo}: {}", describe(&stalls)),
                Obstacle::Bursts => format!(
                    "no rate can hold {slo}, since too many of the trace's arrivals come at one moment; check that \
                     its timestamps are fine enough, or relax --slo"
                ),
                Obstacle::NoneHeld(lowest) => format!(
                    "no rate tried held {slo}, down to {}; relax --slo, or raise --budget to try lower ones",
                    items(lowest)
                ),
                Obstacle::Budget(needed_s) => {
                    answer.budget_needed_s = Some(needed_s);
                    format!(
                        "the budget was too short to tell which rate holds {slo}; raise --budget to {needed_s}s or more"
                    )
                }
            };
            return Answer { reason: Some(format!("with {tuning}, {reason}")), ..answer };
        }
    };
    if misses_when_quiet {
        warnings.push(
            "lower rates miss the limit, since their batches wait out --max-batch-delay; shorten it".into(),
        );
    }
    warnings.extend(confirmed.set_aside.then(|| {
        format!("one trial was set aside: {}. If that happens often, the rate will not hold; raise --budget to find out", describe(&stalls))
    }));
    let rate = confirmed.rate * items_per_arrival;
    let devices_needed = options.demand.map(|demand| (demand / (used * rate)).ceil() as u64);
    // With a demand, whole devices are paid for, however little the last one does.
    let paid_rate =
        options.demand.zip(devices_needed).map_or(used * rate, |(demand, count)| demand / count as f64);
    Answer {
        max_rate: Some(rate),
        latency_ns: Some(confirmed.latency_ns),
        upper_bound_ns: Some(confirmed.upper_bound_ns),
        best: Some(tuning.clone()),
        capped_by_trace: confirmed.is_capped,
        devices_needed,
        cost_per_million_items: options.price_per_hour.map(|price| price / (paid_rate * 3600.0) * 1e6),
        ..answer
    }
}

fn describe(stalls: &Stalls) -> String {
    let how =
        format!("{} stalled, for up to {}", plural(stalls.count, "request"), time(stalls.longest_ns as f64));
    let (delay, delay_ns, advice) = stalls.largest_delay();
    match stalls.cause {
        Some(Cause::Host) => {
            format!("the host is busy: {how}, and {delay} for {}; {advice}", time(delay_ns as f64))
        }
        _ => format!(
            "the device stalls: {how}, with no steal time, run-queue wait or throttling on the host to explain it"
        ),
    }
}
