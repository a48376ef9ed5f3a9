//! `vcs` on the CSVs of Huawei's tools, and on what spreadsheets make of them.

use crate::support::{Run, Scratch};

const NEW: &str = r#"Index,OpType,NPUDump,DataType,Address,GroundTruth,DataType,TensorIndex,Shape,CosineSimilarity,StandardDeviation,CompareFailReason
0,TransData,trans_1,NaN,NaN,*,NaN,NaN,NaN,NaN,NaN,
1,Conv2D,conv1,float16,1,"conv1,relu1",float32,conv1:input:0,"[1,3]",0.999999,"(2.5;1.1),(2.1;1.8)",
1,Conv2D,conv1,float16,1,"conv1,relu1",float32,conv1:output:0,"[1,3]",0.806927,"(2.5;1.1),(2.1;1.8)",
2,Add,add,float16,1,add,float32,add:input:0,"[1,3]",0.806927,"(2.5;1.1),(2.1;1.8)",
2,Add,add,float16,1,add,float32,add:output:0,"[1,3]",0.990000,"(2.5;1.1),(2.1;1.8)",
3,Div,div,float16,1,div,float32,div:output:0,"[1,3]",nan,"(2.5;1.1),(2.1;1.8)",
4,Abs,abs,float16,1,abs,float32,abs:output:0,"[1,3]",0.980000,"(2.5;1.1),(2.1;1.8)",
"#;

const OLD: &str = "Index,LeftOp,RightOp,TensorIndex,CosineSimilarity,StandardDeviation
0,a,x,a:input:0,1.000000,(1;2) (3;4)
0,a,x,a:output:0,-0.500000,(1;2) (3;4)
";

fn vcs(scratch: &Scratch, content: impl AsRef<[u8]>, flags: &str) -> Run {
    scratch.write("r.csv", content);
    scratch.run(&format!("accelrig shell -c 'vcs -f r.csv {flags}'"))
}

#[test]
fn both_generations_of_columns_are_read_and_nan_is_never_skipped() {
    let scratch = Scratch::new();
    vcs(&scratch, NEW, "")
        .exits(1)
        .prints("3 of 5 operators")
        .prints("  Left: conv1\n  Right: conv1,relu1\n  Input:\n    - [0]0.999999\n  Output:\n    - [0]0.806927\n")
        .prints("  Output:\n    - [0]NaN\n[4] abs")
        .prints("[0] trans_1 output ?: NaN");
    vcs(&scratch, NEW, "-l 1").exits(1).prints("and 2 more").prints("[3] div output 0: NaN");
    vcs(&scratch, NEW, "-c -1").exits(1).prints("1 of 5 operators");
    vcs(&scratch, OLD, "").exits(1).prints("[0] a\n  Left: a\n  Right: x\n  Input:\n    - [0]1.000000\n");
    vcs(&scratch, OLD, "-c -0.6").succeeds().prints("0 of 1 operator ");
    let marked =
        "NPUDump,GroundTruth,TensorIndex,CosineSimilarity,IsPrecisionError\ntwice,t,t:output:0,1.0,YES";
    vcs(&scratch, marked, "").exits(1).prints("another figure: 'twice'");
}

#[test]
fn a_spreadsheets_copy_gives_the_same_answer() {
    let scratch = Scratch::new();
    let expected = vcs(&scratch, NEW, "").stdout;
    scratch.python(
        r"
        import csv
        header, *rows = csv.reader(open('r.csv'))
        def save(name, rows, encoding, delimiter):
            with open(name, 'w', newline='', encoding=encoding) as file:
                csv.writer(file, delimiter=delimiter).writerows(rows)
        def cosines(spell):
            return [[*row[:9], spell(float(row[9])), *row[10:]] for row in rows]
        save('0.csv', [header, *cosines(lambda it: str(it).replace('.', ','))], 'utf-8-sig', ';')
        save('1.csv', [['Results'], [], header, *cosines(lambda it: f'{it:.4%}')], 'utf-16', '\t')
        save('2.csv', [header, *reversed(cosines(lambda it: '#NUM!' if it != it else f'{it:E}'))], 'cp1252', ',')
        ",
    );
    for copy in ["0.csv", "1.csv", "2.csv"] {
        assert_eq!(vcs(&scratch, scratch.read(copy), "").exits(1).stdout, expected, "{copy}");
    }
    assert_eq!(vcs(&scratch, NEW.replace("0.806927", "０．８０６９２７"), "").exits(1).stdout, expected);
    vcs(&scratch, NEW.replace("0.806927", "806.927"), "").refuses(&["line 4", "806.927", "decimal mark"]);
    vcs(&scratch, OLD.replace("-0.5", "1,5"), "").refuses(&["line 3", "decimal comma"]);
    vcs(&scratch, "name,value\na,1\n", "").refuses(&["r.csv", "CosineSimilarity"]);
    vcs(&scratch, NEW.lines().next().unwrap(), "").refuses(&["no rows"]);
}

#[test]
fn a_script_runs_whatever_ends_its_lines() {
    let scratch = Scratch::new();
    let expected = vcs(&scratch, NEW, "").stdout;
    for end in ["\n", "\r\n", "\r"] {
        scratch.write("script", ["\u{feff}# the suspects", "", "vcs -f r.csv", "exit", "wrong"].join(end));
        assert_eq!(scratch.run("accelrig shell < script").exits(1).stdout, expected, "{end:?}");
    }
}

#[test]
fn a_script_in_utf16_is_read_if_it_has_its_byte_order_mark() {
    let scratch = Scratch::new();
    for (name, text) in [("marked", "\u{feff}help\r\n"), ("unmarked", "help\r\n")] {
        scratch.write(name, Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    }
    scratch.run("accelrig shell < marked").succeeds().prints("culprits");
    scratch.run("accelrig shell < unmarked").refuses(&["standard input", "save it as UTF-8"]);
}
