#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| accelrig_fuzz::on_file(
    "Add.a.1.2.3",
    content,
    accelrig_testkit::oracles::npu_dump::check
));
