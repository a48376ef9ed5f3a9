#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| accelrig_fuzz::on_file(
    "Add.a.1.2.3",
    content,
    accelrig_fuzz::npu_dump::check
));
