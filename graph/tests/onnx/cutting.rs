use std::collections::HashMap;

use accelrig_feeds::{DType, TensorSpec};
use accelrig_graph::OnnxModel;
use accelrig_testkit::assert_refused;

use crate::python::{Scratch, minilm, model, names};

pub const CONTROL_FLOW: &str = r#"
    g (float[3] x, bool flag, float[3, 3] rows) => (float[3] y) <float[3] w = {1, 2, 3}, int64 trips = {2}> {
        outer = Relu(x)
        deep = Neg(x)
        bias = Constant<value_floats = [0.5, 0.25, 2.0]>()
        chosen = If(flag) <
            then_branch = a () => (float[3] t) { t = Add(outer, w) },
            else_branch = b () => (float[3] e) { e = Sub(outer, bias) }>
        looped = Loop(trips, "", chosen) <body = c (int64 i, bool go, float[3] sum) => (bool on, float[3] next) {
            on = Identity(go)
            next = If(flag) <
                then_branch = d () => (float[3] t2) { t2 = local.Twice(deep) },
                else_branch = f () => (float[3] e2) { e2 = Mul(sum, w) }>
        }>
        scanned = Scan(looped, rows) <num_scan_inputs = 1, body = h (float[3] state, float[3] row) => (float[3] new) {
            new = Sum(state, row, outer)
        }>
        y = local.Twice(scanned)
    }
    <domain: "local", opset_import: ["": 18]> Plus (a, b) => (c) { c = Add(a, b) }
    <domain: "local", opset_import: ["": 18, "local": 1]> Twice (a) => (b) { b = local.Plus(a, a) }
    <domain: "local", opset_import: ["": 18]> Unused (a) => (b) { b = Abs(a) }"#;

/// Cuts out each node, with all that it needs and that is not `available`, and has ONNX Runtime compare.
fn assert_cuts_reproduce(model: &OnnxModel, available: impl Fn(&str) -> bool) -> Scratch {
    let scratch = Scratch::new();
    let tensors: Vec<String> = model.nodes().iter().flat_map(|node| node.outputs()).cloned().collect();
    model.sorted().exposing(&tensors).save(scratch.path("exposed.onnx")).unwrap();
    let listing = scratch.python(
        "
        values = oracle.run_on_seeded_inputs('exposed.onnx')
        np.savez('values.npz', **values)
        oracle.print_specs(values)",
    );
    let specs: HashMap<&str, TensorSpec> = (listing.lines())
        .map(|line| {
            let fields: Vec<&str> = line.split('\t').collect();
            let dtype = DType::from_onnx_code(fields[1].parse().unwrap()).unwrap();
            let shape: Vec<usize> = fields[2..].iter().map(|size| size.parse().unwrap()).collect();
            (fields[0], TensorSpec::fixed(fields[0], dtype, &shape))
        })
        .collect();
    let specs_of =
        |names: &[String]| names.iter().map(|name| specs[name.as_str()].clone()).collect::<Vec<_>>();

    for (number, node) in model.nodes().iter().enumerate() {
        let nodes = model.nodes_between(node.outputs(), &available);
        let mut inputs: Vec<String> =
            nodes.iter().flat_map(|&node| model.nodes()[node].reads()).cloned().collect();
        inputs.retain(|name| !model.is_weight(name) && (available(name) || model.producer(name).is_none()));
        inputs.sort();
        inputs.dedup();
        let cut = model.cut(&nodes, &specs_of(&inputs), node.outputs()).unwrap();
        cut.with_output_specs(&specs_of(node.outputs()))
            .save(scratch.path(&format!("cut_{number}.onnx")))
            .unwrap();
    }
    let checked = scratch.python(" print(oracle.check_cuts(pathlib.Path(), dict(np.load('values.npz'))))");
    assert_eq!(checked, model.nodes().len().to_string());
    scratch
}

#[test]
fn every_node_of_minilm_replays_alone() {
    assert_cuts_reproduce(&minilm("model.onnx"), |_| true);
}

#[test]
fn bodies_and_functions_take_along_what_they_need_and_no_more() {
    let model = model(CONTROL_FLOW);
    assert_eq!(model.nodes()[4].reads(), ["trips", "chosen", "flag", "deep", "w"]);
    assert_cuts_reproduce(&model, |_| false);
    assert_cuts_reproduce(&model, |_| true).python(
        "
        first, last = onnx.load('cut_0.onnx'), onnx.load('cut_6.onnx')
        assert not first.functions and not first.graph.initializer and len(first.opset_import) == 1
        assert [function.name for function in last.functions] == ['Plus', 'Twice']",
    );
}

#[test]
fn an_unsorted_model_with_an_output_fed_in_place_of_its_own_is_cut() {
    let model = model(
        "g (float[4] x) => (float[2] y) { y = Sub(left, right)  left, right = Split<num_outputs = 2>(x) }",
    );
    let inputs = [TensorSpec::fixed("x", DType::F32, &[4]), TensorSpec::fixed("left", DType::F32, &[2])];
    let scratch = Scratch::new();
    model.cut(&[1, 0], &inputs, &names(&["y"])).unwrap().save(scratch.path("cut.onnx")).unwrap();
    let run =
        " print(oracle.run('cut.onnx', dict(x=np.float32([1, 2, 3, 4]), left=np.float32([10, 20])))['y'])";
    assert_eq!(scratch.python(run), "[ 7. 16.]");
    assert_refused(model.cut(&[0], &inputs, &names(&["left"])), "both take \"left\"");
}

#[test]
fn old_models_list_their_weights_as_inputs() {
    let text = r#"<ir_version: 3, opset_import: ["": 8]>
        g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"#;
    assert_cuts_reproduce(&model(text), |_| true);
}

#[test]
fn an_input_overrides_a_weight_and_outputs_lose_their_shapes() {
    let model = model("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }");
    let inputs = ["x", "w"].map(|name| TensorSpec::fixed(name, DType::F32, &[5]));
    let cut = model.cut(&[0], &inputs, &names(&["y"])).unwrap();
    assert_eq!(cut.inputs().unwrap(), inputs);
    assert_eq!(cut.outputs().unwrap(), [TensorSpec { name: "y".into(), dtype: DType::F32, dims: None }]);
    assert_refused(model.cut(&[0], &inputs[1..], &names(&["y"])), "needs \"x\"");
    assert_refused(model.cut(&[1], &inputs, &names(&["y"])), "no node number 1");
}

#[test]
fn the_search_stops_at_available_tensors_but_not_at_the_outputs() {
    let model = model(CONTROL_FLOW);
    assert_eq!(model.nodes_between(&names(&["looped"]), |_| true), [4]);
    assert_eq!(model.nodes_between(&names(&["looped"]), |name| name == "outer"), [1, 3, 4]);
    assert_eq!(model.nodes_between(&names(&["bias", "x"]), |_| true), [2]);
}

#[test]
fn a_tensor_is_exposed_once() {
    let exposed = model(CONTROL_FLOW).exposing(&names(&["deep", "", "y", "deep"]));
    assert_eq!(exposed.output_names(), ["y", "deep"]);
}
