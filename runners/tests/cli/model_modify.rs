//! `accelrig model modify`, held to onnx's checker, onnxruntime and numpy.

use crate::support::Scratch;

const WEIGHTS: &str = "g (float[2,3] x, float[N] k) => (float[2,3] y)
    <float[2,3] a = {1,1,1,1,1,1}, float[3] b = {2,2,2}, int64[1] i = {1}, float16[2] h = {0,0}> {
    c = Constant <value_floats = [5.0, 5.0, 5.0]> ()
    p = Mul(x, a) q = Add(p, b) r = Add(q, c) s = Gather(k, i) y = Add(r, s) }";

/// Defines `modified`, which runs the command and returns the checked model.
const MODIFIED: &str = "
def modified(flags, source='m.onnx'):
    subprocess.run(f'accelrig model modify --src_model {source} -o out.onnx {flags}', shell=True, check=True)
    onnx.checker.check_model('out.onnx', full_check=True)
    return onnx.load('out.onnx')
def weights(model):
    return {it.name: numpy_helper.to_array(it) for it in model.graph.initializer}
def dims(value):
    return [it.dim_value or it.dim_param or None for it in value.type.tensor_type.shape.dim]
def output(**inputs):
    return next(iter(reference('out.onnx', [inputs]).values()))[0]
";

fn check(model: &str, script: &str) -> Scratch {
    Scratch::with_model(model, &format!("{MODIFIED}{script}"))
}

#[test]
fn every_pair_gets_its_own_value_and_rand_is_numpys() {
    check(
        WEIGHTS,
        "
np.save('flat=1.npy', ramp(6, dtype='float64'))
np.save('k.npy', ramp(4) + 7)
modified('--update a=flat=1.npy b=zeros c=ones --update k=k.npy')
same(output(x=ramp(2, 3)), ramp(2, 3) ** 2 + 1 + 8)
found = weights(modified('--update a=rand i=rand h=rand'))
np.random.seed(2023)
for name, shape, dtype in [('a', (2, 3), 'float32'), ('i', (1,), 'int64'), ('h', (2,), 'float16')]:
    same(found[name], np.random.rand(*shape).astype(dtype))
",
    );
}

#[test]
fn update_extract_and_sort_combine() {
    check(
        WEIGHTS,
        "
model = onnx.load('m.onnx')
model.graph.node.reverse()
onnx.save(model, 'm.onnx')
assert len(modified('--sort').graph.node) == 6
cut = modified('--sort --extract input_names=p output_names=r --update b=ones')
assert set(weights(cut)) == {'b'} and dims(cut.graph.input[0]) == dims(cut.graph.output[0]) == [2, 3]
same(output(p=ramp(2, 3)), ramp(2, 3) + 6)
assert [it.name for it in modified('--extract output_names=s').graph.input] == ['k']
assert [it.name for it in modified('--extract input_names=r,s').graph.output] == ['y']
",
    );
}

#[test]
fn bodies_are_sorted_and_what_they_read_is_kept() {
    check(
        "g (bool c, float[2] x) => (float[2] z) { n = Neg(x) z = Abs(y) y = If(c) <
            then_branch = t () => (float[2] v) { v = Add(u, u) u = Identity(n) },
            else_branch = e () => (float[2] w) { w = Identity(n) }> }",
        "
modified('--extract input_names=c,n output_names=y')
same(output(c=np.array(True), n=ramp(2)), 2 * ramp(2))
",
    );
}

#[test]
fn ranks_are_found_and_dynamic_sizes_stay_dynamic() {
    check(
        r#"<ir_version: 6, opset_import: ["": 11]> g (float[N,T,4] x) => (float total) <float[4,3] w = {1,2,3,4,5,6,7,8,9,1,2,3}> {
            stale = Relu(x) shape = Shape(stale) opaque = Abs(shape) r = Reshape(stale, opaque) m = MatMul(r, w)
            sum = ReduceSum <keepdims = 0> (m) total = Neg(sum) }"#,
        "
model = onnx.load('m.onnx')
model.graph.value_info.append(onnx.helper.make_tensor_value_info('stale', 1, [1, 1, 4]))
onnx.save(model, 'stale.onnx')
cut = modified('--extract input_names=m output_names=sum')
assert dims(cut.graph.input[0])[2] == 3 and dims(cut.graph.output[0]) == []
same(output(m=ramp(5, 7, 3)), ramp(5, 7, 3).sum())
assert dims(modified('--extract input_names=stale output_names=m', 'stale.onnx').graph.input[0]) == ['N', 'T', 4]
assert output(stale=ramp(5, 7, 4)).shape == (5, 7, 3)
",
    );
}

