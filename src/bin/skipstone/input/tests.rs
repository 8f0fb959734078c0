use std::io::Write;

use flate2::write::GzEncoder;

use super::*;

fn columns(names: &[&str]) -> Columns {
    let name = |i: usize| names.get(i).map(|name| name.to_string());
    Columns { key: name(0), value: name(1) }
}

/// Each row as `line:key=value`.
fn read(file: impl Into<Vec<u8>>, names: &[&str]) -> Result<Vec<String>> {
    let rows = Rows::new("f", Cursor::new(file.into()), &columns(names))?;
    rows.map(|row| row.map(|row| format!("{}:{}={}", row.line, row.key, row.value))).collect()
}

fn refusal(file: impl Into<Vec<u8>>, names: &[&str]) -> String {
    format!("{:#}", read(file, names).unwrap_err())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

fn ways_to_save(text: &str) -> Vec<Vec<u8>> {
    let (front, back) = text.as_bytes().split_at(5);
    vec![
        text.into(),
        text.trim_end().into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        format!("\u{feff}{text}").into(),
        utf16(text, u16::to_le_bytes),
        gzip(&utf16(&text.replace('\n', "\r\n"), u16::to_be_bytes)),
        [gzip(front), gzip(back)].concat(),
    ]
}

#[test]
fn lines_stay_as_typed_however_they_are_saved() {
    for file in ways_to_save("007\t 1.50\n\n  \n\"Lòria\" \na,b\tc\td\n") {
        assert_eq!(read(file, &[]).unwrap(), ["1:007= 1.50", "4:\"Lòria\" =", "5:a,b=c\td"]);
    }
}

#[test]
fn csv_stays_as_typed_however_it_is_saved() {
    let text = "A 5\" title\n\nNote| ID |\n\"a,;\n\n\"\"b\"|007|\n||\n\n1e3|Lò\n";
    for delimiter in [",", ";", "\t"] {
        for file in ways_to_save(&text.replace('|', delimiter)) {
            assert_eq!(read(file, &["id", "note"]).unwrap(), ["4:007=a,;\n\n\"b", "9:Lò=1e3"]);
        }
    }
}

#[test]
fn the_default_value_is_the_row_as_json_text() {
    let rows = read(",Zip,\"a\nb\",,id\n0,007,\"\"\"\",,k\n", &["id"]).unwrap();
    assert_eq!(rows, [r#"3:k={"column 1":"0","Zip":"007","a\nb":"\"","id":"k"}"#]);
}

#[test]
fn a_column_in_the_exact_letter_case_wins() {
    assert_eq!(read("ID,id\na,b\n", &["id", "ID"]).unwrap(), ["2:b=a"]);
}

#[test]
fn rows_past_the_header_search_are_read() {
    let rows = read(format!("k;v\n{}", "é;\"é\né\"\n".repeat(40_000)), &["k", "v"]).unwrap();
    assert_eq!((rows.len(), rows.last().unwrap().as_str()), (40_000, "80000:é=é\né"));
}

#[test]
fn the_replacement_character_is_text_like_any_other_in_utf8() {
    assert_eq!(read("caf\u{fffd}\t\u{fffd}\n", &[]).unwrap(), ["1:caf\u{fffd}=\u{fffd}"]);
    assert_eq!(read("\u{feff}k,v\n\u{fffd},1\n", &["k", "v"]).unwrap(), ["2:\u{fffd}=1"]);
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    let broken_utf16 = [utf16("a\nb", u16::to_le_bytes), vec![0x00, 0xd8, b'\n', 0]].concat();
    let big_endian = [utf16("a\nb", u16::to_be_bytes), vec![0xd8, 0x00, 0, b'\n']].concat();
    let cases: [(&[u8], &[&str], &str); 20] = [
        (b"a\r\n\r\nb\xe9\r\n", &[], "line 3: the text is not valid UTF-8"),
        (b"\xef\xbb\xbfa\nb\xe9\n", &[], "line 2: the text is not valid UTF-8"),
        (b"k,v\n\n\xe9,1\n", &["k"], "line 3: the text is not valid UTF-8"),
        (b"k\xe9,v\n", &["v"], "line 1: the text is not valid UTF-8"),
        (b"a\0\n\0", &[], "line 1: a NUL byte"),
        (&broken_utf16, &[], "line 2: the text is not valid UTF-16"),
        (&broken_utf16, &["a"], "line 2: the text is not valid UTF-16"),
        (&gzip(&big_endian), &[], "line 2: the text is not valid UTF-16"),
        (b"\n", &["k"], "it is empty"),
        (b"a\n\tb\n", &[], "line 2: the row has no key"),
        (b"k,v\r\n\r\n,1\r\n", &["k"], "line 3: the row has no key"),
        (b"title\nk;v\n1;2\n", &["x"], r#"line 2: there is no column "x" among ["k", "v"]"#),
        (b"k,v\n1,2\n", &["k", "x"], r#"line 1: there is no column "x""#),
        (b"k,v\n1\n", &["k"], "line 2: the header has 2 columns, and this row has 1"),
        (b"k,v\n1,2,3\n", &["k"], "line 2: the header has 2 columns, and this row has 3"),
        (b"k,v\n1,\"2\n3,4\n", &["k"], "line 2: a quote opens and never closes"),
        (b"k,v\n1,\"2\n3,\"4\n", &["k"], "line 2: text follows a closing quote"),
        (b"k\tv\n\"Big\" Ben\t1\n", &["k"], "line 2: text follows a closing quote"),
        (b"k,v,v\n", &["k"], r#"line 1: two columns are named "v""#),
        (b"k,k,v\n", &["k", "v"], r#"line 1: two columns are named "k""#),
    ];
    for (file, names, expected) in cases {
        let message = refusal(file, names);
        assert!(message.starts_with(&format!("f: {expected}")), "{message}");
    }
}

#[test]
fn a_gzip_file_cut_short_is_refused() {
    let file = gzip(b"a\nb\n");
    assert!(refusal(&file[..file.len() - 4], &[]).contains("unexpected end of file"));
}

#[test]
fn an_endless_row_is_refused() {
    let mut rows = Rows::new("f", io::repeat(b'x'), &Columns::default()).unwrap();
    let error = rows.next().unwrap().unwrap_err();
    assert_eq!(format!("{error:#}"), "f: line 1: the row is over the limit of 64 MiB");

    let quoted = format!("k\n\"{}", format!("{}\n", "x".repeat(1 << 20)).repeat(65));
    assert_eq!(refusal(quoted, &["k"]), "f: line 2: the row is over the limit of 64 MiB");
}
