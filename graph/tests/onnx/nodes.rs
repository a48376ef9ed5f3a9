use accelrig_feeds::{DType, TensorSpec};
use accelrig_graph::{Node, OnnxModel};
use accelrig_testkit::assert_refused;

use crate::python::{Scratch, model, names};

fn node_names(model: &OnnxModel) -> Vec<&str> {
    model.nodes().iter().map(Node::name).collect()
}

#[test]
fn nodes_are_sorted_and_named_by_their_place_in_the_file() {
    let model = model(
        "g (float[2] x) => (float[2] y) {
            y = Add(b, d)
            a = Relu(x)
            [Relu_1] b = Neg(a)
            [twin] c = Abs(x)
            [twin] d = Abs(c)
        }",
    );
    let expected = ["Relu_1_999", "Relu_1", "twin", "twin_999", "Add_0"];
    assert_eq!(node_names(&model), expected);
    assert_eq!((model.producer("y"), model.producer("x")), (Some(4), None));

    let scratch = Scratch::new();
    model.sorted().save(scratch.path("sorted.onnx")).unwrap();
    scratch.python(" onnx.checker.check_model('sorted.onnx')");
    assert_eq!(node_names(&OnnxModel::open(scratch.path("sorted.onnx")).unwrap()), expected);
}

#[test]
fn broken_graphs_are_refused() {
    let [cycle, undefined, twice, no_output] = Scratch::new().open_all([
        "g (float x) => (float y) { [after] y = Abs(a)  [one] a = Add(x, b)  [two] b = Abs(a) }",
        "g (float x) => (float y) { y = Abs(ghost) }",
        "g (float x) => (float y) { y = Abs(x)  y = Neg(x) }",
        "g (float x) => (float y) { z = Abs(x) }",
    ]);
    assert_refused(cycle, "cycle through node \"one\"");
    assert_refused(undefined, "node \"Abs_0\" reads \"ghost\"");
    assert_refused(twice, "\"y\" is defined twice");
    assert_refused(no_output, "output \"y\" is computed by no node");
}

#[test]
fn omitted_slots_stay_but_are_not_read() {
    let model = model(r#"g (float[2] x) => (float[2] y) { y = Clip(x, "", x) }"#);
    assert_eq!(model.nodes()[0].inputs(), ["x", "", "x"]);
    assert_eq!(model.nodes()[0].reads(), ["x"]);
}

/// Recursion would overflow the stack here, and work in proportion to the model for each cut take hours.
#[test]
fn a_reversed_chain_of_100_000_namesakes_is_sorted_and_cut() {
    const LENGTH: usize = 100_000;
    let model = Scratch::new().edited(
        &format!("g (float t0) => (float t{LENGTH}) {{}}"),
        &format!(
            " for n in range({LENGTH}, 0, -1):
                model.graph.node.add(op_type='Identity', name='same', input=[f't{{n - 1}}'], output=[f't{{n}}'])"
        ),
    );
    assert_eq!(model.nodes_between(&names(&["t100000"]), |_| false).len(), LENGTH);
    assert_eq!(model.index_limit("t0"), None);
    for (number, node) in model.nodes().iter().enumerate() {
        let input = TensorSpec::fixed(format!("t{number}"), DType::F32, &[]);
        model.cut(&[number], &[input], node.outputs()).unwrap();
    }
}

#[test]
fn randomness_is_found_in_bodies_and_functions() {
    let model = model(
        r#"g (float[2] x, bool mode) => (float[2] a) <bool off = {0}, bool on = {1}> {
            [direct] a = RandomUniformLike(x)
            b = Dropout(x)
            c = Dropout(x, "", off)
            [training] d = Dropout(x, "", on)
            [undecided] e = Dropout(x, "", mode)
            [body] f = If(mode) <then_branch = p () => (float[2] t) { t = Bernoulli(x) },
                                 else_branch = q () => (float[2] u) { u = Abs(x) }>
            h = If(mode) <then_branch = r () => (float[2] v) { v = Dropout(x, "", off) },
                          else_branch = s () => (float[2] w) { w = Abs(x) }>
            [called] i = local.Outer(x)
            j = local.Endless(x)
        }
        <domain: "local"> Outer (a) => (b) { b = local.Inner(a) }
        <domain: "local"> Inner (a) => (b) { b = RandomNormalLike(a) }
        <domain: "local"> Endless (a) => (b) { b = local.Endless(a) }"#,
    );
    let random: Vec<&str> = model.nodes().iter().filter(|node| node.is_random()).map(Node::name).collect();
    assert_eq!(random, ["direct", "training", "undecided", "body", "called"]);
}

#[test]
fn differences_are_put_in_words() {
    let model = model(
        r#"g (float[2] x) => (float[2] a) {
            a = Pool<axis = -1, pads = [0, 0], mode = "edge", alpha = 0.5>(x)
            b = Pool<alpha = 0.25, pads = [0, 1], axis = -1>(x)
            c = com.microsoft.Gelu(x)
            d = Constant<value = float[2] one {1, 2}>()
            e = Constant<value = float[2] other {1, 2}>()
            f = Constant<value = float[2] one {1, 3}>()
        }"#,
    );
    let differences = |ours: usize, theirs: usize| model.nodes()[ours].differences(&model.nodes()[theirs]);
    let expected = [
        "attribute alpha is 0.25, not 0.5",
        "attribute mode is unset, not \"edge\"",
        "attribute pads is [0, 1], not [0, 0]",
    ];
    assert_eq!(differences(0, 1), expected);
    assert_eq!(differences(0, 2), ["the operator is com.microsoft.Gelu, not Pool"]);
    assert!(differences(3, 4).is_empty());
    assert_eq!(differences(3, 5), ["attribute value differs"]);
    assert_eq!(["axis", "pads"].map(|name| model.nodes()[0].int_attribute(name)), [Some(-1), None]);
}

#[test]
fn an_operator_converts_only_to_the_types_that_the_standard_gives_it() {
    let scratch = Scratch::new();
    let lacking = scratch.python(
        "
        latest = onnx.defs.onnx_opset_version()
        ops = sorted({it.name for it in onnx.defs.get_all_schemas() if not it.domain})
        nodes = [helper.make_node(op, ['x'], [f'y{n}']) for n, op in enumerate(ops)]
        x = helper.make_tensor_value_info('x', TensorProto.FLOAT, [1])
        onnx.save(helper.make_model(helper.make_graph(nodes, 'g', [x], [x])), 'all.onnx')
        for position, op in enumerate(ops):
            for opset in (it for it in range(9, latest + 1) if onnx.defs.has(op, it)):
                schema = onnx.defs.get_schema(op, opset)
                ends = [*schema.inputs[: 1 if op in ('Resize', 'Upsample') else None], *schema.outputs]
                ends = [it for it in ends if 'tensor(float)' in it.types and it.name not in ('Mean', 'InvStdDev')]
                for name in ['float16', 'bfloat16']:
                    if any(f'tensor({name})' not in it.types for it in ends):
                        print(position, opset, name)
        ",
    );
    let model = accelrig_graph::OnnxModel::open(scratch.path("all.onnx")).unwrap();
    assert!(lacking.lines().count() > 500);
    for line in lacking.lines() {
        let [position, opset, name] = Vec::from_iter(line.split(' '))[..] else { panic!("{line}") };
        let (node, dtype) =
            (&model.nodes()[position.parse::<usize>().unwrap()], DType::from_name(name).unwrap());
        assert!(!node.converts_to(dtype, opset.parse().unwrap()), "{} {line}", node.op());
    }
}
