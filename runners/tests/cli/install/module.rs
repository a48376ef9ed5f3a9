//! The wheel's Python module, against NumPy, onnxruntime and the binaries.

use super::{VERSION, WHEEL};
use crate::support::Scratch;

/// Indented as the scripts are.
const HELPERS: &str = "
        from accelrig import popef
        from unittest import TestCase
        raises = TestCase().assertRaisesRegex
        def feeds_of(*paths):
            reader = popef.Reader()
            for path in paths:
                reader.parseFile(path)
            return reader.feeds()
        def command(*words):
            subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
";

/// With the module in it, where Python finds it.
fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.python(&format!(
        "import zipfile
wheel = zipfile.ZipFile({:?})
wheel.extractall(members=[name for name in wheel.namelist() if name.startswith('accelrig/')])",
        *WHEEL
    ));
    scratch
}

#[track_caller]
fn python(script: &str) {
    scratch().python(&format!("{HELPERS}{script}"));
}

#[test]
fn a_written_feed_runs_and_the_outputs_are_onnxruntimes() {
    python(
        "
        images = np.random.default_rng(0).random((5, 1, 1, 28, 28), np.float32)
        popef.write_feeds('in.popef', {'image': images})
        command('real-data', '-o', 'out.popef', 'examples/digits.popef', 'in.popef')
        (feed,) = feeds_of('out.popef')
        assert (feed.name, feed.count, feed.shape) == ('probabilities', 5, (1, 10)), feed
        expected = reference('examples/digits.onnx', [{'image': image} for image in images])['probabilities']
        assert_allclose(np.stack([tensor for tensor in feed.data()]), expected, rtol=1e-5, strict=True)

        save_model('m.onnx', 'g (float[1,N] a, float[1,N] b) => (float[1,N] y) { y = Sub(a, b) }')
        a = [ramp(1, length) + request for request, length in enumerate([2, 2, 5, 2])]
        popef.write_feeds(Path('ragged.popef'), {'b': tuple(3 * it for it in a), 'a': a})
        command('real-data', '-o', 'y.popef', 'm.onnx', 'ragged.popef')
        feeds = feeds_of('y.popef', 'out.popef')
        assert [(it.name, it.count) for it in feeds] == [('y', 2), ('y', 1), ('y', 1), ('probabilities', 5)]
        for actual, given in zip([tensor for it in feeds[:3] for tensor in it.data()], a, strict=True):
            same(actual, -2 * given)
        ",
    );
}

#[test]
fn arrays_of_every_type_and_layout_keep_their_values() {
    python(
        "
        import ml_dtypes
        types = '? u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8 >i2 >u8 >f2 >f4 >f8 q'.split()
        given = {code: (ramp(2, 3, 4) % 5 * 20).astype(code) for code in types}
        block = ramp(4, 5, 6)
        given |= {
            'fortran': np.asfortranarray(block),
            'strided': block[::-2, 1:, ::3].transpose(2, 0, 1),
            'broadcast': np.broadcast_to(ramp(3), (4, 3)),
            'unaligned': np.frombuffer(bytes(1) + block.tobytes(), 'f4', offset=1),
            'no tensors': np.zeros((0, 3), 'i8'),
            'empty tensors': np.zeros((3, 0, 2), 'f2'),
            'not finite': np.array([np.nan, -np.inf]),
            'größe/0:1': block,
        }
        expected = {name: it.astype(it.dtype.name) for name, it in given.items()}
        for name, value, stored in [
            ('0-d', np.array(7, '>i4'), np.array([7], 'i4')),
            ('scalar', np.float16(1.5), np.array([1.5], 'f2')),
            ('nested lists', [[1, 2], [3, 4]], np.array([[1, 2], [3, 4]])),
            ('both byte orders', [ramp(2, dtype='>f4'), ramp(2)], np.stack([ramp(2)] * 2)),
            ('bfloat16', np.array([[1.5, -2.0**100]], ml_dtypes.bfloat16), np.array([[1.5, -2.0**100]], 'f4')),
        ]:
            given[name], expected[name] = value, stored

        popef.write_feeds('f.popef', given)
        feeds = feeds_of('f.popef')
        assert [feed.name for feed in feeds] == list(expected)
        command('accelrig', 'popef', 'unpack', 'f.popef', '-o', 'arrays')
        files = {it['name']: it['file'] for it in json.loads(Path('arrays/manifest.json').read_text())['files']}
        os.chdir('arrays')
        for feed in feeds:
            feed.data()[...] = 1
            same(feed.data(), expected[feed.name])
            same(np.load(files[feed.name]), expected[feed.name])
        ",
    );
}

