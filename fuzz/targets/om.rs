#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| accelrig_fuzz::on_file(
    "x.om",
    content,
    accelrig_testkit::oracles::om::check
));
