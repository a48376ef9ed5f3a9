//! The example that ends each `--help`. Every one runs on the files that `accelrig example` writes.

const DUMPS: &str = "accelrig model modify examples/digits.onnx --update block2.weight=rand -o broken.onnx
offline-dump --model_path examples/digits.onnx -o good
offline-dump --model_path broken.onnx -o bad";

/// `path` is the command's name after those of its parents, without `accelrig`.
fn example(path: &str) -> Option<String> {
    let lines = match path {
        "" => "accelrig example\nNUM=1000 bench-callbacks examples/digits.popef",
        "bench-callbacks" => "NUM=1000 bench-callbacks examples/digits.popef",
        "bench-queues" => "bench-queues examples/digits.onnx --dim batch=8 --duration 1s",
        "real-data" => "real-data -o out.npz examples/digits.popef examples/feed.popef",
        "offline-dump" => "offline-dump --model_path examples/digits.onnx -o dumps",
        "compare" => "compare examples/digits.onnx examples/digits.onnx --device openvino",
        "fix" => {
            "accelrig fix examples/digits.onnx --precision f16 --input_data examples/feed.popef -o half.onnx"
        }
        "profile" => "accelrig profile examples/digits.onnx --dim batch=8",
        "capacity" => "accelrig capacity examples/digits.onnx --slo p90=1s --budget 4s --demand 100000",
        "compile" => {
            "accelrig compile examples/digits.onnx --device openvino --dim batch=8 -o digits.blob
            bench-callbacks digits.blob"
        }
        "merge" => {
            "mpirun -n 2 real-data -o out.npz examples/digits.popef examples/feed.popef
            accelrig merge out.rank*.json -o out.npz --json all.json"
        }
        "report" => {
            "bench-callbacks examples/digits.popef --json one.json
            bench-callbacks examples/digits.popef --streams 2 --json two.json
            accelrig report one.json two.json -o report.html"
        }
        "model" | "model print" => "accelrig model print --src_model examples/digits.onnx --level node",
        "model modify" => {
            "accelrig model modify examples/digits.onnx --update block2.weight=ones -o new.onnx"
        }
        "shell" => return Some(format!("{DUMPS}\naccelrig shell good bad -c 'ls; ni /block2/Conv'")),
        "popef" | "popef dump" => "accelrig popef dump examples/feed.popef",
        "popef pack" => "accelrig popef pack examples/digits.onnx --dim batch=8 -o digits8.popef",
        "popef unpack" => "accelrig popef unpack examples/feed.popef -o arrays",
        "devices" => "accelrig devices --self-test cpu examples/digits.onnx",
        "example" => "accelrig example",
        "completions" => "source <(accelrig completions bash)",
        "setup" => "accelrig setup onnxruntime openvino",
        "setup links" => "accelrig setup links bin\nbin/popef_dump examples/feed.popef",
        "model_runner_benchmark_callbacks" | "model_runner_benchmark_queues" => {
            return Some(format!("NUM=1000 {path} examples/digits.popef"));
        }
        "model_runner_real_data" => {
            "model_runner_real_data -o out_feed.popef -n 4 examples/digits.popef examples/feed.popef"
        }
        "popef_dump" => "popef_dump examples/feed.popef",
        "model_debugger" | "model_debugger print" => "model_debugger print --src_model examples/digits.onnx",
        "model_debugger modify" => "model_debugger modify --src_model examples/digits.onnx --sort",
        "model_debugger compare" => {
            "model_debugger compare --src_model examples/digits.onnx --dst_model examples/digits.popef"
        }
        "msprobe" | "msprobe offline_dump" => "msprobe offline_dump --model_path examples/digits.onnx",
        "msprobe compare" => {
            "msprobe compare -m offline_model -gp examples/digits.onnx -tp examples/digits.popef"
        }
        "msprobe install_deps" => "msprobe install_deps -m offline",
        _ => return None,
    };
    Some(lines.into())
}

pub fn with_examples(command: clap::Command, path: &str) -> clap::Command {
    let indented =
        |lines: String| lines.lines().map(|line| format!("\n  {}", line.trim())).collect::<String>();
    let command = match example(path).map(indented) {
        Some(lines) => command.after_help(format!("Example:{lines}")),
        None => command,
    };
    command.mut_subcommands(|inner| {
        let path = format!("{path} {}", inner.get_name());
        with_examples(inner, path.trim_start())
    })
}