#[test]
fn a_failed_write_raises_its_kind_of_error_and_keeps_the_earlier_file() {
    python(
        "
        import resource, signal
        popef.write_feeds('out/f.popef', {'x': ramp(2, 3)})
        for error, phrase, feeds in [
            (TypeError, 'x.* complex64.*float32', {'fine': ramp(2), 'x': ramp(2, dtype='c8')}),
            (TypeError, 'x.* str', {'x': np.array(['a'])}),
            (TypeError, 'x.* object', {'x': None}),
            (TypeError, 'x.* datetime64', {'x': np.zeros(2, 'M8[s]')}),
            (TypeError, 'x.* void', {'x': np.zeros(2, 'i2,>i2')}),
            (TypeError, 'x.* mask', {'x': [np.ma.masked_equal([1, 2], 2)]}),
            (TypeError, 'name', {0: ramp(2)}),
            (TypeError, 'must map', ramp(2)),
            (ValueError, 'no feed', {}),
            (ValueError, 'x.* empty list', {'x': []}),
            (ValueError, 'cannot hold', {'x': np.zeros((2**32, 0))}),
        ]:
            raises(error, phrase, popef.write_feeds, 'out/f.popef', feeds)
        raises(OSError, 'cannot write', popef.write_feeds, 'out/f.popef/below', {'x': ramp(2)})
        raises(ValueError, 'not a regular file', popef.write_feeds, 'out', {'x': ramp(2)})
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        raises(OSError, 'cannot write', popef.write_feeds, 'out/f.popef', {'x': ramp(100_000)})
        assert os.listdir('out') == ['f.popef']
        same(feeds_of('out/f.popef')[0].data(), ramp(2, 3))
        ",
    );
}

#[test]
fn a_bad_file_raises_its_kind_of_error() {
    python(
        "
        Path('cut.popef').write_bytes(Path('examples/feed.popef').read_bytes()[:-1])
        os.mkfifo('pipe')
        reader = popef.Reader()
        for error, phrase, path in [
            (FileNotFoundError, 'absent', 'absent'),
            (IsADirectoryError, 'examples', 'examples'),
            (ValueError, 'not a regular file', 'pipe'),
            (ValueError, 'digits.onnx: is not a PopEF file', 'examples/digits.onnx'),
            (ValueError, 'cut.popef: is truncated', 'cut.popef'),
            (TypeError, 'int', 1),
        ]:
            raises(error, phrase, reader.parseFile, path)
        reader.parseFile('examples/digits.popef')
        assert reader.feeds() == []

        reader.parseFile('examples/feed.popef')
        popef.write_feeds('examples/feed.popef', {'image': ramp(2)})
        raises(ValueError, 'changed', reader.feeds()[0].data)
        ",
    );
}

#[test]
fn the_stub_describes_the_extension() {
    let scratch = scratch();
    scratch.run("\"$PYTHON\" -m mypy.stubtest accelrig._native").succeeds();
    assert_eq!(scratch.python("import accelrig; print(accelrig.__version__)"), VERSION);
}

#[track_caller]
fn job_test(name: &str) {
    let scratch = scratch();
    scratch.write("jobs.py", include_str!("jobs.py"));
    scratch.run(&format!("\"$PYTHON\" jobs.py {name}")).succeeds();
}

#[test]
fn results_are_the_commands() {
    job_test("results_are_the_commands");
}

#[test]
fn arrays_go_in_and_come_out() {
    job_test("arrays_go_in_and_come_out");
}

#[test]
fn a_hang_times_out_and_python_still_exits() {
    let scratch = scratch();
    scratch.python("endless_models()");
    scratch.write("jobs.py", include_str!("jobs.py"));
    scratch.run("\"$PYTHON\" jobs.py a_hang_times_out").exits(7).prints("not lost");
}

#[test]
fn errors_have_their_kind() {
    job_test("errors_have_their_kind");
}

#[test]
fn other_threads_run_and_ctrl_c_stops_a_job() {
    job_test("other_threads_run_and_ctrl_c_stops_a_job");
}

#[test]
fn the_options_are_the_flags() {
    job_test("the_options_are_the_flags");
}
