#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| accelrig_fuzz::on_file(
    "x.npz",
    content,
    accelrig_testkit::oracles::tensors::check
));
