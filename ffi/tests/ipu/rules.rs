//! The double catches a caller that breaks each of its rules.

use std::process::Command;

use accelrig_testkit::ipu::Sdk;

use crate::support::executable;

#[test]
fn the_double_reports_each_broken_rule() {
    let sdk = Sdk::install();
    let (program, model) = (sdk.scratch.join("misuse"), executable(&sdk, 1, 1));
    let mut compiler = Command::new("g++");
    compiler.current_dir(&sdk.root).args(["-std=c++17", "-pthread", "-Iinclude", "-o"]).arg(&program);
    compiler.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ipu/misuse.cpp"));
    assert!(compiler.args(["-Llib", "-lmodel_runtime", "-lpopef"]).status().unwrap().success());

    for (misuse, complaint) in [
        ("none", None),
        ("main before load", Some("before the load programs")),
        ("no device", Some("with no device")),
        ("wrong size", Some("not the size of its anchor")),
        ("overfill", Some("overfilled")),
        ("two threads", Some("two threads at once")),
        ("after disconnect", Some("after disconnectAll")),
        ("work in a callback", Some("inside a callback")),
        ("reuse", Some("freed or reused")),
        ("destroy", Some("destroyed during a run")),
        ("leak", Some("leaked")),
    ] {
        let sdk = Sdk::install();
        let mut child = Command::new(&program);
        child.arg(&model).arg(misuse).envs(sdk.env()).env("LD_LIBRARY_PATH", sdk.root.join("lib"));
        let (output, violations) = (child.output().unwrap(), sdk.violations());
        match complaint {
            None => assert!(violations.is_empty() && output.stdout == b"5 -1\n", "{output:?}"),
            Some(words) => assert!(violations.iter().any(|it| it.contains(words)), "{misuse}: {output:?}"),
        }
    }
}
