//! Gears and ranges.

use accelrig_feeds::Fault;
use accelrig_ffi::{ascend, run_once};
use accelrig_testkit::{PATIENCE, assert_fails, ramp};

use crate::lab::*;

/// Conforms on each pair of shapes; then refuses `misfit`, and still works.
fn examine(
    split: bool,
    graph: &str,
    flags: &[&str],
    fitting: &[[&[usize]; 2]],
    misfit: [&[usize]; 2],
    complaint: (Fault, &str),
) {
    let lab = Lab::new(split);
    let onnx = lab.onnx("model", graph);
    let om = lab.om(&onnx, "model", flags);
    lab.inside(&[], || {
        let model = ascend::describe(&om, 0, PATIENCE).unwrap();
        assert_eq!(model.inputs.len(), 2);
        let inputs =
            |first: f32, shapes: &[&[usize]; 2]| shapes.map(|shape| ramp(shape, first, 1.0)).to_vec();
        let samples: Vec<_> =
            fitting.iter().zip(1..).map(|(shapes, at)| inputs(at as f32 * 9.0, shapes)).collect();
        conforms(&model, &onnx, &samples);
        for use_queues in [false, true] {
            let device = load(&model, &options(1, use_queues)).unwrap();
            assert_fails(run_once(&*device, inputs(0.0, &misfit)), complaint.0, complaint.1);
            assert_eq!(run_once(&*device, samples[0].clone()).unwrap(), on_cpu(&onnx, &samples[0]));
        }
    });
}

const JOINED: &str = "joined (float[n,4] a, float[m,4] b) => (float[k,4] y) { y = Concat<axis=0>(a, b) }";

#[test]
fn batch_gears() {
    examine(
        true,
        JOINED,
        &["--input_shape=a:-1,4;b:-1,4", "--dynamic_batch_size=1,2,8"],
        &[[&[2, 4], &[2, 4]], [&[8, 4], &[8, 4]], [&[1, 4], &[1, 4]]],
        [&[1, 4], &[2, 4]],
        (Fault::Input, "fit none of the model's batch sizes, [[1], [2], [8]]"),
    );
}

#[test]
fn image_size_gears() {
    examine(
        true,
        "shifted (float[1,1,h,w] a, float[1] b) => (float[1,1,h,w] y) { y = Add(a, b) }",
        &["--input_shape=a:1,1,-1,-1;b:1", "--dynamic_image_size=2,3;6,4"],
        &[[&[1, 1, 2, 3], &[1]], [&[1, 1, 6, 4], &[1]]],
        [&[1, 1, 3, 2], &[1]],
        (Fault::Input, "image sizes, [[2, 3], [6, 4]]"),
    );
}

#[test]
fn dims_gears() {
    examine(
        true,
        JOINED,
        &["--input_shape=a:-1,4;b:-1,4", "--input_format=ND", "--dynamic_dims=1,5;3,2"],
        &[[&[1, 4], &[5, 4]], [&[3, 4], &[2, 4]]],
        [&[1, 4], &[2, 4]],
        (Fault::Input, "dimensions, [[1, 4, 5, 4], [3, 4, 2, 4]]"),
    );
}

#[test]
fn ranges() {
    examine(
        true,
        JOINED,
        &["--input_shape=a:1~300,4;b:-1,4"],
        &[[&[1, 4], &[1, 4]], [&[300, 4], &[2, 4]], [&[2, 4], &[0, 4]], [&[7, 4], &[40, 4]]],
        [&[301, 4], &[1, 4]],
        (Fault::System, "the shape [301, 4] is out of range"),
    );
}

#[test]
fn output_size_is_the_room_for_an_open_output() {
    let lab = Lab::new(false);
    let onnx = lab.onnx("twice", TWICE);
    lab.inside(&[], || {
        let with_sizes = |sizes: &[usize]| {
            let mut options = options(1, true);
            options.output_sizes = sizes.into();
            load(&onnx_model(&onnx), &options)
        };
        let device = with_sizes(&[32]).unwrap();
        assert_eq!(run_once(&*device, vec![ramp(&[2, 4], 0.0, 1.0)]).unwrap(), [ramp(&[2, 4], 0.0, 2.0)]);
        assert_eq!(run_once(&*device, vec![ramp(&[0, 4], 0.0, 1.0)]).unwrap(), [ramp(&[0, 4], 0.0, 2.0)]);
        assert_fails(run_once(&*device, vec![ramp(&[3, 4], 0.0, 1.0)]), Fault::System, "needs 48 bytes");
        assert_fails(with_sizes(&[32, 32]), Fault::Input, "--output_size");
        assert_fails(with_sizes(&[0]), Fault::Input, "--output_size");
    });
}
