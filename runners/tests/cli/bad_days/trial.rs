//! Runs one writing command under each fault, and checks what it leaves.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::with_fault;
use crate::support::{Run, Scratch};

pub struct Writer {
    /// Writes into the folder `written`. `$V` is 1 for the earlier files, and 2 for the later ones.
    pub line: &'static str,
    pub code: i32,
    pub reader: Reader,
}

/// A line that reads several of the files together, and prints something that depends on them all.
pub enum Reader {
    /// Each file stands alone.
    None,
    MayRefuse(&'static str),
    /// Never refuses where there were earlier files.
    MustRead(&'static str),
}

/// The contents of a folder's files, by relative path.
#[derive(Clone, Default)]
pub struct Files(BTreeMap<PathBuf, Vec<u8>>);

impl Files {
    pub fn of(root: &Path) -> Self {
        let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()) {
                match path.is_dir() {
                    true => folders.push(path),
                    false => {
                        drop(files.insert(path.strip_prefix(root).unwrap().into(), fs::read(&path).unwrap()))
                    }
                }
            }
        }
        Self(files)
    }

    pub fn put_in(&self, root: &Path) {
        for (path, content) in &self.0 {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), content).unwrap();
        }
    }
}

/// What a run without a fault leaves.
#[derive(Default)]
struct State {
    files: Files,
    reading: Option<String>,
}

pub struct Trial<'a> {
    scratch: &'a Scratch,
    writer: &'a Writer,
    earlier: State,
    later: State,
    /// A letter for each step from the one to the other.
    steps: String,
}

impl<'a> Trial<'a> {
    pub fn new(scratch: &'a Scratch, writer: &'a Writer, has_earlier_files: bool) -> Self {
        let (earlier, later, steps) = Default::default();
        let mut trial = Self { scratch, writer, earlier, later, steps };
        if has_earlier_files {
            trial.start(&format!("V=1; {}", writer.line)).exits(writer.code);
            // A dump would otherwise wait for the next second.
            let backdate = "shopt -s nullglob
                for tree in written/2?????????????; do mv $tree written/20000101000000; done";
            scratch.run(backdate).succeeds();
            trial.earlier = trial.state();
        }
        trial.run(&with_fault("slow", 0), "").exits(writer.code);
        (trial.later, trial.steps) = (trial.state(), String::from_utf8(scratch.read("steps")).unwrap());
        assert!(trial.steps.contains('w') && trial.steps.contains('r'), "the double sees the writes");
        let has_reader = !matches!(writer.reader, Reader::None);
        assert!(!has_reader || trial.later.reading.is_some() && trial.later.reading != trial.earlier.reading);
        trial
    }

    pub fn steps(&self) -> &str {
        &self.steps
    }

    /// Runs a script that finds only the earlier files.
    fn start(&self, script: &str) -> Run {
        let _ = fs::remove_dir_all(self.scratch.path("written"));
        self.earlier.files.put_in(&self.scratch.path("written"));
        self.scratch.run(script)
    }

    fn run(&self, before: &str, after: &str) -> Run {
        self.start(&format!("V=2; {before} {} {after} || exit", self.writer.line))
    }

    fn state(&self) -> State {
        let reading = match self.writer.reader {
            Reader::None => None,
            Reader::MayRefuse(line) | Reader::MustRead(line) => {
                let run = self.scratch.run(line);
                let is_read = run.code == Some(0);
                if !is_read {
                    run.refuses(&[]);
                }
                is_read.then_some(run.stdout)
            }
        };
        State { files: Files::of(&self.scratch.path("written")), reading }
    }

    /// What holds after any fault. Returns whether the later files are all there.
    fn inspect(&self, case: &str, was_killed: bool) -> bool {
        let (now, earlier, later) = (self.state(), &self.earlier.files.0, &self.later.files.0);
        let case = format!("{case}, of the steps {}, left {:?}", self.steps, now.files.0.keys());
        for (path, content) in earlier {
            let found = now.files.0.get(path).unwrap_or_else(|| panic!("{path:?} is lost: {case}"));
            assert!(found == content || later[path] != *content, "{path:?} is harmed: {case}");
        }
        let must_read = matches!(self.writer.reader, Reader::MustRead(_));
        let is_hidden = |path: &Path| path.iter().any(|name| name.to_string_lossy().starts_with('.'));
        for (path, content) in &now.files.0 {
            let is_known = earlier.values().chain(later.values()).any(|known| known == content);
            match is_hidden(path) {
                true => assert!(was_killed, "{path:?} is left behind: {case}"),
                false => assert!(is_known || must_read || is_whole(path, content), "{path:?} is cut: {case}"),
            }
        }
        match now.reading {
            None => assert!(!must_read || earlier.is_empty(), "it cannot be read: {case}"),
            Some(_) => {
                let is_one_run = now.reading == self.earlier.reading || now.reading == self.later.reading;
                assert!(is_one_run, "a part or a mix passes as whole: {case}");
            }
        }
        let is_replaced =
            |(path, old): (&PathBuf, &Vec<u8>)| later[path] == *old || now.files.0[path] != *old;
        now.files.0.len() == later.len()
            && earlier.iter().all(is_replaced)
            && now.reading == self.later.reading
    }

