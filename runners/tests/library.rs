//! The facade, as a program uses it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Barrier, Mutex, OnceLock};

use accelrig::feeds::sha256_of_files;
use accelrig::options::{
    BenchOptions, CapacityOptions, CompareOptions, DeviceOptions, DumpOptions, RunOptions,
};
use accelrig::{Context, Fault, Observer, PhaseLength, jobs};

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(name)
}

/// Calls a closure with each note.
struct OnNote<F>(F);

impl<F: Fn(&str) + Send + Sync> Observer for OnNote<F> {
    fn note(&self, text: &str) {
        self.0(text);
    }
}

/// A comparison of this model notes its default batch: after its hashes were checked, and before it has run.
fn on_note(action: impl Fn(&str) + Send + Sync + 'static) -> Context {
    Context::default().with_observer(Arc::new(OnNote(action)))
}

#[test]
fn comparisons_that_run_at_once_each_keep_their_own_hashes() {
    let folder = tempfile::tempdir().unwrap();
    let models = ["kept.onnx", "replaced.onnx"].map(|name| folder.path().join(name));
    let digits = fs::read(example("digits.onnx")).unwrap();
    fs::write(&models[0], &digits).unwrap();
    // A doc_string at the end makes another hash of the same model.
    fs::write(&models[1], [&digits[..], b"\x32\x01x"].concat()).unwrap();

    let both_begun = Arc::new(Barrier::new(2));
    let outcomes = std::thread::scope(|scope| {
        let compare = |model: &PathBuf| {
            let (model, both_begun) = (model.clone(), both_begun.clone());
            let (options, hash) = (CompareOptions::new(&model, &model), sha256_of_files([&model]).unwrap());
            let context = on_note(move |_| {
                both_begun.wait();
                if model.ends_with("replaced.onnx") {
                    fs::copy(example("digits.onnx"), &model).unwrap();
                }
                both_begun.wait();
            });
            scope.spawn(move || jobs::compare(&options, &context.with_sha256([hash])))
        };
        models.each_ref().map(compare).map(|thread| thread.join().unwrap())
    });
    let [kept, replaced] = outcomes;
    assert!(kept.unwrap().passed());
    assert!(
        replaced.unwrap_err().to_string().contains("replaced.onnx: changed after its SHA-256 was checked")
    );

    // Each job checks the context's hashes afresh.
    let context = Context::default().with_sha256([sha256_of_files([&models[0]]).unwrap()]);
    assert!(jobs::compare(&CompareOptions::new(&models[0], &models[0]), &context).unwrap().passed());
    let refusal = jobs::bench(&BenchOptions::new(example("digits.popef")), &context).unwrap_err();
    assert!(refusal.to_string().contains("its SHA-256 is"), "{refusal}");
}

#[test]
fn a_run_and_a_dump_give_results_that_compare() {
    let (folder, context) =
        (tempfile::tempdir().unwrap(), Context::default().with_command(vec!["mine".into()]));
    let mut run = RunOptions::new(example("digits.popef"), example("feed.popef"));
    (run.labels, run.measure.saved.json) =
        (Some(example("labels.txt")), Some(folder.path().join("run.json")));
    let report = jobs::run(&run, &context).unwrap();
    assert_eq!(
        report.checks.accuracy.as_ref().map(|score| (score.top1_correct, score.items)),
        Some((98, 101))
    );
    let saved = fs::read_to_string(folder.path().join("run.json")).unwrap();
    assert_eq!(saved, report.to_json().unwrap());
    assert_eq!(serde_json::from_str::<serde_json::Value>(&saved).unwrap()["command"][0], "mine");

    let tree = jobs::dump(&DumpOptions::new(example("digits.onnx"), folder.path()), &context).unwrap();
    let comparison =
        jobs::compare(&CompareOptions::new(example("digits.onnx"), &tree.path), &context).unwrap();
    assert!(comparison.to_string().starts_with("PASS\n") && comparison.to_html().contains(">PASS<"));
    assert_eq!(comparison.compared, tree.manifest.samples[0].tensors.len());
}

