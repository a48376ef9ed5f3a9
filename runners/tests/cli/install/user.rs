//! An ordinary user with an empty home, none of the tests' variables, and a folder in place of a package index.

use crate::support::{Run, Scratch};

pub struct User {
    /// The home. Lines that are run on it directly are run as the tests' own user.
    pub scratch: Scratch,
}

/// Root hands the folder to `nobody`. Where that user cannot read the tests' Python, the system's comes next.
const RUN_AS_USER: &str = r#"
    switch=()
    if [ "$(id -u)" = 0 ]; then
        chown -R --no-dereference 65534:65534 .
        switch=(setpriv --reuid=65534 --regid=65534 --clear-groups)
    fi
    exec "${switch[@]}" env -i HOME="$PWD" PATH="$(dirname "$(realpath "$PYTHON")"):/usr/local/bin:/usr/bin:/bin" \
        PIP_CONFIG_FILE=/dev/null PIP_NO_INDEX=1 PIP_FIND_LINKS="$PWD/index" bash -euo pipefail -c"#;

impl User {
    pub fn new() -> Self {
        let user = Self { scratch: Scratch::new() };
        let python = user.run(
            r#"rm -r examples; test "$(id -u)" != 0
            python3 -c 'import sys; print(*sys.version_info[:2], sep=".")'"#,
        );
        // `accelrig setup` takes the 3.11 build under every Python.
        let fill_index = format!(
            r#"for python in $(printf '%s\n' 3.11 {} | uniq); do
                "$PYTHON" -m pip download --quiet --only-binary=:all: --python-version $python --dest index \
                    --constraint "$REPOSITORY/scripts/requirements.txt" numpy onnxruntime
            done"#,
            python.succeeds().stdout.trim_end()
        );
        user.scratch.run(&fill_index).succeeds();
        user
    }

    pub fn run(&self, line: &str) -> Run {
        self.scratch.run(&format!("{RUN_AS_USER} {}", shlex::try_quote(line).unwrap()))
    }
}
