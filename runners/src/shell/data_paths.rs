//! Where the dumps, the graphs and the results are.

use std::path::{Path, PathBuf};

use accelrig_core::paths::{has_extension, name_of};
use accelrig_feeds::{Error, Result};

use crate::cli::ShellArgs;
use crate::console;

#[derive(Clone)]
pub struct DataPaths {
    /// The precision_data folder, which need not exist.
    pub root: PathBuf,
    pub reference: PathBuf,
    pub target: PathBuf,
    pub model: Option<PathBuf>,
    pub compiled: Option<PathBuf>,
    /// A frozen TensorFlow graph, which tells the reference's nodes but cannot replay them.
    pub frozen: Option<PathBuf>,
    pub overflow: Option<PathBuf>,
    pub temp: PathBuf,
}

impl DataPaths {
    pub fn find(args: &ShellArgs) -> Result<Self> {
        for path in args.folders.iter().chain(&args.model).chain(&args.graph) {
            path.metadata().map_err(|cause| Error::in_file(path, cause))?;
        }
        let is_data = |folder: &Path| ["npu", "tf", "temp"].iter().any(|part| folder.join(part).is_dir());
        let root = match &args.folders[..] {
            [root] if !is_data(root) => {
                let cause = "has no npu or tf folder; name a precision_data folder, or the reference's dump and the target's";
                return Err(Error::in_file(root, cause));
            }
            [root] => root.clone(),
            [] if Path::new("npu/debug_0").is_dir() => ".".into(),
            _ => "precision_data".into(),
        };
        let mut paths = Self {
            reference: PathBuf::new(),
            target: PathBuf::new(),
            model: args.model.clone(),
            compiled: args.graph.clone(),
            frozen: None,
            overflow: None,
            temp: args.output.clone().unwrap_or_else(|| root.join("temp")),
            root,
        };
        match &args.folders[..] {
            [reference, target] => (paths.reference, paths.target) = (reference.clone(), target.clone()),
            _ => paths.look_in_root(),
        }
        Ok(paths)
    }

    fn look_in_root(&mut self) {
        let (npu, tf) = (self.root.join("npu/debug_0"), self.root.join("tf"));
        self.reference = latest_dump(tf.join("dump"));
        self.target = latest_dump(Some(npu.join("dump")).filter(|it| it.is_dir()).unwrap_or(npu.clone()));
        let (npu_graphs, tf_graphs) = (npu.join("graph"), tf.join("graph"));
        self.model = self.model.take().or_else(|| last_file(&[&tf_graphs, &self.root], &["onnx"]));
        self.compiled = self.compiled.take().or_else(|| last_file(&[&npu_graphs], &["json", "om"]));
        self.frozen = last_file(&[&tf_graphs], &["pb"]);
        self.overflow = Some(self.root.join("overflow/dump")).filter(|it| it.is_dir());
    }

    pub fn results(&self) -> PathBuf {
        self.temp.join("vector_compare")
    }
}

/// Sorted by name, without hidden ones. A folder that cannot be read has none.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut shown = Vec::from_iter(all.filter(|path| !name_of(path).starts_with('.')));
    shown.sort();
    shown
}

/// Each run adds a folder named for its time.
fn latest_dump(folder: PathBuf) -> PathBuf {
    let is_time = |name: String| name.len() == 14 && name.bytes().all(|byte| byte.is_ascii_digit());
    let runs = entries(&folder).into_iter().filter(|path| path.is_dir() && is_time(name_of(path)));
    last_of(runs.collect(), "dumps").unwrap_or(folder)
}

/// The compiler numbers its graphs, so the last is the one that ran.
fn last_file(folders: &[&Path], extensions: &[&str]) -> Option<PathBuf> {
    let files = |folder| entries(folder).into_iter().filter(|path| has_extension(path, extensions));
    folders.iter().find_map(|folder| last_of(files(folder).collect(), "graphs"))
}

fn last_of(mut paths: Vec<PathBuf>, kind: &str) -> Option<PathBuf> {
    let last = paths.pop()?;
    if !paths.is_empty() {
        console::note(format!("using {}, the last of {} {kind} there", last.display(), paths.len() + 1));
    }
    Some(last)
}
