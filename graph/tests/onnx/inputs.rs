use accelrig_feeds::{DType, Dim, TensorSpec};
use accelrig_testkit::assert_refused;

use crate::python::{Scratch, minilm, model};

#[test]
fn minilm_indexes_its_embeddings_whether_quantised_or_not() {
    for (file, is_quantised) in [("model.onnx", false), ("model_quantized.onnx", true)] {
        let model = minilm(file);
        let limits = ["input_ids", "token_type_ids", "attention_mask"].map(|input| model.index_limit(input));
        assert_eq!(limits, [Some(30522), Some(2), None]);
        assert_eq!((model.float_type(), model.is_quantised()), (Some(DType::F32), is_quantised));
    }
}

#[test]
fn inputs_leave_out_weights_and_keep_what_is_known_of_shapes() {
    let model = Scratch::new().edited(
        "g (int32[n, 0, 1, 1, ?] x, float[1] w, bool[] any) => (int32[] y) <float[1] w = {1}> { y = Abs(x) }",
        "
        dims = model.graph.input[0].type.tensor_type.shape.dim
        dims[2].dim_value, dims[3].dim_param = -1, ''",
    );
    let dims = vec![Dim::Named("n".into()), Dim::Fixed(0), Dim::Unknown, Dim::Unknown, Dim::Unknown];
    let expected = [
        TensorSpec { name: "x".into(), dtype: DType::I32, dims: Some(dims) },
        TensorSpec { name: "any".into(), dtype: DType::Bool, dims: None },
    ];
    assert_eq!(model.inputs().unwrap(), expected);
}

#[test]
fn unsupported_types_are_named() {
    let model = model("g (string[1] words) => (seq(string[1]) list) { list = SequenceConstruct(words) }");
    assert_refused(model.inputs(), "input \"words\": its element type, string,");
    assert_refused(model.outputs(), "output \"list\": it is a sequence");
}

#[test]
fn indices_are_followed_to_the_smallest_table() {
    let model = model(
        "g (int32[2] both, int64[2] hot, int64[4, 1] nd, int64[2] summed, int64[2] free, int64[2] inner,
            float[7, 5] fixed, float[n] open, bool flag) => (float[] a)
        <int8[3] packed = {1, 2, 3}, float scale = {1}, float[2] values = {0, 1}> {
            wide = Cast<to = 7>(both)
            joined = Concat<axis = 0>(wide, wide)
            a = Gather(fixed, joined)
            table = DequantizeLinear(packed, scale)
            b = GatherElements(table, wide)
            depth = Constant<value_int = 11>()
            c = OneHot(hot, depth, values)
            d = GatherND(fixed, nd)
            shifted = Add(summed, summed)
            e = Gather(fixed, shifted)
            f = Gather(open, free)
            h = If(flag) <then_branch = p () => (float[] t) { t = Gather<axis = -1>(fixed, inner) },
                          else_branch = q () => (float[] u) { u = Abs(fixed) }>
            i = Mod(free, joined)
        }",
    );
    let limits = ["both", "hot", "nd", "summed", "free", "inner"].map(|input| model.index_limit(input));
    assert_eq!(limits, [Some(3), Some(11), Some(7), None, None, Some(5)]);
    assert!(model.is_divisor("both") && !model.is_divisor("free"));
}

#[test]
fn the_float_type_follows_the_weights_and_then_the_signature() {
    let models = Scratch::new().open_all([
        "g (float x) => (float y) <float16[3] w = {1, 2, 3}, float a = {1}, float b = {1}> { y = Abs(x) }",
        "g (double x) => (double y) <int64[3] w = {1, 2, 3}> { y = Abs(x) }",
        "g (int64 x) => (int64 y) { y = Abs(x) }",
    ]);
    assert_eq!(models.map(|model| model.unwrap().float_type()), [Some(DType::F16), Some(DType::F64), None]);
}
