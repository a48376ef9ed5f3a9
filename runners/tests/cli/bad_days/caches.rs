//! A set-up that is cut short.

use super::{compile, with_fault};
use crate::support::Scratch;

#[test]
fn a_runtime_that_was_partly_unpacked_is_never_used_and_is_set_up_again() {
    let scratch = Scratch::new();
    compile(&scratch, "faults");
    scratch.python(
        "
        import pip, venv
        venv.create('bare', symlinks=True)
        os.symlink(Path(pip.__file__).parent, next(Path('bare/lib').glob('python*/site-packages')) / 'pip')
        ",
    );
    let run = |line: &str| {
        let bare = "unset ORT_DYLIB_PATH ACCELRIG_OFFLINE LD_LIBRARY_PATH PYTHONPATH
            export ACCELRIG_CACHE=written PATH=$PWD/bare/bin:$PATH";
        scratch.run(&format!("{bare}; {line} || exit"))
    };
    let (set_up, offline) =
        ("accelrig setup onnxruntime", "ACCELRIG_OFFLINE=1 bench-callbacks examples/digits.popef");
    // The library takes hundreds of writes.
    run(&format!("{} {set_up}", with_fault("full", 50))).fails(3, &["written", "No space left"]);
    assert_eq!(scratch.list("written"), ["onnxruntime.lock"]);
    run(&format!("{} {set_up}", with_fault("KILL", 50))).exits(137);
    run(offline).fails(3, &[set_up]);
    run(&format!("{set_up} >/dev/full")).fails(3, &["standard output"]);
    run(offline).succeeds();
    assert!(!scratch.list("written").iter().any(|name| name.starts_with('.')));
}
