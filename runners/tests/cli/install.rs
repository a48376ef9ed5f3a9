//! Installing as docs/install.md says, and then working as an ordinary user, away from the checkout.

mod module;
mod user;

use std::path::Path;
use std::sync::LazyLock;

use accelrig_testkit::repository;

use crate::documents::{INSTALL_GUIDE, PYTHON_GUIDE, commands_of};
use crate::support::{Run, Scratch};
use user::User;

const BINARIES: [&str; 6] =
    ["accelrig", "bench-callbacks", "bench-queues", "compare", "offline-dump", "real-data"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The same in every run, so that nothing piles up here or in cargo's home.
const BUILDS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/install");

/// Runs lines in `$BUILDS`, one build at a time. `$COMPILED` is the folder in which the tests were built.
fn build(scratch: &Scratch, lines: &str) -> Run {
    let compiled = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    scratch.run(&format!(
        r#"BUILDS={BUILDS:?} COMPILED={compiled:?}; mkdir -p "$BUILDS"; cd "$BUILDS"; exec 9>lock; flock 9
        {lines}"#
    ))
}

/// The guide's blocks, in its order.
struct Guide {
    build: String,
    install: String,
    upgrade: String,
    uninstall: String,
    cargo_install: String,
    cargo_uninstall: String,
    first_run: String,
    collect: String,
    install_offline: String,
}

static GUIDE: LazyLock<Guide> = LazyLock::new(|| {
    let mut blocks = commands_of(INSTALL_GUIDE).into_iter();
    let mut next = || blocks.next().unwrap();
    let guide = Guide {
        build: next(),
        install: next(),
        upgrade: next(),
        uninstall: next(),
        cargo_install: next(),
        cargo_uninstall: next(),
        first_run: next(),
        collect: next(),
        install_offline: next(),
    };
    assert_eq!(blocks.next(), None, "no test runs this block");
    guide
});

/// The path of the wheel.
static WHEEL: LazyLock<String> = LazyLock::new(|| {
    // With a target folder of its own, cargo leaves the binaries that other tests are running alone.
    let lines = format!(
        r#"export CARGO_BUILD_BUILD_DIR=$COMPILED CARGO_TARGET_DIR=$BUILDS/wheel
        cd "$REPOSITORY"; {} --profile dev --out "$BUILDS/dist""#,
        GUIDE.build
    );
    build(&Scratch::new(), &lines).succeeds().stdout.trim_end().to_owned()
});

/// With the cache empty, `prefix` must put the binaries in `folder` on `PATH`.
fn check_the_main_job(user: &User, prefix: &str, folder: &str) {
    for name in BINARIES {
        let path = format!("{folder}/{name}");
        assert!(user.scratch.read(&path).starts_with(b"\x7fELF"), "{path} is not a native program");
        user.run(&format!("{prefix} command -v {name}; {name} --version"))
            .succeeds()
            .prints(&path)
            .prints(VERSION);
    }
    user.run(&format!("{prefix} {}", GUIDE.first_run))
        .succeeds()
        .remarks("Setting up ONNX Runtime")
        .prints("items / sec");
    assert!(user.scratch.list(".cache/accelrig").iter().any(|name| name.starts_with("onnxruntime-")));
    user.run(&format!(
        "{prefix} cd digits
        bench-queues digits.onnx -n 10
        offline-dump --model_path digits.onnx -o dumps
        compare digits.onnx dumps/*
        real-data -o out.npz digits.popef feed.popef"
    ))
    .succeeds();
    user.scratch.python(
        "
        answers = np.load('digits/out.npz')['probabilities'].argmax(-1).ravel()
        assert np.mean(answers == np.loadtxt('digits/labels.txt')) > 0.9
        ",
    );
}

/// Version 0.0.1, with a command to be replaced and a module to be removed.
const OLDER_WHEEL: &str = r"
    import zipfile
    files = {
        'accelrig/dropped.py': '',
        'accelrig-0.0.1.data/scripts/accelrig': '#!/bin/sh\n',
        'accelrig-0.0.1.dist-info/METADATA': 'Metadata-Version: 2.1\nName: accelrig\nVersion: 0.0.1\n',
        'accelrig-0.0.1.dist-info/WHEEL': 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n',
    }
    record = 'accelrig-0.0.1.dist-info/RECORD'
    files[record] = ''.join(f'{name},,\n' for name in [*files, record])
    with zipfile.ZipFile('accelrig-0.0.1-py3-none-any.whl', 'w') as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    ";

#[test]
fn the_wheel_installs_runs_upgrades_and_uninstalls() {
    let user = User::new();
    user.scratch.run(&format!("mkdir dist; cp {0:?} {0:?}.sha256 dist", *WHEEL)).succeeds();
    let activate = "source env/bin/activate;";
    let active = |line: &str| user.run(&format!("{activate} {line}"));
    user.run("python3 -m venv env; env/bin/pip install numpy; find env | sort >before").succeeds();

    user.run(&GUIDE.install)
        .succeeds()
        .prints(".whl: OK")
        .prints(&format!("Version: {VERSION}"))
        .prints("Requires: numpy");
    check_the_main_job(&user, activate, "env/bin");
    let snippets = active(&format!("mkdir guide; cd guide\n{}", commands_of(PYTHON_GUIDE).join("\n")));
    assert_eq!(snippets.succeeds().stdout.matches("[[").count(), 4, "{}", snippets.stdout);

    user.scratch
        .write("released.py", std::fs::read(repository().join("scripts/released/python_items.py")).unwrap());
    active("python released.py").succeeds();

    user.scratch.python(OLDER_WHEEL);
    active("pip install accelrig-0.0.1-*.whl; pip show accelrig").succeeds().prints("Version: 0.0.1");
    active(&GUIDE.upgrade).succeeds();
    active("accelrig --version").succeeds().prints(VERSION);
    active("python -c 'import accelrig.popef, accelrig.dropped'").exits(1).remarks("'accelrig.dropped'");

    active(&GUIDE.uninstall).succeeds();
    user.run("find env | sort | diff before -").succeeds();

    active(&GUIDE.collect).succeeds();
    active(&format!("rm -r .cache; unset PIP_FIND_LINKS\n{}", GUIDE.install_offline)).succeeds();
    // Not activated, and with no other Python: the environment's package serves, and so does its pip.
    let by_path = |line: &str| user.run(&format!("export PATH=/nowhere; {line}"));
    by_path("ACCELRIG_OFFLINE=1 env/bin/accelrig devices").succeeds().prints("-packages/onnxruntime/capi");
    by_path("ACCELRIG_OFFLINE=1 env/bin/bench-callbacks digits/digits.popef").succeeds();
    by_path("env/bin/accelrig setup onnxruntime").succeeds().remarks("Setting up ONNX Runtime");
}

#[test]
fn the_wheel_says_what_it_holds_and_where_it_runs() {
    let script = format!(
        r#"
        import email, re, zipfile
        name, version = {:?}, {VERSION:?}
        zipfile.ZipFile(name).extractall("wheel")
        about, scripts = Path(f"wheel/accelrig-{{version}}.dist-info"), Path(f"wheel/accelrig-{{version}}.data/scripts")
        assert email.message_from_string((about / "METADATA").read_text())["License-Expression"] == "Apache-2.0"
        assert "Apache License" in (about / "licenses/LICENSE").read_text()
        others = (about / "licenses/THIRD-PARTY-LICENSES.txt").read_text()
        assert all(f"\n{{crate}} " in others for crate in ["clap", "pyo3", "capnp"])
        assert "Permission is hereby granted" in others and "\nproptest " not in others
        assert sorted(os.listdir(scripts)) == {BINARIES:?}
        sources = [it.name for it in Path(os.environ["REPOSITORY"], "python/accelrig").iterdir() if it.is_file()]
        assert sorted(os.listdir("wheel/accelrig")) == sorted([*sources, "_native.abi3.so"]) and "py.typed" in sources

        programs = [*scripts.iterdir(), "wheel/accelrig/_native.abi3.so"]
        listing = subprocess.check_output(["readelf", "--wide", "--sections", "--dyn-syms", *programs], text=True)
        glibc = max(map(int, re.findall(r"@GLIBC_2\.(\d+)", listing)))
        assert name.endswith(f"-cp310-abi3-manylinux_2_{{glibc}}_{{os.uname().machine}}.whl"), (name, glibc)
        assert ".symtab" not in listing and ".debug_info" not in listing
        "#,
        *WHEEL
    );
    Scratch::new().python(&script);
}

/// Makes `repository` hold the working tree as it is. With a fixed date, the same tree makes the same commit.
const COMMIT_WORKING_TREE: &str = "(
    rm -rf repository; mkdir repository
    export GIT_DIR=$PWD/repository GIT_WORK_TREE=$REPOSITORY GIT_INDEX_FILE=$PWD/repository/index
    export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test,DATE=2000-01-01T00:00Z}
    git init --quiet; git add --all; git commit --quiet --message 'The working tree'
)";

/// A target folder with only the dependencies compiled. Given our crates too, cargo would install those:
/// it does not look for changes in its own git checkouts.
const LINK_DEPENDENCIES: &str = r#"
    export CARGO_TARGET_DIR=$BUILDS/cargo CARGO_BUILD_BUILD_DIR=$BUILDS/cargo CARGO_INCREMENTAL=0
    rm -rf cargo; mkdir -p cargo/debug/deps; trap 'rm -rf "$BUILDS/cargo"' EXIT
    if [ -d "$COMPILED/debug/deps" ]; then
        cp -a "$COMPILED"/debug/{.fingerprint,build} cargo/debug
        find "$COMPILED/debug/deps" -name 'lib*' ! -name '*accelrig*' -exec ln -t cargo/debug/deps {} +
    fi"#;

#[test]
fn cargo_installs_from_a_git_url() {
    let user = User::new();
    let place = format!("export CARGO_INSTALL_ROOT={:?} CARGO_TERM_COLOR=never", user.scratch.path(".cargo"));
    let install = format!("{place}; cd repository; {} --debug", GUIDE.cargo_install);
    build(&user.scratch, &[COMMIT_WORKING_TREE, LINK_DEPENDENCIES, &install].join("\n"))
        .succeeds()
        .remarks("Compiling accelrig-feeds v")
        .remarks("Compiling accelrig v");
    assert_eq!(user.scratch.list(".cargo/bin"), BINARIES);
    check_the_main_job(&user, "PATH=$PWD/.cargo/bin:$PATH;", ".cargo/bin");
    user.scratch.run(&format!("{place}; {}", GUIDE.cargo_uninstall)).succeeds();
    assert!(user.scratch.list(".cargo/bin").is_empty());
}

#[test]
fn a_python_beside_the_program_is_run_only_in_an_environment() {
    let scratch = Scratch::new();
    scratch.write("python3", "#!/bin/sh\ntouch \"$0.ran\"; exit 1");
    scratch.run("mkdir bin; cp \"$(command -v accelrig)\" bin; install python3 bin").succeeds();
    for is_environment in [false, true] {
        if is_environment {
            scratch.write("pyvenv.cfg", "");
        }
        // It has no pip, so the complaint is that of the next Python's.
        let settings =
            "PATH=$(dirname \"$PYTHON\"):$PATH ACCELRIG_CACHE=cache PIP_NO_INDEX=1 PIP_FIND_LINKS=$PWD";
        scratch
            .run(&format!("{settings} bin/accelrig setup onnxruntime"))
            .fails(3, &["No matching distribution"]);
        assert_eq!(scratch.path("bin/python3.ran").exists(), is_environment);
    }
}

#[test]
fn a_program_outside_the_workspace_benchmarks_its_own_device() {
    let scratch = Scratch::new();
    // Without cargo, so that the program sees nothing but the facade, and nothing is compiled twice.
    let lines = r#"CARGO_BUILD_BUILD_DIR=$COMPILED CARGO_TARGET_DIR=$BUILDS/wheel cargo build --locked --lib --manifest-path "$REPOSITORY/runners/Cargo.toml"
        rustc --edition 2024 "$REPOSITORY/runners/examples/own_device.rs" -o "$OLDPWD/own_device" \
            --extern accelrig=wheel/debug/libaccelrig.rlib -L dependency="$COMPILED/debug/deps""#;
    build(&scratch, lines).succeeds();
    let report = scratch.run("./own_device examples/digits.popef");
    report.succeeds().prints("Device: echo (runtime: an example)").prints("iterations(1000)");
}
