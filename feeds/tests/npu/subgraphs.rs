use std::fs;
use std::path::Path;

use accelrig_feeds::npu::{find_runs, find_whole_runs};
use accelrig_testkit::assert_refused;
use accelrig_testkit::npu_dump::dump_file;
use tempfile::TempDir;

/// Dumps `{device}/{model}/{id}/{run}/{operator}`s, in this order.
fn dump(operators: &[&str]) -> TempDir {
    let root = TempDir::new().unwrap();
    for (time, operator) in operators.iter().enumerate() {
        let (folder, name) = operator.rsplit_once('/').unwrap();
        let folder = root.path().join(folder);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("Add.{name}.1.5.{time}")), dump_file(name, &[], &[])).unwrap();
    }
    root
}

fn whole_runs(path: impl AsRef<Path>) -> Vec<String> {
    let mut lines = Vec::new();
    for run in find_whole_runs(&path).unwrap() {
        let operators: Vec<_> = run.files.iter().map(|file| file.open().unwrap().op_name).collect();
        lines.push(format!(
            "{} {}: {}",
            run.model_name.unwrap(),
            run.run_number.unwrap(),
            operators.join(" ")
        ));
    }
    lines
}

#[test]
fn subgraphs_join_their_models_run_in_execution_order() {
    let root = dump(&[
        "0/net_sub_10_know/3/0/a",
        "0/net/1/0/b",
        "0/net_sub_2_unknow_sub_0_know/4/0/c",
        "0/If_0_then_branch/5/0/d",
        "0/net/1/0/e",
        "0/net_sub_10_know/3/1/a",
        "0/net/1/1/b",
        "0/If_1_else_branch_sub_0_know/6/1/f",
        "0/net/1/1/e",
    ]);
    let both = ["net 0: a b c d e", "net 1: a b f e"];
    for named in ["", "0", "0/net", "0/net/1"] {
        assert_eq!(whole_runs(root.path().join(named)), both, "{named}");
    }
    assert_eq!(whole_runs(root.path().join("0/net/1/1")), both[1..]);
    assert_eq!(whole_runs(root.path().join("0/net_sub_10_know")), ["net 0: a", "net 1: a"]);
    assert_eq!(whole_runs(root.path().join("0/net/1/0/Add.b.1.5.1")), ["net 0: b"]);
    assert_eq!(find_runs(root.path()).unwrap().len(), 7);
}

#[test]
fn subgraphs_are_joined_without_a_root_and_under_the_models_own_name() {
    assert_eq!(whole_runs(dump(&["0/net_sub_1_know/3/0/a", "0/net_sub_0_know/2/0/b"])), ["net 0: a b"]);
    assert_eq!(whole_runs(dump(&["0/net/7/0/a", "0/net/1/0/b"])), ["net 0: a b"]);
}

#[test]
fn other_models_devices_and_loads_stay_apart() {
    let models = dump(&[
        "0/net/1/0/a",
        "0/net_sub_total/2/0/b",
        "0/other_sub_0_know/3/0/c",
        "0/If_0_then_branch/4/0/d",
    ]);
    assert_eq!(
        whole_runs(&models),
        ["If_0_then_branch 0: d", "net 0: a", "net_sub_total 0: b", "other 0: c"]
    );
    assert_eq!(whole_runs(models.path().join("0/net")), ["net 0: a"]);
    assert_eq!(whole_runs(dump(&["0/net/1/0/a", "1/net_sub_0_know/2/0/b"])), ["net 0: a", "net 0: b"]);
    let gears = dump(&["0/net/1/0/a_ascend_mbatch_batch_0", "0/net/2/0/a_ascend_mbatch_batch_1"]);
    assert_eq!(whole_runs(gears).len(), 2);

    let [a1, b1, a2, b2] = ["0/net_sub_0_know/2/0/a", "0/net/1/0/b", "0/net_sub_0_know/4/0/a", "0/net/3/0/b"];
    let loads = dump(&[a1, b1, a2, b2]);
    assert_eq!(whole_runs(&loads), ["net 0: a b"; 2]);
    let [second] = &find_whole_runs(loads.path().join("0/net/3")).unwrap()[..] else { panic!("not one run") };
    assert!(second.files[0].path.ends_with("4/0/Add.a.1.5.2"), "{second:?}");
    assert_refused(find_whole_runs(dump(&[a1, a2, b1, b2])), "several loads");
}
