//! Damaged frozen graphs. Whole ones are judged by TensorFlow itself, in the tests of the commands.

use accelrig_graph::TfGraph;
use accelrig_testkit::protobuf::{nested, number};
use accelrig_testkit::{corrupted, oracles, runner};

fn node(name: &str, op: &str, inputs: &[&str], attributes: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let inputs = inputs.iter().flat_map(|input| nested(3, input));
    let attributes =
        attributes.iter().flat_map(|(key, value)| nested(5, [nested(1, key), nested(2, value)].concat()));
    nested(1, [nested(1, name), nested(2, op), inputs.chain(attributes).collect()].concat())
}

#[test]
fn damaged_graphs_are_refused_or_outlined_and_cut() {
    let pair = nested(2, number(1, 2));
    let whole = [
        node("x", "Placeholder", &[], &[("dtype", number(6, 3)), ("shape", nested(7, &pair))]),
        node(
            "w",
            "Const",
            &[],
            &[("value", nested(8, [number(1, 3), nested(2, &pair), number(7, 1)].concat()))],
        ),
        node("e", "Enter", &["x"], &[]),
        node("m", "Merge", &["e", "n"], &[]),
        node("s", "Switch", &["m", "w"], &[]),
        node("n", "NextIteration", &["s:1", "^e"], &[]),
        node("o", "Exit", &["s"], &[]),
        node("y", "Unpack", &["o"], &[("num", number(3, 2))]),
    ]
    .concat();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("graph.pb");
    std::fs::write(&path, &whole).unwrap();
    assert_eq!(TfGraph::open(&path).unwrap().outline().unwrap().output_names(), ["y:0", "y:1"]);
    let property = |content: Vec<u8>| {
        std::fs::write(&path, content).unwrap();
        oracles::graph_def::check(&path);
        Ok(())
    };
    runner(2000).run(&corrupted(&whole, whole.len()), property).unwrap();
}
