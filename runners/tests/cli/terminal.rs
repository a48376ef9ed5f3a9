//! Ctrl-C, and the question about anchors.

use crate::support::{BENCHMARKS, Scratch, warns};

const UNEQUAL_BATCHES: &str = "g (float[1,3] a, float[5,3] b) => (float[5,3] y) { y = Add(a, b) }";

/// Defines `converse`, which gives one answer to each prompt on a real terminal.
const CONVERSE: &str = "
import pty
def converse(line, answers):
    child, terminal = pty.fork()
    if child == 0:
        os.execvpe('bash', ['bash', '-c', line], os.environ | {'TERM': 'xterm'})
    shown, answered = '', 0
    try:
        while chunk := os.read(terminal, 4096):
            shown += chunk.decode(errors='replace')
            if shown.count('throughput count?') + shown.count('Enter a number') > answered:
                os.write(terminal, answers[answered].encode())
                answered += 1
    except OSError:
        pass
    assert answered == len(answers), shown
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), shown
";

#[test]
fn without_a_terminal_the_first_input_counts_and_nothing_waits() {
    let scratch = Scratch::with_model(UNEQUAL_BATCHES, "os.mkfifo('silent')");
    for bench in BENCHMARKS {
        // An input that stays open and says nothing.
        let guessed = scratch.report(&format!("{bench} m.onnx 0<>silent"));
        assert!(
            guessed["batch"] == 1 && guessed["anchor"] == "a" && warns(&guessed, "--anchor"),
            "{guessed}"
        );
        let chosen = scratch.report(&format!("{bench} m.onnx --anchor b"));
        assert!(chosen["batch"] == 5 && chosen["items"] == 50 && !warns(&chosen, "--anchor"), "{chosen}");
    }
}

#[test]
fn a_terminal_is_asked_which_input_counts() {
    let checks = r"
for answers, batch in [(['2\n'], 5), (['7\n', 'b\n'], 5), (['1\n'], 1), (['\x04'], 1)]:
    code, shown = converse('bench-callbacks m.onnx', answers)
    assert code == 0 and '2. b [5, 3]' in shown and f'Processed batch({batch}) *' in shown, shown
    assert ('--anchor chooses' in shown) == (answers == ['\x04']), shown
assert converse('exec bench-queues m.onnx', ['\x03'])[0] == 130
for line in ['bench-queues m.onnx --anchor b', 'bench-queues m.onnx | cat', 'set -m; bench-queues m.onnx & wait']:
    code, shown = converse(line, [])
    assert code == 0 and 'items / sec' in shown, shown
";
    Scratch::with_model(UNEQUAL_BATCHES, &format!("{CONVERSE}{checks}"));
}

#[test]
fn only_a_terminal_shows_progress() {
    let line = "bench-callbacks examples/digits.popef --device null:service=10ms";
    let scratch = Scratch::new();
    // This run lasts until its progress has been seen.
    scratch.python(&format!(
        r"
        import pty
        child, terminal = pty.fork()
        if child == 0:
            os.execvpe('bench-callbacks', '{line} --duration 2m'.split(), os.environ | {{'TERM': 'xterm'}})
        shown = b''
        while b'measuring' not in shown:
            shown += os.read(terminal, 4096)
        os.kill(child, 9)
        os.waitpid(child, 0)
        "
    ));
    let run = scratch.run(&format!("{line} -n 50"));
    assert!(!run.succeeds().stderr.contains("measuring") && !run.stdout.contains('\x1b'));
}

#[test]
fn ctrl_c_keeps_the_figures_so_far_and_the_earlier_output() {
    let scratch = Scratch::new();
    scratch.write("out.npz", "earlier");
    scratch.python(
        "
        import signal, time
        def interrupt(command, delay):
            flags = '-n 100000 --device null:service=10ms --json cut.json'
            Path('cut.json').unlink(missing_ok=True)
            child = subprocess.Popen(f'{command} {flags}'.split(), stdout=subprocess.PIPE, text=True)
            child.stdout.readline()
            time.sleep(delay)
            child.send_signal(signal.SIGINT)
            shown = child.stdout.read()
            assert child.wait() == 130, shown
            report = json.loads(Path('cut.json').read_text()) if Path('cut.json').exists() else {}
            # On a busy machine the signal may come before any request has finished.
            return (report, shown) if report.get('requests') else interrupt(command, 2 * delay)
        model = 'examples/digits.popef'
        for command in [f'bench-callbacks {model}', f'bench-queues {model}', f'real-data -o out.npz {model} image=rand']:
            report, shown = interrupt(command, 0.25)
            assert report['complete'] is False and report['failed'] == 0 and report['requests'] < 100000, report
            assert 'INCOMPLETE' in shown and f\"iterations({report['requests']})\" in shown, shown
        ",
    );
    assert_eq!(scratch.read("out.npz"), b"earlier");
    assert_eq!(scratch.list("."), ["cut.json", "examples", "out.npz"]);
}

#[test]
fn names_cannot_steer_the_terminal() {
    let scratch = Scratch::with_model(
        "g (float[2] x) => (float[2] y) { y = Relu(x) }",
        r"
        model = onnx.load('m.onnx')
        model.graph.input[0].name = model.graph.node[0].input[0] = 'x\x1b[2J\nerror: forged'
        onnx.save(model, 'm.onnx')
        ",
    );
    for line in
        ["bench-callbacks m.onnx", "accelrig popef pack m.onnx -o m.popef; accelrig popef dump m.popef"]
    {
        let run = scratch.run(line);
        assert!(!run.succeeds().prints(r"[2J\nerror: forged").stdout.contains('\x1b'));
    }
    scratch.run("bench-callbacks m.onnx --anchor z").refuses(&[r"\u{1b}[2J\n"]);
    scratch.run("real-data -o out.npz m.onnx examples/feed.popef").refuses(&[r"\u{1b}[2J\n"]);
    scratch.run("real-data -o out.npz m.onnx x=examples/feed.popef").refuses(&[r"\u{1b}[2J\n"]);
}
