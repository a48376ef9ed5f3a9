//! Made-up inputs: seeded, varied, and usable by the model.

use crate::support::{BENCHMARKS, Scratch};

#[test]
fn random_inputs_are_seeded_varied_and_valid() {
    let scratch = Scratch::with_model(
        "g (float[1,64] x, int64[1,64] ids, int64[1,64] attention_mask, float[1,64] masked_image, int32[1] seq_len)
            => (float[1,64] y, float[1,64] rows, int64[1,64] mask, float[1,64] image, int32[1] length)
            <float[5] table = {0, 1, 2, 3, 4}> {
            y = Identity(x)
            rows = Gather(table, ids)
            mask = Identity(attention_mask)
            image = Identity(masked_image)
            length = Identity(seq_len)
        }",
        "",
    );
    for (name, flags) in [("a", "--seed 1"), ("b", "--seed 1 --streams 2 --warmup 0"), ("c", "--seed 2")] {
        let line =
            format!("real-data -o {name}.npz m.onnx --input_data rand,rand,rand,rand,rand -n 6 {flags}");
        scratch.run(&line).succeeds();
    }
    assert_eq!(scratch.read("a.npz"), scratch.read("b.npz"));
    scratch.python(
        "
        a, c = np.load('a.npz'), np.load('c.npz')
        assert len(np.unique([a['y'], c['y'], a['image']])) > 1100 and 0 <= a['y'].min() and a['y'].max() < 1
        assert set(a['rows'].flat) == {0, 1, 2, 3, 4}
        assert (a['mask'] == 1).all() and (a['length'] == 64).all()
        ",
    );
}

#[test]
fn a_failure_on_random_integers_names_the_input_that_needs_data() {
    let scratch = Scratch::with_model(
        "g (float[101] x, int64[2] target) => (float[A,B] y) { y = Reshape(x, target) }",
        "np.save('target.npy', [101, 1])",
    );
    for bench in BENCHMARKS {
        scratch
            .run(&format!("{bench} m.onnx"))
            .fails(2, &["'target'", "real data", "--input_data target=FILE"]);
        scratch.run(&format!("{bench} m.onnx --input_data target=target.npy --anchor x")).succeeds();
    }
}
