#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| accelrig_fuzz::on_file(
    "mapping.csv",
    content,
    accelrig_testkit::oracles::texts::tables
));