#[test]
fn a_rank_is_never_made_up() {
    let scratch = Scratch::with_model("g (float[] x) => (float[] y) { r = Relu(x) y = Neg(r) }", "");
    scratch.run("accelrig model modify m.onnx --extract input_names=r").refuses(&["'r'", "no rank"]);
    scratch.run("accelrig model modify m.onnx --sort").succeeds().remarks("checker will refuse");
}

#[test]
fn external_data_and_old_models_stay_valid() {
    check(
        r#"<ir_version: 3, opset_import: ["": 8]> g (float[100] x, float[100] a, float[100] b) => (float[100] y) {
            p = Add(x, a) q = Mul(p, b) y = Neg(q) }"#,
        "
model = onnx.load('m.onnx')
model.graph.initializer.extend(numpy_helper.from_array(ramp(100), name) for name in 'ab')
os.mkdir('source')
onnx.save(model, 'source/m.onnx', save_as_external_data=True, size_threshold=0, location='weights')
modified('--update a=ones --extract output_names=q', 'source/m.onnx')
same(output(x=ramp(100)), (ramp(100) + 1) * ramp(100))
",
    );
}

#[test]
fn a_cut_of_minilm_reproduces_the_full_model() {
    check(
        WEIGHTS,
        "
start, end = (f'/encoder/layer.{it}/output/LayerNorm/Add_1_output_0' for it in (1, 3))
cut = modified(f'--extract input_names={start},attention_mask output_names={end}', minilm('model.onnx'))
assert dims(cut.graph.input[0])[2] == 384 and len(cut.graph.node) < 250
full = onnx.load(minilm('model.onnx'))
full.graph.output.extend(onnx.ValueInfoProto(name=it) for it in (start, end))
ids = ramp(3, 11, dtype='int64') + 1000
inputs = {'input_ids': ids, 'attention_mask': (ids % 11 < 9).astype('int64'), 'token_type_ids': 0 * ids}
expected = reference(full.SerializeToString(), [inputs])
assert_allclose(output(**{start: expected[start][0], 'attention_mask': inputs['attention_mask']}), expected[end][0], atol=1e-5)
",
    );
}

#[test]
fn bad_input_is_explained_and_writes_nothing() {
    let scratch =
        Scratch::with_model(WEIGHTS, "np.save('t.npy', ramp(3, 2)); np.save('half.npy', np.array([0.5]))");
    scratch.write("out.onnx", "earlier");
    let (before, model) = (scratch.list("."), scratch.read("m.onnx"));
    let cases: [(&str, &[&str]); 11] = [
        ("--update b=ones a=t.npy", &["'a'", "t.npy", "[3, 2]", "[2, 3]"]),
        ("--update i=half.npy", &["'i'", "0.5"]),
        ("--update aa=ones", &["'aa'", "nearest are 'a'"]),
        ("--update p=ones", &["computed by a node"]),
        ("--update a=ones a=zeros", &["twice"]),
        ("--update k=zeros", &["[N]", ".npy"]),
        ("--update a", &["NAME=FILE"]),
        ("--extract input_names=q output_names=y", &["depend on 'k'"]),
        ("--extract output_names=qq", &["'qq'", "nearest are 'q'"]),
        ("--extract input_names=q output_names=q", &["both"]),
        ("", &["--update", "--sort"]),
    ];
    for (flags, phrases) in cases {
        scratch.run(&format!("accelrig model modify --model m.onnx -o out.onnx {flags}")).refuses(phrases);
    }
    scratch.run("accelrig model modify m.onnx --sort -o ./m.onnx").refuses(&["is an input"]);
    assert_eq!((scratch.list("."), scratch.read("m.onnx")), (before, model));
    assert_eq!(scratch.read("out.onnx"), b"earlier");
}