/// Cancels its context once requests are being measured.
#[derive(Default)]
struct Canceller(OnceLock<Context>);

impl Observer for Canceller {
    fn begin_phase(&self, title: &'static str, _: PhaseLength) -> Box<dyn FnMut(u64)> {
        let context = self.0.get().cloned().filter(|_| title == "measuring");
        Box::new(move |done| context.iter().filter(|_| done > 0).for_each(Context::cancel))
    }
}

#[test]
fn a_cancelled_benchmark_keeps_its_figures_and_a_cancelled_comparison_has_no_verdict() {
    let (canceller, model) = (Arc::<Canceller>::default(), example("digits.onnx"));
    let context = canceller.0.get_or_init(|| Context::default().with_observer(canceller.clone()));
    let mut endless = BenchOptions::new(&model);
    endless.requests = Some(u64::MAX);
    let report = jobs::bench(&endless, context).unwrap();
    assert!(!report.throughput.complete && report.throughput.requests > 0 && !report.passed());

    let context = Context::default();
    let own = context.clone();
    let context = context.with_observer(Arc::new(OnNote(move |_: &str| own.cancel())));
    assert_eq!(
        jobs::compare(&CompareOptions::new(&model, &model), &context).unwrap_err().fault(),
        Fault::Cancelled
    );
}

#[test]
fn a_warning_is_part_of_the_result_and_a_note_is_not() {
    let (folder, notes) = (tempfile::tempdir().unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let labels = fs::read_to_string(example("labels.txt")).unwrap();
    let rows = labels.lines().enumerate().map(|(row, label)| format!("{}.png,{label}\n", row ^ 1));
    fs::write(folder.path().join("labels.csv"), format!("file,label\n{}", String::from_iter(rows))).unwrap();
    let mut run = RunOptions::new(example("digits.onnx"), example("feed.popef"));
    run.labels = Some(folder.path().join("labels.csv"));
    let heard = notes.clone();
    let context = on_note(move |note| heard.lock().unwrap().push(note.into()));
    let warnings = jobs::run(&run, &context).unwrap().into_inner().warnings;
    assert!(warnings.iter().any(|warning| warning.starts_with("--labels:")), "{warnings:?}");

    let report = jobs::bench(&BenchOptions::new(example("digits.onnx")), &context).unwrap();
    assert!(notes.lock().unwrap().iter().any(|note| note.contains("open first axis")));
    assert!(
        !report
            .warnings
            .iter()
            .any(|warning| warning.contains("open first axis") || warning.starts_with("--labels"))
    );
}

#[test]
fn options_that_no_flag_could_give_are_refused() {
    let (context, model) = (Context::default(), example("digits.popef"));
    let changes: [fn(&mut BenchOptions); 8] = [
        |options| options.model.clear(),
        |options| options.measure.devices.clear(),
        |options| options.measure.streams = 0,
        |options| options.measure.inflight = Some(0),
        |options| options.requests = Some(0),
        |options| options.rate = Some(f64::NAN),
        |options| options.gates.tolerance = f64::NAN,
        |options| options.duration = Some(Default::default()),
    ];
    for change in changes {
        let mut options = BenchOptions::new(&model);
        change(&mut options);
        assert_eq!(jobs::bench(&options, &context).unwrap_err().fault(), Fault::Input, "{options:?}");
    }
    let mut capacity = CapacityOptions::new(&model, "p99=1s".parse().unwrap());
    capacity.headroom = 1.0;
    assert_eq!(jobs::capacity(&capacity, &context).unwrap_err().fault(), Fault::Input);
    let mut compare = CompareOptions::new(&model, &model);
    compare.rule.atol = Some(f64::NAN);
    assert_eq!(jobs::compare(&compare, &context).unwrap_err().fault(), Fault::Input);
    assert_eq!(DeviceOptions::named("abacus").unwrap_err().fault(), Fault::Input);
}
