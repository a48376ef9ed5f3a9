use accelrig_feeds::{Tensor, f16};
use accelrig_testkit::assert_refused;

use crate::python::Scratch;

#[test]
fn every_way_of_storing_a_weight_is_read() {
    let model = Scratch::new().edited(
        r#"g (float x) => (float y)
        <float[2, 2] typed = {0, 5, 0, 7}, float[4] flat = {0, 5, 0, 7}, string[1] words = {"a"}> {
            y = Abs(x)
            big = Constant<value_int = 9007199254740993>()
            list = Constant<value_floats = [1.5, 2.5]>()
        }"#,
        "
        model.graph.initializer.extend([
            numpy_helper.from_array(np.float32([[0, 5], [0, 7]]), 'raw'),
            numpy_helper.from_array(np.float32([[0, 5], [0, 8]]), 'changed'),
            helper.make_tensor('half', TensorProto.FLOAT16, [1], [1.5]),
        ])
        for name, indices in ('linear', [1, 3]), ('pairs', [[0, 1], [1, 1]]), ('outside', [1, 4]):
            values, places = numpy_helper.from_array(np.float32([5, 7]), name), np.int64(indices)
            sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(places), [2, 2])
            model.graph.sparse_initializer.append(sparse)",
    );
    let weight = |name| model.weight(name).unwrap().unwrap();
    for name in ["typed", "raw", "linear", "pairs"] {
        assert_eq!(weight(name), Tensor::from_slice(&[2, 2], &[0f32, 5., 0., 7.]).unwrap(), "{name}");
        assert!(model.same_weight_bytes("raw", &model, name).unwrap(), "{name}");
    }
    for name in ["changed", "flat", "words"] {
        assert!(!model.same_weight_bytes("raw", &model, name).unwrap(), "{name}");
    }
    assert_eq!(weight("half"), Tensor::from_slice(&[1], &[f16::from_f32(1.5)]).unwrap());
    assert_eq!(weight("big"), Tensor::from_slice(&[], &[(1i64 << 53) + 1]).unwrap());
    assert_eq!(weight("list"), Tensor::from_slice(&[2], &[1.5f32, 2.5]).unwrap());
    assert_eq!(model.weight_names().len(), 11);
    assert_eq!(model.weight("y").unwrap(), None);
    assert_refused(model.weight("outside"), "weight \"outside\": its sparse indices");
    assert_refused(model.weight("words"), "string");
    assert_refused(model.same_weight_bytes("raw", &model, "y"), "no weight \"y\"");
}
