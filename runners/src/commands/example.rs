//! `accelrig example`: the example model, for those who installed without a checkout.

use std::path::Path;

use accelrig_feeds::{AtomicFile, Error, Result};

use crate::console::Console;

const FILES: [(&str, &[u8]); 4] = [
    ("digits.onnx", include_bytes!("../../../examples/digits.onnx")),
    ("digits.popef", include_bytes!("../../../examples/digits.popef")),
    ("feed.popef", include_bytes!("../../../examples/feed.popef")),
    ("labels.txt", include_bytes!("../../../examples/labels.txt")),
];

pub fn run(folder: &Path, console: &Console) -> Result<()> {
    // Every name is checked first, so that a refusal leaves nothing behind.
    let mut missing = Vec::new();
    for (name, content) in FILES {
        let path = folder.join(name);
        if path.symlink_metadata().is_err() {
            missing.push((path, content));
        } else if !holds(&path, content) {
            return Err(Error::in_file(&path, "exists and is not the example's; name another folder"));
        }
    }
    missing.iter().try_for_each(|(path, content)| AtomicFile::save(path, content))?;
    let [onnx, packed, feed, labels] = FILES.map(|(name, _)| as_argument(&folder.join(name)));
    console.say(format!(
        "The example, a classifier of MNIST digits, is in {}. Try:\n  \
         NUM=1000 bench-callbacks {packed}\n  \
         real-data {packed} {feed} --labels {labels}\n  \
         offline-dump --model_path {onnx} -o dumps\n  \
         accelrig compare {onnx} dumps",
        folder.display()
    ))
}

fn holds(path: &Path, content: &[u8]) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.len() == content.len() as u64)
        && std::fs::read(path).is_ok_and(|found| found == content)
}

/// The path as it must be typed into a shell.
fn as_argument(path: &Path) -> String {
    let text = path.to_string_lossy();
    let text = if text.starts_with('-') { format!("./{text}") } else { text.into_owned() };
    shlex::try_quote(&text).map_or_else(|_| text.clone(), Into::into)
}
