//! Prints one device's Rust bindings, or the code for PopEF's messages. Run it from the root of the repository.

mod ascend;
mod ipu;
mod openvino;
mod popef;
mod tensorflow;

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let builder = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["popef"] => return popef::generate().map(|code| print!("{code}")),
        ["ascend", _] => ascend::builder(),
        ["ipu", _] => ipu::builder(),
        ["openvino", headers] => openvino::builder(headers),
        ["tensorflow", headers] => tensorflow::builder(headers),
        _ => return Err("usage: accelrig-bindgen popef, or accelrig-bindgen ascend|ipu|openvino|tensorflow INCLUDE_FOLDER".into()),
    };
    let bindings = builder
        .prepend_enum_name(false)
        .generate_comments(false)
        .layout_tests(false)
        .wrap_unsafe_ops(true)
        .formatter(bindgen::Formatter::None)
        .generate()?;
    print!("{bindings}");
    Ok(())
}
