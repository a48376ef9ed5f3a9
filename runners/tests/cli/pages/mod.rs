//! `--html` and `accelrig report`, looked at in headless Chromium.

mod accuracy;
mod bench;
mod capacity;
mod every_page;
mod fix;
mod saving;

use crate::support::Scratch;

/// Results whose figures do not depend on this machine's load.
const COPY_STORED: &str = "cp \"$REPOSITORY\"/runners/tests/stored/v1/*.json .";

/// Runs a script that has the names of `browser.py` too.
#[track_caller]
fn browse(scratch: &Scratch, script: &str) {
    scratch.write("browser.py", include_str!("browser.py"));
    scratch.write("legibility.js", include_str!("legibility.js"));
    let indent = script.lines().nth(1).map_or("", |line| &line[..line.len() - line.trim_start().len()]);
    scratch.python(&format!("{indent}from browser import *\n{script}"));
}

/// `bad.onnx` has three wrong elements in the middle node's weight. The arguments are Python expressions.
fn damaged_model(node_names: &str, tensor_name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.python(&format!(
        "
        h, nodes, middle = onnx.helper, {node_names}, {tensor_name}
        for path, errors in [('good.onnx', [0, 0, 0]), ('bad.onnx', [0.75, 3, -3.5])]:
            bias = np.ones(16, 'float32')
            bias[:3] += errors
            steps = [('Abs', ['x'], ['a']), ('Add', ['a', 'bias'], [middle]), ('Neg', [middle], ['y'])]
            ends = [[h.make_tensor_value_info(name, 1, [1, 16])] for name in 'xy']
            body = [h.make_node(*step, name=name) for step, name in zip(steps, nodes)]
            graph = h.make_graph(body, 'g', *ends, [numpy_helper.from_array(bias, 'bias')])
            onnx.save(h.make_model(graph, ir_version=10, opset_imports=[h.make_opsetid('', 18)]), path)
        "
    ));
    scratch.run("compare good.onnx bad.onnx --json c.json --html c.html").exits(1);
    scratch
}

fn scoped_model() -> Scratch {
    damaged_model("['/stem/Abs', '/block/inner/Add', '/head/Neg']", "'sum'")
}
