#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| accelrig_fuzz::on_file(
    "x.pb",
    content,
    accelrig_testkit::oracles::graph_def::check
));
