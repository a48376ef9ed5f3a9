//! The floor for any harness: ONNX Runtime's C `Run` on pre-bound values, with nothing else in the loop.
//! Usage: bare-loop LIBRARY MODEL ELEMENTS REQUESTS, for a float32 [1, ELEMENTS] model from `x` to `y`.

#![allow(unsafe_code)]

use std::error::Error;
use std::time::Instant;

use ort::AsPointer;
use ort::session::Session;
use ort::value::Tensor;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [library, model, elements, requests] = arguments.as_slice() else {
        return Err("usage: bare-loop LIBRARY MODEL ELEMENTS REQUESTS".into());
    };
    let (elements, requests): (usize, u32) = (elements.parse()?, requests.parse()?);
    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("ORT_DISABLE_TELEMETRY", "1") };
    let environment = ort::init_from(library)?.with_telemetry(false).build()?;
    let mut session = Session::builder(&environment)?.with_intra_threads(1)?.commit_from_file(model)?;
    let input = Tensor::from_array(([1, elements], vec![0.5_f32; elements]))?;
    let mut output = Tensor::from_array(([1, elements], vec![0.0_f32; elements]))?;

    let (run, session) = (ort::api().Run, session.ptr_mut());
    let (inputs, mut outputs) = ([input.ptr()], [output.ptr_mut()]);
    let (input_names, output_names) = ([c"x".as_ptr()], [c"y".as_ptr()]);
    let mut rate = 0.0;
    for count in [1000, requests] {
        let start = Instant::now();
        for _ in 0..count {
            // SAFETY: there is one name and one live value on each side.
            let status = unsafe {
                let (names_in, names_out) = (input_names.as_ptr(), output_names.as_ptr());
                run(
                    session,
                    std::ptr::null(),
                    names_in,
                    inputs.as_ptr(),
                    1,
                    names_out,
                    1,
                    outputs.as_mut_ptr(),
                )
            };
            if !status.0.is_null() {
                return Err("Run failed".into());
            }
        }
        rate = f64::from(count) / start.elapsed().as_secs_f64();
    }
    println!("{rate}");
    Ok(())
}