    /// The usual exit code must mean that all was written.
    fn judge(&self, run: &Run, case: &str, failure_code: i32) {
        let case = format!("{case}, which said {:?}", run.stderr);
        let is_complete = self.inspect(&case, failure_code == 137);
        if run.code == Some(self.writer.code) {
            assert!(is_complete || run.stderr.contains("the mismatch was not saved"), "a false exit: {case}");
        } else if failure_code == 3 {
            run.fails(3, &["cannot "]);
        } else {
            run.exits(failure_code);
        }
    }

    pub fn spoil(&self, fault: &str, step: impl Display) -> Run {
        let code = match fault {
            "KILL" => 137,
            "INT" | "TERM" => 130,
            _ => 3,
        };
        let run = self.run(&with_fault(fault, &step), "");
        self.judge(&run, &format!("{fault} at step {step}"), code);
        run
    }

    /// Each fault at `count` seeded steps.
    pub fn spoil_steps(&self, faults: &[(&str, usize)]) {
        let all = self.steps.len();
        let mut random = ChaCha8Rng::seed_from_u64(self.writer.line.bytes().map(u64::from).sum());
        for &(fault, count) in faults {
            let steps: Vec<_> = match std::env::var_os("ACCELRIG_TEST_EVERY_STEP") {
                Some(_) => (0..all).collect(),
                None => (0..count).map(|_| random.random_range(0..all)).collect(),
            };
            steps.into_iter().for_each(|step| drop(self.spoil(fault, step)));
        }
    }

    /// Kills the command at its last rename, or so many `before` that. Only renames are counted, since threads
    /// that race to make one folder take a varying number of steps.
    pub fn kill_at_last_rename(&self, before: usize) {
        let rename = self.steps.matches('r').count() - 1 - before;
        self.spoil("KILL", format!("{rename} r")).exits(137);
    }

    /// Files that belong together are most at risk between their renames.
    pub fn kill_between_renames(&self) {
        if !matches!(self.writer.reader, Reader::None) {
            (0..self.steps.matches('r').count().min(2)).for_each(|before| self.kill_at_last_rename(before));
        }
    }

    /// On a real file system with one free page.
    pub fn fill_the_disk(&self) {
        let private = "unshare --map-root-user --mount bash -euc";
        self.start(&format!("{private} 'mount -t tmpfs tmpfs written'")).succeeds();
        let script = format!(
            "mv written kept; mkdir written; mount -t tmpfs -o size=4m tmpfs written; cp -R kept/. written
            cat /dev/zero >written/filler 2>/dev/null || truncate -s -1 written/filler
            truncate -s -4095 written/filler
            code=0; V=2; {} || code=$?
            rm -r kept written/filler; cp -R written kept; exit $code",
            self.writer.line
        );
        self.scratch.write("fill", script);
        let run =
            self.scratch.run(&format!("trap 'rmdir written; mv kept written' EXIT; {private} '. ./fill'"));
        self.judge(&run, &format!("{} on a full tmpfs", self.writer.line), 3);
    }

    pub fn close_the_screen(&self) {
        let no_reader = "exec 3> >(:); wait $!;";
        for (before, redirection) in [(no_reader, ">&3 2>&3"), ("", ">&- 2>&-"), ("", "2>/dev/full")] {
            self.run(before, redirection).exits(self.writer.code);
            assert!(self.inspect(redirection, false), "results are lost with {redirection}");
        }
        self.run("", ">/dev/full").fails(3, &["standard output"]);
        assert!(self.inspect(">/dev/full", false), "results are lost with >/dev/full");
    }

    pub fn run_copies(&self) {
        let (slow, Writer { line, code, .. }) = (with_fault("slow", 0), self.writer);
        let script = format!(
            "for V in 2 1 2; do {slow} {line} >/dev/null & copies+=($!); done
            for copy in ${{copies[@]}}; do wait $copy && echo 0 || echo $?; done"
        );
        self.start(&script).succeeds().prints(&format!("{code}\n").repeat(3));
        self.inspect("three copies", false);
        let (now, earlier) = (self.state(), self.earlier.files.0.len());
        assert_eq!(now.files.0.len(), earlier + 3 * (self.later.files.0.len() - earlier), "each has its own");
        assert_eq!(now.reading.is_some(), self.later.reading.is_some());
    }
}

/// For the files that differ from run to run, and the marks of unfinished work.
fn is_whole(path: &Path, content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content);
    match path.extension().and_then(|it| it.to_str()) {
        Some("json") => serde_json::from_str::<serde_json::Value>(&text).is_ok(),
        Some("html") => text.ends_with("</html>"),
        Some("hlog") => text.contains("HIST") && text.ends_with('\n'),
        _ => path.file_stem().unwrap() == "INCOMPLETE",
    }
}
