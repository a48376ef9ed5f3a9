#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| accelrig_fuzz::on_file(
    "manifest.json",
    content,
    accelrig_testkit::oracles::texts::grammars
));
